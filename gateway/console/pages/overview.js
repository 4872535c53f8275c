import { request } from "../api.js";
import { chart, legend, total } from "../chart.js";
import { el } from "../dom.js";
import { clock, count, counted, latency, target, time } from "../format.js";
import {
  badge,
  card,
  code,
  empty,
  heading,
  link,
  notice,
  person,
  stacked,
  table,
  tiles,
} from "../parts.js";
import { view } from "../view.js";
import { awaitsUser } from "./upstreams.js";

/**
 * @typedef {import("../api.js").Stats} Stats
 * @typedef {import("../api.js").Upstream} Upstream
 * @typedef {import("../dom.js").Child} Child
 */

/**
 * @param {import("../view.js").PageContext} context
 * @returns {Child[]}
 */
export function overview({ signal }) {
  /** @type {() => Promise<[Stats, { upstreams: Upstream[] }]>} */
  const load = () => Promise.all([request("GET", "stats"), request("GET", "upstreams")]);
  const { element } = view(signal, load, ([stats, { upstreams }]) => [
    ...alerts(stats, upstreams),
    figures(stats, upstreams),
    traffic(stats),
    el("div", { class: "pair" }, busiest(stats), denials(stats)),
    stats.replicas.length > 1 && replicas(stats),
  ]);
  return [heading("Overview", "What is passing through the gateway, and what needs you."), element];
}

/**
 * @param {Stats} stats
 * @param {Upstream[]} upstreams
 * @returns {Child[]}
 */
function alerts(stats, upstreams) {
  const down = upstreams.filter(({ status }) => status === "down").map(({ name }) => name);
  const withheld = upstreams.reduce((sum, upstream) => sum + upstream.withheldCount, 0);
  const digests = new Set(stats.replicas.map((replica) => replica.policyDigest));
  /** @type {[boolean, import("../parts.js").Tone, string, Child?][]} */
  const all = [
    [!stats.auditWritable, "bad", "The audit log can't be written, so requests are refused."],
    [Boolean(stats.partial), "bad", "The store can't be reached, so these figures are incomplete."],
    [down.length > 0, "bad", `Down: ${down.join(", ")}.`, link("See why", "upstreams")],
    [
      stats.replicas.some((replica) => replica.reloadFailed),
      "bad",
      "The last reload failed, so older settings are in force.",
      link("See the error", "policy"),
    ],
    [digests.size > 1, "warn", "The replicas don't all have the same policy."],
    [
      withheld > 0,
      "warn",
      `${counted(withheld, "tool")} withheld from clients.`,
      link("See why", "pins"),
    ],
    [
      stats.approvalsWaiting > 0,
      "warn",
      `${counted(stats.approvalsWaiting, "call")} waiting for approval.`,
      link("Review", "approvals"),
    ],
  ];
  const raised = all.filter(([holds]) => holds);
  const notices = raised.map(([, tone, text, more]) => notice(tone, el("span", {}, text), more));
  return [notices.length > 0 && el("div", { class: "alerts" }, ...notices)];
}

/**
 * The time that `minutes` is known to cover.
 * @param {Stats} stats
 * @returns {string}
 */
function periodOf({ countedSince }) {
  return countedSince ? `since ${clock(new Date(countedSince), "short")}` : "in the last hour";
}

/**
 * @param {Stats} stats
 * @param {Upstream[]} upstreams
 * @returns {HTMLElement}
 */
function figures(stats, upstreams) {
  const { minutes } = stats;
  const [all, period] = [total(minutes), periodOf(stats)];
  const [failed, refused] = [total(minutes, ["failed"]), total(minutes, ["refused"])];
  const share = (/** @type {number} */ part) => (all ? ((100 * part) / all).toFixed(1) : "0");
  const up = upstreams.filter(({ status }) => status === "up").length;
  const idle = upstreams.filter(awaitsUser).length;
  const disabled = `${counted(stats.disabledTools, "tool")} disabled`;
  return tiles([
    ["Requests", count(all), period],
    ["Refused", count(refused), `${share(refused)}% ${period}`],
    ["Failed", count(failed), `${share(failed)}% ${period}`],
    ["Latency", latency(stats), `all-time mean of ${counted(stats.callCount, "tool call")}`],
    [
      "Upstreams up",
      `${up} of ${upstreams.length - idle}`,
      idle ? `${count(idle)} more awaiting a user, ${disabled}` : disabled,
    ],
  ]);
}

/**
 * @param {Stats} stats
 * @returns {HTMLElement}
 */
function traffic(stats) {
  const { minutes, countedSince } = stats;
  const title = "Requests a minute";
  const gap =
    countedSince &&
    el(
      "small",
      { class: "padded remark" },
      "Requests and denials before ",
      time(countedSince),
      " are not known here: the gateway has started since, and its audit log goes only to stdout or has not been read that far back.",
    );
  if (total(minutes)) return card(title, legend(minutes), chart(minutes), gap);
  const advice = ["Point a client at the gateway, or try one of the ", link("tools", "tools"), "."];
  return card(title, null, empty(`No requests ${periodOf(stats)}`, ...advice), gap);
}

/**
 * @param {Stats} stats
 * @returns {HTMLElement}
 */
function busiest({ topTools }) {
  const rows = table(topTools.slice(0, 6), [
    { title: "Tool", cell: ({ id }) => link(code(id), "tool", { id }) },
    { title: "Calls", class: "number", cell: (tool) => count(tool.callCount) },
    { title: "Errors", class: "number", cell: (tool) => count(tool.errorCount) },
    { title: "Latency", class: "number", cell: latency },
  ]);
  const none = empty("No tool call has been counted", "The ones used most will be listed here.");
  return card("Busiest tools, all time", link("All tools", "tools"), topTools.length ? rows : none);
}

/**
 * @param {Stats} stats
 * @returns {HTMLElement}
 */
function denials(stats) {
  const { latestDenials: entries, minutes } = stats;
  const rows = table(entries, [
    { title: "Time", class: "tight", cell: (entry) => time(entry.timestamp) },
    {
      title: "What, and who",
      cell: (entry) =>
        stacked(code(target(entry) ?? entry.method ?? "–"), entry.caller && person(entry.caller)),
    },
    {
      title: "Explain",
      class: "action",
      cell: ({ requestId: id }) => id && link("Why?", "why", { id }),
    },
  ]);
  // Only the end of the log is searched for these, and not every refusal is a denial.
  const refused = total(minutes, ["refused"]);
  const none = refused
    ? empty(
        "No denial among the latest records",
        `The audit trail has the ${counted(refused, "refusal")} ${periodOf(stats)}.`,
      )
    : empty(
        `Nothing denied ${periodOf(stats)}`,
        "Denied requests show here, each with its reason.",
      );
  const all = link("All denials", "audit", { decision: "deny" });
  return card("Latest denials", all, entries.length ? rows : none);
}

/**
 * @param {Stats} stats
 * @returns {HTMLElement}
 */
function replicas(stats) {
  const rows = table(stats.replicas, [
    {
      title: "Replica",
      cell: (replica) => replica.name + (replica === stats.replicas[0] ? " (this one)" : ""),
    },
    { title: "Version", cell: (replica) => replica.version },
    { title: "Policy", cell: (replica) => code(replica.policyDigest.slice(0, 12)) },
    {
      title: "Last reload",
      cell: (replica) => (replica.reloadFailed ? badge("Failed", "bad") : badge("Applied", "good")),
    },
  ]);
  return card("Replicas", null, rows);
}
