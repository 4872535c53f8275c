import { request } from "../api.js";
import { el } from "../dom.js";
import { badge, card, code, empty, heading, link, notice, table } from "../parts.js";
import { view } from "../view.js";

/**
 * @typedef {{ change: string, kind: string, upstream: string, name: string, diff: string, digest: string }} Change
 * @typedef {{ locked: boolean, changes: Change[], missing?: Change[],
 *   notCompared?: { upstream: string, because: string }[],
 *   alsoWithheld?: { id: string, because: string }[] }} Report
 * @typedef {import("../dom.js").Child} Child
 */

/** @type {Record<string, string>} */
const MARKS = { "+": "added", "-": "removed", "@": "gap" };
/** @type {Record<string, string>} */
const CHANGES = { new: "New", changed: "Changed", removed: "Missing" };

/**
 * @param {import("../view.js").PageContext} context
 * @returns {Child[]}
 */
export function pins({ signal }) {
  /** @type {() => Promise<Report>} */
  const load = () => request("GET", "pins");
  const { element } = view(signal, load, findings);
  return [heading("Pins", "How what upstreams offer differs from what was reviewed."), element];
}

/**
 * @param {Report} report
 * @returns {Child[]}
 */
function findings({ locked, changes, missing = [], notCompared = [], alsoWithheld = [] }) {
  const uncompared = notCompared.map(({ upstream, because }) =>
    notice(
      "warn",
      el("span", {}, el("b", {}, upstream), ` could not be compared with its pins: ${because}`),
      link("Upstreams", "upstreams"),
    ),
  );
  const changed =
    "These are withheld from clients. The command under each accepts it only as it is shown here.";
  const gone = el(
    "span",
    {},
    "These are pinned, but missing from what the gateway and its recent clients were offered. ",
    code("toolward pin"),
    " also asks as other kinds of client. If it agrees, the command under each drops that pin.",
  );
  const found = [
    ...uncompared,
    changes.length > 0 && notice("warn", changed),
    ...changes.map(difference),
    missing.length > 0 && notice("warn", gone),
    ...missing.map(difference),
    alsoWithheld.length > 0 && withheld(alsoWithheld),
  ];
  if (!locked) {
    const advice = [
      "Run ",
      code("toolward pin --accept"),
      " to record what upstreams offer. What changes later is withheld, and shown here.",
    ];
    return [...found, card("", null, empty("Nothing is pinned", ...advice))];
  }
  const advice = ["What upstreams offer is what ", code("toolward.lock"), " holds."];
  return found.some(Boolean) ? found : [card("", null, empty("No differences", ...advice))];
}

/**
 * @param {NonNullable<Report["alsoWithheld"]>} tools
 * @returns {HTMLElement}
 */
function withheld(tools) {
  const rows = table(tools, [
    { title: "Tool", cell: ({ id }) => link(code(id), "tool", { id }) },
    { title: "Withheld because", cell: ({ because }) => because },
  ]);
  return card("Withheld, with no change to accept", null, rows);
}

/**
 * @param {Change} change
 * @returns {HTMLElement}
 */
function difference({ change, kind, upstream, name, diff, digest }) {
  const lines = el("pre", { class: "listing" });
  for (const line of diff.trimEnd().split("\n")) {
    lines.append(el("span", { class: MARKS[line.charAt(0)] }, line));
  }
  const label = badge(`${CHANGES[change]} ${kind}`, "warn");
  const accept = el("div", { class: "padded" }, code(`toolward pin --accept --digest ${digest}`));
  return card(name ? `${upstream}/${name}` : upstream, label, lines, accept);
}
