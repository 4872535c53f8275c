import { request } from "../api.js";
import { el } from "../dom.js";
import { time } from "../format.js";
import { card, code, DECISIONS, empty, heading, href, link, notice, records } from "../parts.js";
import { view } from "../view.js";

/**
 * @typedef {import("../api.js").Trail & { since?: string, until?: string, reached?: string,
 *   gaps?: { kind: string, message: string }[] }} Found
 * @typedef {import("../dom.js").Child} Child
 */

const FIRST = 50;
const MOST = 1000;

/** @type {[name: string, label: string, placeholder: string][]} */
const FIELDS = [
  ["subject", "Caller", "A subject"],
  ["tool", "Tool", "A name, or fs/*"],
  ["argument", "Argument", "A path, or other text"],
  ["since", "Since", "tuesday, 24h, a date"],
  ["until", "Until", "yesterday 14:30"],
  ["requestId", "Request id", ""],
];

/** Where the filters would fill the first screen. */
const NARROW = "(width < 34rem)";

const KINDS = {
  "": "Everything",
  ...Object.fromEntries(Object.entries(DECISIONS).map(([decision, [title]]) => [decision, title])),
  "*": "Events",
  key_added: "Keys added",
  key_changed: "Keys changed",
  key_removed: "Keys removed",
  pin_accepted: "Pins accepted",
  sign_in: "Sign-ins",
  grant_ended: "Clients' access ended",
  account_connected: "Accounts connected",
  account_connect_failed: "Accounts that failed to connect",
  account_disconnected: "Accounts disconnected",
  account_ended: "Accounts ended by a provider",
  account_revoke_failed: "Grants that a provider would not revoke",
  account_borrowed: "Accounts borrowed",
  admin_read: "Admins' readings",
};

/**
 * The address has the filters and the number of rows, so Back and a reload keep them.
 * @param {import("../view.js").PageContext} context
 * @returns {Child[]}
 */
export function audit({ query, signal }) {
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  let size = Math.min(Math.max(Number.parseInt(query.get("n") ?? "", 10) || 0, FIRST), MOST);
  const { form, read } = searchForm(query, () => {
    [filters, size] = [read(), FIRST];
    const address = isFiltered() ? href("audit", filters) : href("audit");
    if (address !== location.hash) history.pushState(null, "", address);
    trail.reload().then(trail.redraw);
  });
  let filters = read();
  const isFiltered = () => Object.keys(filters).length > 0;
  const older = () => {
    size = Math.min(size * 4, MOST);
    history.replaceState(null, "", href("audit", { ...filters, n: String(size) }));
    trail.reload().then(trail.redraw);
  };

  /** @type {() => Promise<Found>} */
  const load = () =>
    request("GET", `audit?${new URLSearchParams({ ...filters, zone, n: String(size) })}`);
  const draw = (/** @type {Found} */ found) => {
    const { entries, reached, truncated, partial, gaps = [] } = found;
    const none = isFiltered()
      ? empty(
          truncated ? "No match so far" : "No record matches",
          "Give a caller's subject, not a name, and a request id in full. A tool is a whole name, or a pattern such as fs/* for all of an upstream's.",
        )
      : empty("No records yet", "Every request and every admin's action will be listed here.");
    const more = el("button", { type: "button", "data-key": "older", click: older }, "Show older");
    const onward = reached && link("Search older records", "audit", { ...filters, until: reached });
    const stopped = reached && ["The search stopped early, at ", time(reached), ". ", onward];
    return [
      partial &&
        notice("bad", "The store can't be reached, so other replicas' records are missing."),
      truncated && stopped && notice("warn", el("span", {}, ...stopped)),
      ...gaps.map(({ message }) => (isFiltered() ? notice("warn", message) : note(message))),
      period(found, zone),
      card("", null, entries.length ? withMatches(entries) : none),
      !truncated && onward && el("div", {}, size < MOST ? more : onward),
    ];
  };
  // A search may read much of the log, so only the plain list repeats itself.
  const trail = view(signal, load, draw, () => !isFiltered() && size === FIRST);
  return [
    heading("Audit trail", "Requests and events on all replicas, newest first."),
    form,
    trail.element,
  ];
}

/**
 * After a search by argument, each row has the text that matched.
 * @param {(Found["entries"][number] & { found?: string })[]} entries
 * @returns {HTMLElement}
 */
function withMatches(entries) {
  const table = records(entries);
  table.querySelectorAll("td.what").forEach((cell, index) => {
    const found = entries[index]?.found;
    if (found) (cell.querySelector(".stacked") ?? cell).append(el("div", {}, code(found)));
  });
  return table;
}

/**
 * @param {URLSearchParams} query
 * @param {() => void} search
 * @returns {{ form: HTMLFormElement, read: () => Record<string, string> }}
 */
function searchForm(query, search) {
  const exact = { autocapitalize: "none", autocorrect: "off", spellcheck: "false" };
  const fields = FIELDS.map(([name, label, placeholder]) => {
    const value = query.get(name) ?? "";
    const input = el("input", { type: "search", name, placeholder, value, ...exact });
    return { input, label: el("label", {}, label, input) };
  });
  /** Folded, the form has its first field and those in use. */
  const fold = (/** @type {boolean} */ folds) => {
    const spare = fields
      .slice(1)
      .filter(({ input }) => folds && !input.value && input !== document.activeElement);
    for (const field of fields) field.label.style.display = spare.includes(field) ? "none" : "";
    more.style.display = spare.length ? "" : "none";
  };
  const unfold = () => {
    const first = fields.find(({ label }) => label.style.display);
    fold(false);
    first?.input.focus();
  };
  const more = el("button", { type: "button", click: unfold }, "More filters");
  fold(matchMedia(NARROW).matches);
  const chosen = query.get("decision") ?? query.get("event") ?? "";
  // An address may name an event that the list doesn't offer.
  const kinds = Object.hasOwn(KINDS, chosen) ? KINDS : { ...KINDS, [chosen]: chosen };
  const kind = el(
    "select",
    { change: () => form.requestSubmit() },
    ...Object.entries(kinds).map(([value, title]) =>
      el("option", { value, selected: value === chosen }, title),
    ),
  );
  const submit = (/** @type {Event} */ event) => {
    event.preventDefault();
    fold(matchMedia(NARROW).matches);
    search();
  };
  /** @type {HTMLFormElement} */
  const form = el(
    "form",
    { class: "filters", role: "search", submit },
    ...fields.map(({ label }) => label),
    el("label", {}, "Show", kind),
    el("button", {}, "Search"),
    more,
  );
  const read = () => {
    const named = [
      ...fields.map(({ input }) => [input.name, input.value.trim()]),
      [Object.hasOwn(DECISIONS, kind.value) ? "decision" : "event", kind.value],
    ];
    return Object.fromEntries(named.filter(([, value]) => value));
  };
  return { form, read };
}

/**
 * How the gateway understood the times.
 * @param {Found} found
 * @param {string} zone
 * @returns {Child}
 */
function period({ since, until }, zone) {
  const [start, end] = [since ? time(since) : "the log's start", until ? time(until) : "now"];
  return (since || until) && note("From ", start, " to ", end, ` (${zone}).`);
}

/**
 * @param {...Child} words
 * @returns {HTMLElement}
 */
function note(...words) {
  return el("small", {}, ...words);
}
