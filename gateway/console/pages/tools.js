import { announce, confirmFirst, rowButton } from "../actions.js";
import { pathOf, request } from "../api.js";
import { el } from "../dom.js";
import { count, latency, time } from "../format.js";
import { badge, card, code, empty, heading, href, link, notice, stacked, table } from "../parts.js";
import { view } from "../view.js";
import { isUnlisted } from "./upstreams.js";

/**
 * @typedef {import("../api.js").Tool} Tool
 * @typedef {import("../dom.js").Child} Child
 */

const MOST_ROWS = 200;

/** What the list was last filtered by, for the way back from a tool. */
let lastFilter = "";

/** @returns {HTMLElement} */
export function backToTools() {
  return link("← Tools", "tools", lastFilter ? { q: lastFilter } : undefined);
}

/**
 * @param {import("../view.js").PageContext} context
 * @returns {Child[]}
 */
export function tools({ query, signal }) {
  lastFilter = query.get("q") ?? "";
  const filter = () => {
    lastFilter = search.value;
    listing.redraw();
    history.replaceState(null, "", href("tools", lastFilter ? { q: lastFilter } : undefined));
  };
  /** @type {HTMLInputElement} */
  const search = el("input", {
    type: "search",
    placeholder: "Filter by name, description or status",
    "aria-label": "Filter tools",
    value: lastFilter,
    input: filter,
  });
  const load = async () => {
    /** @type {[import("../api.js").Tools, { upstreams: import("../api.js").Upstream[] }]} */
    const [tools, { upstreams }] = await Promise.all([
      request("GET", "tools"),
      request("GET", "upstreams"),
    ]);
    return { ...tools, unlisted: upstreams.filter(isUnlisted).map(({ name }) => name) };
  };
  /** @type {import("../view.js").View} */
  const listing = view(signal, load, ({ tools, partial, unlisted }) => {
    const words = search.value.toLowerCase().split(/\s+/);
    const found = tools.filter((tool) => {
      const text = [tool.id, tool.listedAs, tool.description, statusOf(tool)[0]].join(" ");
      return words.every((word) => text.toLowerCase().includes(word));
    });
    const advice = unlisted.length
      ? ["No upstream has listed any yet."]
      : ["No upstream offers any. Are the ", link("upstreams", "upstreams"), " up?"];
    const none = tools.length
      ? empty("No tool matches", "Try fewer words.")
      : empty("No tools", ...advice);
    const awaited = `The tools of ${unlisted.join(", ")} show once a user has connected their own account and listed them.`;
    return [
      partial && notice("bad", "The store can't be reached, so the counts are incomplete."),
      unlisted.length > 0 && notice("plain", el("span", {}, awaited), link("Accounts", "accounts")),
      card("", null, found.length ? list(found.slice(0, MOST_ROWS), listing.reload) : none),
      found.length > MOST_ROWS &&
        el("small", {}, `The first ${MOST_ROWS} of ${count(found.length)}. Filter to find others.`),
    ];
  });
  const lead = "All that upstreams offer, with counts for all time.";
  return [heading("Tools", lead, search), listing.element];
}

/**
 * @param {Tool} tool
 * @returns {[string, import("../parts.js").Tone]}
 */
export function statusOf(tool) {
  if (tool.status === "disabled") return ["Disabled", "bad"];
  if (tool.withheld) return ["Withheld", "warn"];
  return tool.allowed ? ["Active", "good"] : ["Not allowed", "plain"];
}

/**
 * @param {Tool} tool
 * @param {() => Promise<void>} reload
 * @returns {HTMLElement}
 */
export function killSwitch(tool, reload) {
  const isOn = tool.status === "active";
  const flip = (reason = "") =>
    announce(async () => {
      const setting = { status: isOn ? "disabled" : "active", reason: reason.trim() || undefined };
      await request("PUT", pathOf("tools", tool.id, "status"), JSON.stringify(setting));
      await reload();
      return `${tool.id} is ${isOn ? "disabled for every client" : "enabled again"}.`;
    });
  const disable = () => {
    const reason = el("input", {
      maxlength: 500,
      placeholder: "For admins. Callers aren't told it",
    });
    confirmFirst(
      { question: "Disable this tool?", verb: "Disable", act: () => flip(reason.value) },
      el("p", {}, code(tool.id), " leaves every client's list, and calls of it are refused."),
      el("label", {}, "Reason (optional)", reason),
    );
  };
  return rowButton(`switch ${tool.id}`, isOn ? disable : flip, {
    role: "switch",
    "aria-checked": String(isOn),
    "aria-label": `${tool.id} enabled`,
  });
}

/**
 * Who disabled the tool, when and why, if it is disabled.
 * @param {Tool} tool
 * @returns {Child[]}
 */
export function disabling({ disabledAt, disabledBy, disabledReason }) {
  if (!disabledAt) return [];
  const why = disabledReason ? [": ", el("bdi", {}, disabledReason)] : ["."];
  return ["Disabled by ", el("bdi", {}, disabledBy), " at ", time(disabledAt), ...why];
}

/**
 * @param {Tool} tool
 * @returns {HTMLElement}
 */
function identity(tool) {
  const { id, description, listedAs, disabledAt, withheldBecause } = tool;
  return el(
    "div",
    {},
    stacked(link(code(id), "tool", { id }), listedAs ? description : "Not offered at present."),
    disabledAt && el("small", { class: "cause" }, ...disabling(tool)),
    withheldBecause && el("small", { class: "cause" }, `Withheld: ${withheldBecause}.`),
  );
}

/**
 * @param {Tool[]} tools
 * @param {() => Promise<void>} reload
 * @returns {HTMLElement}
 */
function list(tools, reload) {
  return table(tools, [
    { title: "Tool", class: "who", cell: identity },
    { title: "Status", class: "tight", cell: (tool) => badge(...statusOf(tool)) },
    { title: "Calls", class: "number", cell: (tool) => count(tool.callCount) },
    { title: "Errors", class: "number", cell: (tool) => count(tool.errorCount) },
    { title: "Refused", class: "number", cell: (tool) => count(tool.refusedCount) },
    { title: "Latency", class: "number", cell: latency },
    { title: "Enabled", class: "action", cell: (tool) => killSwitch(tool, reload) },
  ]);
}
