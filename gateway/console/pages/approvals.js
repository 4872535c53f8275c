import { announce, confirmFirst, rowButton } from "../actions.js";
import { pathOf, request } from "../api.js";
import { el } from "../dom.js";
import { time } from "../format.js";
import { card, code, empty, facts, heading, json, notice, person } from "../parts.js";
import { view } from "../view.js";

/**
 * @typedef {import("../api.js").Person & { id: string, issuer: string, tool: string,
 *   arguments: unknown, expires: string, canDecide: boolean }} Approval
 */

/**
 * @param {import("../view.js").PageContext} context
 * @returns {import("../dom.js").Child[]}
 */
export function approvals({ signal }) {
  /** @type {() => Promise<{ approvals: Approval[], truncated?: boolean }>} */
  const load = () => request("GET", "approvals");
  /** @type {import("../view.js").View} */
  const waiting = view(signal, load, ({ approvals, truncated }) => {
    const advice = ["A call that the policy holds with ", code("approval"), " shows up here."];
    return [
      ...approvals.map((approval) => held(approval, waiting.reload)),
      !approvals.length && card("", null, empty("Nothing is waiting for you", ...advice)),
      truncated && notice("warn", "More are waiting. They will show as these are decided."),
    ];
  });
  const lead = "Calls that wait for a person. An approval is for these exact arguments, once.";
  return [heading("Approvals", lead), waiting.element];
}

/**
 * @param {Approval} approval
 * @param {() => Promise<void>} reload
 * @returns {HTMLElement}
 */
function held(approval, reload) {
  const { id, subject, tool } = approval;
  const decide = (/** @type {"approve" | "deny"} */ verb) =>
    announce(async () => {
      await request("POST", pathOf("approvals", id, verb)).finally(reload);
      return `${verb === "approve" ? "Approved" : "Denied"} ${subject}'s call of ${tool}.`;
    });
  const approve = () =>
    confirmFirst(
      { question: "Approve this call?", verb: "Approve", act: () => decide("approve") },
      person(approval, el("b", {}, subject)),
      el("p", {}, "This caller may then run ", code(tool), " once, with:"),
      json(approval.arguments),
    );
  const actions = approval.canDecide
    ? el(
        "div",
        { class: "row" },
        rowButton(`deny ${id}`, () => decide("deny"), {}, "Deny"),
        rowButton(`approve ${id}`, approve, { class: "primary" }, "Approve…"),
      )
    : el("small", {}, "The policy names other approvers for this call.");
  return card(
    tool,
    actions,
    facts({
      Caller: person(approval),
      Issuer: approval.issuer,
      Expires: time(approval.expires),
      Id: code(id),
    }),
    el("div", { class: "padded" }, json(approval.arguments)),
  );
}
