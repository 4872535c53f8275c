import { pathOf, request } from "../api.js";
import { el, fill } from "../dom.js";
import { count, duration, latency, messageOf } from "../format.js";
import { splitHidden } from "../invisible.js";
import {
  badge,
  card,
  code,
  empty,
  folded,
  heading,
  json,
  link,
  notice,
  stacked,
  table,
  tiles,
} from "../parts.js";
import { view } from "../view.js";
import { backToTools, disabling, killSwitch, statusOf } from "./tools.js";

/**
 * An upstream wrote the definition, so any part of it may be missing or of another type.
 * @typedef {{ type?: unknown, description?: unknown, default?: unknown, enum?: unknown }} Property
 * @typedef {{ description?: unknown,
 *   inputSchema?: { properties?: Record<string, Property | null>, required?: unknown } }} Definition
 * @typedef {{ name: string, required: boolean, schema: Property }} Argument
 * @typedef {{ ok: boolean, durationMs: number, result?: unknown, error?: unknown,
 *   refusal?: { message: string, requestId: string } }} Trial
 * @typedef {import("../dom.js").Child} Child
 */

/** @type {Map<unknown, unknown>} */
const BLANKS = new Map(
  Object.entries({ number: 0, integer: 0, boolean: false, array: [], object: {} }),
);

/**
 * @param {import("../view.js").PageContext} context
 * @returns {Child[]}
 */
export function tool({ query, signal }) {
  const id = query.get("id") ?? "";
  const loadTool = async () => {
    /** @type {import("../api.js").Tools} */
    const { tools } = await request("GET", "tools");
    return tools.find((tool) => tool.id === id) ?? null;
  };
  /** @type {import("../view.js").View} */
  const state = view(signal, loadTool, (tool) =>
    tool ? summary(tool, state.reload) : [heading(id, "No upstream offers this tool.")],
  );
  /** @type {() => Promise<{ definition: Definition }>} */
  const loadDefinition = () => request("GET", pathOf("tools", id, "definition"));
  const draw = (/** @type {{ definition: Definition }} */ { definition }) => [
    el("div", { class: "pair" }, about(definition), testForm(id, definition, state.reload)),
  ];
  // Drawn once, or what the reader has typed would be lost.
  const details = view(signal, loadDefinition, draw, () => false);
  return [el("div", { class: "back" }, backToTools()), state.element, details.element];
}

/**
 * @param {import("../api.js").Tool} tool
 * @param {() => Promise<void>} reload
 * @returns {Child[]}
 */
function summary(tool, reload) {
  const lead = tool.listedAs && el("span", {}, "Clients call it ", code(tool.listedAs), ".");
  const control = el("div", { class: "row" }, badge(...statusOf(tool)), killSwitch(tool, reload));
  const trail = (/** @type {string} */ decision) =>
    link("in the audit trail", "audit", { tool: tool.id, decision });
  return [
    heading(tool.id, lead, control),
    tool.disabledAt && notice("bad", el("span", {}, ...disabling(tool))),
    !tool.allowed &&
      notice(
        "plain",
        el("span", {}, "The policy allows this tool for nobody, so no client can list or call it."),
        link("See the policy", "policy"),
      ),
    tool.withheld &&
      notice(
        "warn",
        el("span", {}, `Withheld from clients: ${tool.withheldBecause}.`),
        link("See the pins", "pins"),
      ),
    tool.mended && notice("warn", el("span", {}, `Mended for clients: ${tool.mended.join("; ")}.`)),
    tiles([
      ["Calls, all time", count(tool.callCount), trail("allow")],
      ["Errors, all time", count(tool.errorCount), "among those calls"],
      ["Refused, all time", count(tool.refusedCount), trail("")],
      ["Latency, all time", latency(tool), "mean of calls"],
    ]),
  ];
}

/**
 * @param {Definition} definition
 * @returns {HTMLElement}
 */
function about(definition) {
  const list = argumentsOf(definition);
  const rows = table(list, [
    {
      title: "Argument",
      cell: ({ name, schema }) => stacked(code(name), words(schema.description)),
    },
    { title: "Type", cell: ({ schema }) => words(schema.type) || "any" },
    { title: "Required", class: "tight", cell: ({ required }) => (required ? "yes" : "no") },
  ]);
  return card(
    "What models are told",
    null,
    el("p", { class: "padded prose" }, words(definition.description) || "It has no description."),
    list.length > 0 && rows,
    folded("The whole definition", json(definition)),
  );
}

/**
 * @param {string} id
 * @param {Definition} definition
 * @param {() => Promise<void>} reload
 * @returns {HTMLElement}
 */
function testForm(id, definition, reload) {
  const needed = argumentsOf(definition).filter(({ required }) => required);
  const blank = Object.fromEntries(needed.map(({ name, schema }) => [name, example(schema)]));
  const text = el("textarea", { rows: 7, spellcheck: "false" });
  // The form is run as it stands, so nothing in it may be invisible.
  const escaped = (/** @type {string} */ unit) =>
    `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  text.value = splitHidden(JSON.stringify(blank, null, 2))
    .map((part, index) => (index % 2 ? part.replace(/[\s\S]/g, escaped) : part))
    .join("");
  const run = el("button", { class: "primary" }, "Run");
  const result = el("div", { class: "stack", role: "status" });
  const submit = async (/** @type {Event} */ event) => {
    event.preventDefault();
    if (run.ariaDisabled === "true") return;
    run.ariaDisabled = "true";
    fill(result, empty("Running…"));
    try {
      const typed = text.value.trim() || "{}";
      JSON.parse(typed);
      // Sent as typed, so that no number is rounded.
      const body = `{"arguments":${typed}}`;
      fill(result, ...outcome(await request("POST", pathOf("tools", id, "test"), body)));
      reload();
    } catch (error) {
      const lead = error instanceof SyntaxError ? "The arguments are not JSON: " : "";
      fill(result, notice("bad", lead + messageOf(error)));
    }
    run.ariaDisabled = "false";
  };
  const warning = el(
    "small",
    {},
    "A real call, made as you, through the policy and the audit log.",
  );
  const form = el(
    "form",
    { class: "padded stack", submit },
    el("label", {}, "Arguments, as JSON", text),
    el("div", { class: "row" }, run, warning),
    result,
  );
  return card("Try it", null, form);
}

/**
 * @param {Trial} trial
 * @returns {Child[]}
 */
function outcome({ ok, durationMs, result, error, refusal }) {
  if (refusal) {
    const why = link("Why?", "why", { id: refusal.requestId });
    return [notice("bad", el("span", {}, refusal.message), why)];
  }
  const verdict = `${ok ? "Answered" : "The upstream reported an error"} in ${duration(durationMs)}.`;
  return [notice(ok ? "good" : "warn", verdict), json(result ?? error)];
}

/**
 * @param {Definition} definition
 * @returns {Argument[]}
 */
function argumentsOf({ inputSchema }) {
  const required = new Set(Array.isArray(inputSchema?.required) ? inputSchema.required : []);
  return Object.entries(inputSchema?.properties ?? {}).map(([name, schema]) => ({
    name,
    required: required.has(name),
    schema: schema ?? {},
  }));
}

/**
 * @param {Property} schema
 * @returns {unknown}
 */
function example(schema) {
  const choice = Array.isArray(schema.enum) ? schema.enum[0] : undefined;
  return schema.default ?? choice ?? BLANKS.get(schema.type) ?? "";
}

/**
 * @param {unknown} value
 * @returns {string}
 */
function words(value) {
  return typeof value === "string" ? value : (JSON.stringify(value) ?? "");
}
