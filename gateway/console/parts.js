// The pieces that pages are made of.

import { el } from "./dom.js";
import { eventTitle } from "./events.js";
import { duration, target, time } from "./format.js";

/**
 * @typedef {import("./dom.js").Child} Child
 * @typedef {import("./api.js").AuditRecord} AuditRecord
 * @typedef {"good" | "warn" | "bad" | "plain"} Tone
 */

/**
 * @template Row
 * @typedef {{ title: string, cell: (row: Row) => Child, class?: string }} Column
 */

/** How many columns fit on a phone. */
const MOST_UNFOLDED = 4;

/** @type {Record<string, [string, Tone]>} */
export const DECISIONS = {
  allow: ["Allowed", "good"],
  deny: ["Denied", "bad"],
  approval: ["Needs approval", "warn"],
  confirm: ["Asked to confirm", "warn"],
  limited: ["Limited", "warn"],
  unauthenticated: ["Not signed in", "bad"],
};

/**
 * @param {string} page
 * @param {Record<string, string>} [query]
 * @returns {string}
 */
export function href(page, query) {
  return query ? `#/${page}?${new URLSearchParams(query)}` : `#/${page}`;
}

/**
 * @param {Child} text
 * @param {string} page
 * @param {Record<string, string>} [query]
 * @returns {HTMLElement}
 */
export function link(text, page, query) {
  const to = href(page, query);
  return el("a", { href: to, "data-key": to }, text);
}

/**
 * @param {string} title
 * @param {Child} lead
 * @param {...Child} actions
 * @returns {HTMLElement}
 */
export function heading(title, lead, ...actions) {
  const words = el("div", {}, el("h1", {}, title), el("p", {}, lead));
  return el("header", { class: "heading" }, words, ...actions);
}

/**
 * @param {string} title
 * @param {Child} aside
 * @param {...Child} body
 * @returns {HTMLElement}
 */
export function card(title, aside, ...body) {
  const head = title && el("header", {}, el("h2", {}, title), aside);
  return el("section", { class: "card" }, head, ...body);
}

/**
 * @param {string} text
 * @param {Tone} tone
 * @returns {HTMLElement}
 */
export function badge(text, tone) {
  return el("span", { class: `badge ${tone}` }, text);
}

/**
 * @param {Tone} tone
 * @param {...Child} words
 * @returns {HTMLElement}
 */
export function notice(tone, ...words) {
  return el("div", { class: `notice ${tone}` }, ...words);
}

/**
 * Says what would be here, and how to get it.
 * @param {string} title
 * @param {...Child} advice
 * @returns {HTMLElement}
 */
export function empty(title, ...advice) {
  return el("div", { class: "empty" }, el("strong", {}, title), el("p", {}, ...advice));
}

/**
 * @param {string} text
 * @returns {HTMLElement}
 */
export function code(text) {
  return el("code", {}, text);
}

/**
 * @param {unknown} value
 * @returns {HTMLElement}
 */
export function json(value) {
  return el("pre", {}, JSON.stringify(value, null, 2));
}

/**
 * @param {string} title
 * @param {...Child} body
 * @returns {HTMLElement}
 */
export function folded(title, ...body) {
  return el("details", {}, el("summary", { "data-key": title }, title), ...body);
}

/**
 * @param {[label: string, value: string, note: Child][]} figures
 * @returns {HTMLElement}
 */
export function tiles(figures) {
  const tile = (/** @type {typeof figures[number]} */ [label, value, note]) =>
    el("div", {}, el("dt", {}, label), el("dd", {}, el("b", {}, value), el("small", {}, note)));
  return el("dl", { class: "tiles" }, ...figures.map(tile));
}

/**
 * Those with no value are left out.
 * @param {Record<string, Child>} named
 * @returns {HTMLElement}
 */
export function facts(named) {
  const given = Object.entries(named).filter(([, value]) => value);
  const pairs = given.map(([name, value]) =>
    el("div", {}, el("dt", {}, name), el("dd", {}, value)),
  );
  return el("dl", { class: "facts" }, ...pairs);
}

/**
 * @template Row
 * @param {Row[]} rows
 * @param {Column<Row>[]} columns
 * @returns {HTMLElement}
 */
export function table(rows, columns) {
  const titles = columns.map((column) => el("th", { class: column.class }, column.title));
  const cell = (/** @type {Row} */ row, /** @type {Column<Row>} */ column) =>
    el("td", { class: column.class, "data-title": column.title }, column.cell(row));
  const line = (/** @type {Row} */ row) =>
    el("tr", {}, ...columns.map((column) => cell(row, column)));
  const whole = el(
    "table",
    {},
    el("thead", {}, el("tr", {}, ...titles)),
    el("tbody", {}, ...rows.map(line)),
  );
  return el("div", { class: columns.length > MOST_UNFOLDED ? "scrolls folds" : "scrolls" }, whole);
}

/**
 * A cell's main text, with a quieter line under it.
 * @param {Child} main
 * @param {Child} more
 * @returns {HTMLElement}
 */
export function stacked(main, more) {
  return el("div", { class: "stacked" }, el("div", {}, main), more && el("small", {}, more));
}

/**
 * People may choose their own name and email, so those are set apart, under the subject.
 * @param {import("./api.js").Person} caller
 * @param {Child} [shown] The subject, if it is to be more than text.
 * @returns {HTMLElement}
 */
export function person({ subject, name, email }, shown = subject) {
  const labels = [name, email].filter((label) => label && label !== subject);
  const lines = labels.map((label) => el("small", { title: label }, el("bdi", {}, label)));
  return el("div", { class: "person" }, el("bdi", {}, shown), ...lines);
}

/**
 * @param {AuditRecord} entry
 * @returns {HTMLElement}
 */
export function outcome(entry) {
  if (entry.event) return entry.failed ? badge("Failed", "bad") : badge("Event", "plain");
  if (entry.ahead) return badge("Forwarded", "plain");
  if (entry.category === "AUTH_REQUIRED") return badge("Not connected", "warn");
  if (entry.failed && entry.decision === "allow") return badge("Failed", "warn");
  return badge(...(DECISIONS[entry.decision ?? ""] ?? ["Unknown", "plain"]));
}

/**
 * @param {AuditRecord[]} entries
 * @returns {HTMLElement}
 */
export function records(entries) {
  /** @type {(entry: AuditRecord) => Child} */
  const more = ({ requestId: id, decision, failed }) =>
    id && link(decision === "allow" && !failed ? "Details" : "Why?", "why", { id });
  return table(entries, [
    {
      title: "Time",
      class: "tight",
      cell: (entry) => stacked(time(entry.timestamp), entry.replica),
    },
    { title: "Outcome", class: "tight", cell: outcome },
    {
      title: "Caller",
      cell: (entry) => stacked(entry.caller ? person(entry.caller) : "–", entry.ip),
    },
    {
      title: "What",
      class: "what",
      cell: (entry) => {
        const title = eventTitle(entry);
        if (title) return stacked(title, entry.event);
        const [what, about] = [entry.event ?? entry.method ?? "–", target(entry)];
        return about === undefined ? what : stacked(code(about), what);
      },
    },
    {
      title: "Rule or detail",
      cell: (entry) => stacked(entry.rule ?? entry.detail ?? "–", entry.category),
    },
    {
      title: "Took",
      class: "number",
      cell: (entry) => entry.durationMs !== undefined && duration(entry.durationMs),
    },
    { title: "Explain", class: "action", cell: more },
  ]);
}
