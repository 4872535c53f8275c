import { pathOf, request } from "../api.js";
import { el } from "../dom.js";
import { duration, target, time } from "../format.js";
import {
  badge,
  card,
  code,
  empty,
  facts,
  folded,
  heading,
  href,
  json,
  link,
  notice,
  outcome,
  person,
  table,
} from "../parts.js";
import { view } from "../view.js";

/**
 * @typedef {{ file: string, changed: boolean, outcome: string, rule: string | null,
 *   message: string | null, entries: { line: number, entry: string, finding: string }[] }} Verdict
 * @typedef {{ reason: string, entry: import("../api.js").AuditRecord, policy?: Verdict }} Explanation
 * @typedef {import("../dom.js").Child} Child
 */

/** @type {Record<string, [string, import("../parts.js").Tone]>} */
const OUTCOMES = {
  allow: ["Would allow it", "good"],
  confirm: ["Would ask the caller to confirm", "warn"],
  approval: ["Would ask for approval", "warn"],
  step_up: ["Would ask for a scope", "warn"],
  deny: ["Would deny it", "bad"],
  hidden: ["Hides it from this caller", "bad"],
};

/**
 * @param {import("../view.js").PageContext} context
 * @returns {Child[]}
 */
export function why({ query, signal }) {
  const id = query.get("id") ?? "";
  const input = el("input", { type: "search", required: true, value: id, spellcheck: "false" });
  const submit = (/** @type {Event} */ event) => {
    event.preventDefault();
    location.hash = href("why", { id: input.value.trim() });
  };
  const form = el(
    "form",
    { class: "filters", submit },
    el("label", { class: "wide" }, "Request id", input),
    el("button", {}, "Explain"),
  );
  /** @type {() => Promise<Explanation>} */
  const load = () => request("GET", pathOf("audit", id, "explain"));
  const advice = empty(
    "Start from a request id",
    "Every refusal carries one, as ",
    code("requestId"),
    ". Paste it here, or pick a refusal in the ",
    link("audit trail", "audit", { decision: "deny" }),
    ".",
  );
  return [
    heading(
      "Why was this refused?",
      "What happened to one request, and what the policy says of it.",
    ),
    form,
    id ? view(signal, load, explain, () => false).element : card("", null, advice),
  ];
}

/**
 * @param {Explanation} explanation
 * @returns {Child[]}
 */
function explain({ reason, entry, policy }) {
  const { caller } = entry;
  const about = target(entry);
  const story = card(
    "What happened",
    outcome(entry),
    el("p", { class: "padded reason" }, ...quoted(reason)),
    facts({
      When: time(entry.timestamp),
      Caller: caller && person(caller, link(caller.subject, "audit", { subject: caller.subject })),
      Groups: caller?.groups?.join(", "),
      Scopes: caller?.scopes?.join(", "),
      Tenant: caller?.tenant,
      From: entry.ip,
      Method: entry.method,
      Name: about && code(about),
      Took: entry.durationMs !== undefined && duration(entry.durationMs),
      Replica: entry.replica,
      Trace: entry.traceId && code(entry.traceId),
    }),
    entry.arguments !== undefined && folded("Its arguments, as recorded", json(entry.arguments)),
    folded("The whole record", json(entry)),
  );
  return [story, policy && verdict(policy, entry.category !== undefined)];
}

/**
 * @param {Verdict} policy
 * @param {boolean} wasRefused
 * @returns {HTMLElement}
 */
function verdict({ file, changed, outcome, message, entries }, wasRefused) {
  const rows = table(entries, [
    {
      title: "Where",
      class: "tight",
      cell: ({ line }) => link(code(`${file}:${line}`), "policy", { line: String(line) }),
    },
    { title: "Entry", cell: (note) => note.entry },
    { title: "Finding", cell: (note) => el("span", {}, ...quoted(note.finding)) },
  ]);
  const caveat = "The policy has changed since. This is what the one in force now would do.";
  // A green "Would allow it" beside a refusal reads as if the allowing rule had refused.
  const said =
    wasRefused && outcome === "allow" && !changed
      ? badge("No rule refused it", "plain")
      : badge(...(OUTCOMES[outcome] ?? ["Depends on what the record leaves out", "plain"]));
  return card(
    "What the policy says",
    said,
    changed && el("div", { class: "padded" }, notice("warn", caveat)),
    message && el("p", { class: "padded" }, "The caller is told: ", el("q", {}, message)),
    entries.length
      ? rows
      : empty("No entry names it", "Nothing is allowed until a rule allows it."),
  );
}

/**
 * @param {string} sentence With names between backticks.
 * @returns {Child[]}
 */
function quoted(sentence) {
  return sentence.split(/`([^`]*)`/).map((part, index) => (index % 2 ? code(part) : part));
}
