import { announce, rowButton } from "../actions.js";
import { request } from "../api.js";
import { el, fill } from "../dom.js";
import { time } from "../format.js";
import { card, empty, heading, link, stacked, table } from "../parts.js";
import { view } from "../view.js";

/**
 * @typedef {{ issuer: string, subject: string, reason?: string, blockedBy: string,
 *   blockedAt: string }} Block
 */

/**
 * @param {import("../view.js").PageContext} context
 * @returns {import("../dom.js").Child[]}
 */
export function callers({ signal }) {
  const subject = el("input", { required: true, placeholder: "As in the audit trail" });
  const issuer = el("select", {});
  const reason = el("input", { maxlength: 500, placeholder: "The caller isn't told it" });
  /** @type {string[]} */
  let known = [];

  const load = async () => {
    /** @type {{ callers: Block[], issuers: string[] }} */
    const { callers, issuers } = await request("GET", "callers");
    if (issuers.join(" ") !== known.join(" ")) {
      known = issuers;
      const options = issuers.map((value) => el("option", { value }, value));
      fill(issuer, el("option", { value: "" }, "Every issuer"), ...options);
    }
    return callers;
  };
  /** @type {import("../view.js").View} */
  const blocked = view(signal, load, (blocks) => {
    const none = empty("Nobody is blocked", "A block lasts until an admin lifts it.");
    return [card("", null, blocks.length ? list(blocks, blocked.reload) : none)];
  });

  const block = async () => {
    const named = { subject: subject.value.trim(), reason: reason.value.trim() || undefined };
    const issuers = issuer.value ? [issuer.value] : known;
    if (!issuers.length) throw new Error("The issuers have not loaded yet. Try again.");
    const requests = issuers.map((issuer) => set({ ...named, issuer, status: "blocked" }));
    const replies = await Promise.all(requests).finally(blocked.reload);
    form.reset();
    const warnings = replies.flatMap(({ warning }) => warning ?? []);
    return [`${named.subject} is blocked.`, ...warnings].join(" ");
  };
  const submit = (/** @type {Event} */ event) => {
    event.preventDefault();
    announce(block);
  };
  /** @type {HTMLFormElement} */
  const form = el(
    "form",
    { class: "filters", submit },
    el("label", {}, "Subject", subject),
    el("label", {}, "Issuer", issuer),
    el("label", {}, "Reason", reason),
    el("button", { class: "primary" }, "Block"),
  );
  const lead = "A blocked caller is refused everywhere, and its calls, tasks and approvals end.";
  return [heading("Blocked callers", lead), form, blocked.element];
}

/**
 * @param {{ issuer: string, subject: string, status: "blocked" | "active", reason?: string }} setting
 * @returns {Promise<{ warning?: string }>}
 */
function set(setting) {
  return request("PUT", "callers/status", JSON.stringify(setting));
}

/**
 * @param {Block[]} blocks
 * @param {() => Promise<void>} reload
 * @returns {HTMLElement}
 */
function list(blocks, reload) {
  const button = (/** @type {Block} */ { issuer, subject }) => {
    const unblock = async () => {
      await set({ issuer, subject, status: "active" }).finally(reload);
      return `${subject} of ${issuer} is unblocked.`;
    };
    return rowButton(`unblock ${issuer} ${subject}`, () => announce(unblock), {}, "Unblock");
  };
  // Two columns, so that the button is in sight on a phone.
  const about = (/** @type {Block} */ { issuer, subject, reason, blockedAt, blockedBy }) =>
    el(
      "div",
      {},
      stacked(link(subject, "audit", { subject }), issuer),
      stacked(reason ?? "No reason given", el("span", {}, time(blockedAt), ` by ${blockedBy}`)),
    );
  return table(blocks, [
    { title: "Caller", cell: about },
    { title: "Unblock", class: "action", cell: button },
  ]);
}
