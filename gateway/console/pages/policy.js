import { request } from "../api.js";
import { el } from "../dom.js";
import { count, time } from "../format.js";
import { badge, card, code, facts, heading, notice } from "../parts.js";
import { view } from "../view.js";

/**
 * @typedef {{ digest: string, file: string, loadedAt: string, ruleCount: number, testCount: number,
 *   text: string, lastError: string | null, lastErrorAt: string | null }} Policy
 */

/**
 * @param {import("../view.js").PageContext} context
 * @returns {import("../dom.js").Child[]}
 */
export function policy({ query, signal }) {
  /** @type {() => Promise<Policy>} */
  const load = () => request("GET", "policy");
  const { element } = view(signal, load, (policy) => [
    policy.lastErrorAt && failure(policy.lastErrorAt, policy.lastError ?? ""),
    card(
      policy.file,
      badge("In force", "good"),
      facts({
        Loaded: time(policy.loadedAt),
        Rules: count(policy.ruleCount),
        "Tests passed": count(policy.testCount),
        Digest: el("span", { title: policy.digest }, code(policy.digest.slice(0, 12))),
      }),
      listing(policy.text, Number(query.get("line"))),
    ),
  ]);
  return [heading("Policy", "The file in force on this replica. Saving it applies it."), element];
}

/**
 * @param {string} at
 * @param {string} error
 * @returns {HTMLElement}
 */
function failure(at, error) {
  const lead = el(
    "b",
    {},
    "The reload at ",
    time(at),
    " failed, so the settings before it stay in force.",
  );
  return notice("bad", el("div", {}, lead, el("p", { class: "prose" }, code(error))));
}

/**
 * @param {string} text
 * @param {number} sought The line to go to, from 1.
 * @returns {HTMLElement}
 */
function listing(text, sought) {
  const lines = el("pre", { class: "listing numbered" });
  for (const line of text
    .replace(/^\ufeff/, "")
    .trimEnd()
    .split(/\r?\n/)) {
    lines.append(el("span", { class: /^\s*#/.test(line) && "gap" }, line));
  }
  const found = lines.children[sought - 1];
  found?.classList.add("sought");
  queueMicrotask(() => found?.scrollIntoView({ block: "center" }));
  return lines;
}
