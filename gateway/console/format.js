// Numbers, times and records as people read them.

import { el } from "./dom.js";

/**
 * @param {number} value
 * @returns {string}
 */
export function count(value) {
  return value.toLocaleString("en");
}

/**
 * @param {number} value
 * @param {string} noun
 * @returns {string}
 */
export function counted(value, noun) {
  return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/**
 * @param {number} ms
 * @returns {string}
 */
export function duration(ms) {
  if (ms >= 1000) return `${(ms / 1000).toFixed(1)} s`;
  return `${ms.toFixed(ms < 10 ? 1 : 0)} ms`;
}

/**
 * @param {import("./api.js").Counts} counts
 * @returns {string}
 */
export function latency(counts) {
  return counts.callCount ? duration(counts.avgLatencyMs) : "–";
}

/**
 * In the reader's zone, with the date unless it is today's.
 * @param {string} timestamp
 * @returns {HTMLElement}
 */
export function time(timestamp) {
  const date = new Date(timestamp);
  const isToday = date.toDateString() === new Date().toDateString();
  const day = isToday ? "" : `${date.toLocaleDateString("en", { dateStyle: "medium" })}, `;
  return el("time", { datetime: timestamp, title: timestamp }, day + clock(date, "medium"));
}

/**
 * @param {Date} date
 * @param {"short" | "medium"} timeStyle
 * @returns {string}
 */
export function clock(date, timeStyle) {
  return date.toLocaleTimeString("en", { timeStyle, hourCycle: "h23" });
}

/**
 * What a record is about, if anything.
 * @param {import("./api.js").AuditRecord} entry
 * @returns {string | undefined}
 */
export function target(entry) {
  const name = entry.toolName ?? entry.resource ?? entry.prompt ?? entry.ask;
  return entry.upstream && name !== undefined ? `${entry.upstream}/${name}` : name;
}

/**
 * @param {unknown} error
 * @returns {string}
 */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}
