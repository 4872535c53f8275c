import { announce, confirmFirst, rowButton } from "../actions.js";
import { request } from "../api.js";
import { el, fill } from "../dom.js";
import { count, time } from "../format.js";
import {
  badge,
  card,
  code,
  empty,
  heading,
  href,
  link,
  notice,
  person,
  stacked,
  table,
  tiles,
} from "../parts.js";
import { view } from "../view.js";

/**
 * @typedef {import("../api.js").Person & { upstream: string, issuer: string, connected: boolean,
 *   since: string, scopes: string[] | null, personal: string[] }} Account
 * @typedef {{ accounts: Account[], more: boolean, counts: Record<string, number> }} Listing
 * @typedef {{ upstream?: string, q?: string }} Filters
 * @typedef {Listing & { filters: Filters, inUse: string[] }} Found `inUse` names the upstreams
 *   that take accounts now. An account outlasts its upstream's place in the config.
 * @typedef {import("../dom.js").Child} Child
 */

/**
 * @param {import("../view.js").PageContext} context
 * @returns {Child[]}
 */
export function accounts({ query, signal }) {
  const text = el("input", {
    type: "search",
    placeholder: "Part of a subject, name or email",
    value: query.get("q") ?? "",
  });
  const upstream = el("select", { change: () => form.requestSubmit() });
  const offer = (/** @type {string[]} */ names, chosen = upstream.value) => {
    const values = [...new Set(["", ...names, chosen])].sort();
    if (values.join() === Array.from(upstream.options, ({ value }) => value).join()) return;
    const option = (/** @type {string} */ value) =>
      el("option", { value, selected: value === chosen }, value || "Every upstream");
    fill(upstream, ...values.map(option));
  };
  offer([], query.get("upstream") ?? "");

  /** @type {() => Filters} */
  const read = () => {
    const named = Object.entries({ upstream: upstream.value, q: text.value.trim() });
    return Object.fromEntries(named.filter(([, value]) => value));
  };
  let asked = read();

  /** @type {() => Promise<Found>} */
  const load = async () => {
    const filters = asked;
    /** @type {[Listing, { upstreams: import("../api.js").Upstream[] }]} */
    const [listing, { upstreams }] = await Promise.all([
      request("GET", `accounts?${new URLSearchParams(filters)}`),
      request("GET", "upstreams"),
    ]);
    const inUse = upstreams.filter(({ needsAccount }) => needsAccount).map(({ name }) => name);
    offer([...inUse, ...Object.keys(listing.counts)]);
    return { ...listing, filters, inUse };
  };
  /** @type {(found: Found) => Child[]} */
  const draw = (found) => {
    const shown = count(found.accounts.length);
    return [
      totals(found),
      found.more && notice("warn", `There are more than these ${shown}. Search to find others.`),
      card("", null, found.accounts.length ? list(found, listing.reload) : nobody(found)),
    ];
  };
  // A search opens every account in the store, so the page asks only when it is told to.
  const listing = view(signal, load, draw, () => false);

  const submit = (/** @type {Event} */ event) => {
    event.preventDefault();
    asked = read();
    history.replaceState(null, "", href("accounts", asked));
    listing.reload();
  };
  /** @type {HTMLFormElement} */
  const form = el(
    "form",
    { class: "filters", role: "search", submit },
    el("label", { class: "wide" }, "Caller", text),
    el("label", {}, "Upstream", upstream),
    el("button", {}, "Search"),
  );
  const refresh = el("button", { type: "button", click: listing.reload }, "Refresh");
  const lead = "Who has connected their own account, and at which upstream.";
  return [heading("Accounts", lead, refresh), form, listing.element];
}

/**
 * @param {Found} found
 * @returns {Child}
 */
function totals({ counts, inUse }) {
  const all = new Map(inUse.map((name) => [name, 0]));
  for (const [name, total] of Object.entries(counts)) all.set(name, total);
  /** @type {(name: string) => [string, string, Child]} */
  const figure = (name) => {
    const total = all.get(name) ?? 0;
    const noun = total === 1 ? "account" : "accounts";
    const note = inUse.includes(name) ? noun : `${noun}, not in use`;
    return [name, count(total), total ? link(note, "accounts", { upstream: name }) : note];
  };
  return all.size > 0 && tiles([...all.keys()].sort().map(figure));
}

/**
 * @param {Found} found
 * @returns {HTMLElement}
 */
function nobody({ filters: { upstream, q }, inUse }) {
  if (q) return empty("No account matches", "Try a shorter part of a subject, name or email.");
  if (upstream ? inUse.includes(upstream) : inUse.length) {
    return empty(
      upstream ? `Nobody has connected to ${upstream}` : "Nobody has connected",
      "Users connect with the link that their client gets, or at ",
      code("/account"),
      " under the gateway's public URL.",
    );
  }
  return empty(
    `${upstream ? "This upstream takes no" : "No upstream takes"} accounts of its users`,
    "For each user to connect their own, give an upstream ",
    code("oauth: { grant: authorization_code }"),
    ", or put ",
    // biome-ignore lint/suspicious/noTemplateCurlyInString: It is the config's syntax.
    code("${personal:NAME}"),
    " in its headers or environment.",
  );
}

/**
 * @param {Found} found
 * @param {() => Promise<void>} reload
 * @returns {HTMLElement}
 */
function list({ accounts, inUse }, reload) {
  const who = (/** @type {Account} */ account) => {
    const { subject, issuer } = account;
    return stacked(person(account, link(subject, "audit", { subject })), issuer);
  };
  const state = (/** @type {Account} */ { connected, upstream }) => {
    if (connected) return badge("Connected", "good");
    if (inUse.includes(upstream)) return badge("Needs connecting", "warn");
    return badge("Not in use", "plain");
  };
  const where = (/** @type {Account} */ { upstream, since }) =>
    stacked(upstream, el("span", {}, "since ", time(since)));
  return table(accounts, [
    { title: "Caller", class: "who", cell: who },
    { title: "Upstream", cell: where },
    { title: "State", class: "tight", cell: state },
    { title: "Access", cell: access },
    { title: "Disconnect", class: "action", cell: (account) => button(account, reload) },
  ]);
}

/**
 * @param {Account} account
 * @returns {Child}
 */
function access({ scopes, personal }) {
  if (!scopes && !personal.length) return "–";
  const line = (/** @type {string} */ label, /** @type {string[]} */ names) =>
    el("div", {}, el("small", {}, `${label}: `), names.join(", ") || "none asked for");
  return el(
    "div",
    {},
    scopes && line("Scopes", scopes),
    personal.length > 0 && line("Personal values", personal),
  );
}

/**
 * @param {Account} account
 * @param {() => Promise<void>} reload
 * @returns {HTMLElement}
 */
function button(account, reload) {
  const { issuer, subject, upstream, scopes, personal } = account;
  const disconnect = async () => {
    const body = JSON.stringify({ issuer, subject, upstream });
    await request("POST", "accounts/disconnect", body).finally(reload);
    return `${subject} is disconnected from ${upstream}.`;
  };
  const ask = () =>
    confirmFirst(
      { question: "Disconnect this account?", verb: "Disconnect", act: () => announce(disconnect) },
      stacked(person(account, el("b", {}, subject)), issuer),
      el(
        "p",
        {},
        "The gateway deletes this caller's account at ",
        el("b", {}, upstream),
        scopes ? ", and asks the provider to revoke its grant." : ".",
        personal.length > 0 &&
          " A personal token stays good until it is revoked where it was made.",
      ),
      el("p", {}, "They can connect again, unless you block them."),
    );
  const key = `disconnect ${upstream} ${issuer} ${subject}`;
  return rowButton(key, ask, {}, "Disconnect…");
}
