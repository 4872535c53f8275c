// The frame around the pages: signing in, the menu, and which page the address names.

import { giveUp, signIn, signOut } from "./api.js";
import { kept, onChangeElsewhere } from "./credential.js";
import { el, fill, svg } from "./dom.js";
import { watchGateway } from "./heartbeat.js";
import { accounts } from "./pages/accounts.js";
import { approvals } from "./pages/approvals.js";
import { audit } from "./pages/audit.js";
import { callers } from "./pages/callers.js";
import { overview } from "./pages/overview.js";
import { pins } from "./pages/pins.js";
import { policy } from "./pages/policy.js";
import { brand, signInPage } from "./pages/sign-in.js";
import { tool } from "./pages/tool.js";
import { tools } from "./pages/tools.js";
import { upstreams } from "./pages/upstreams.js";
import { why } from "./pages/why.js";
import { code, href, notice, person, stacked } from "./parts.js";
import { isOffered, takeOutcome } from "./single-sign-on.js";

/**
 * `icon` is a path on a grid of 24. A page without one is reached from the page that it is `under`.
 * @typedef {{ name: string, title: string, icon?: string, under?: string,
 *   draw: (context: import("./view.js").PageContext) => import("./dom.js").Child[] }} Page
 */

/** @type {Page[]} */
const PAGES = [
  { name: "overview", title: "Overview", draw: overview, icon: "M3 12h4l3-8 4 16 3-8h4" },
  {
    name: "upstreams",
    title: "Upstreams",
    draw: upstreams,
    icon: "M4 4h16v6H4zM4 14h16v6H4zM8 7h.1M8 17h.1",
  },
  {
    name: "tools",
    title: "Tools",
    draw: tools,
    icon: "M3 8h18v12H3zM9 8V4h6v4M3 13h18M9 12v3M15 12v3",
  },
  { name: "tool", title: "Tool", draw: tool, under: "tools" },
  {
    name: "approvals",
    title: "Approvals",
    draw: approvals,
    icon: "M12 3a9 9 0 1 0 .01 0M8 12.5l3 3 5-6",
  },
  {
    name: "accounts",
    title: "Accounts",
    draw: accounts,
    icon: "M12 4a4 4 0 1 0 .01 0M4.5 21a7.5 6 0 0 1 15 0",
  },
  {
    name: "callers",
    title: "Blocked callers",
    draw: callers,
    icon: "M12 3a9 9 0 1 0 .01 0M5.7 5.7l12.6 12.6",
  },
  {
    name: "audit",
    title: "Audit trail",
    draw: audit,
    icon: "M9 6h12M9 12h12M9 18h12M4 6h.1M4 12h.1M4 18h.1",
  },
  {
    name: "why",
    title: "Why refused?",
    draw: why,
    icon: "M12 3a9 9 0 1 0 .01 0M9.5 9.5a2.5 2.5 0 1 1 3.5 2.3c-.7.4-1 .9-1 1.7M12 17h.1",
  },
  { name: "pins", title: "Pins", draw: pins, icon: "M8 3h8M10 3v6l-4 5h12l-4-5V3M12 14v7" },
  { name: "policy", title: "Policy", draw: policy, icon: "M6 3h8l5 5v13H6zM10 12h5M10 16h5" },
];

const app = document.getElementById("app") ?? document.body;
/** @type {import("./api.js").Session | undefined} */
let session;
let openPage = new AbortController();

/** @param {import("./api.js").Session} signedIn */
function enter(signedIn) {
  session = signedIn;
  navigate();
}

/** @param {string} [reason] */
async function leave(reason) {
  session = undefined;
  openPage.abort();
  document.title = "Sign in · Toolward";
  fill(app);
  fill(app, signInPage(enter, await isOffered(), reason));
  /** @type {HTMLElement | null} */ (app.querySelector("button, input"))?.focus();
}

function navigate() {
  if (!session) return;
  const { admin, approver, caller } = session;
  const allowed = PAGES.filter((page) => admin || page.name === "approvals");
  const [, name, query] = /^#\/([^?]*)\??(.*)$/s.exec(location.hash) ?? [];
  const page = allowed.find((page) => page.name === name) ?? allowed[0];
  if (!page) return;
  openPage.abort();
  openPage = new AbortController();
  document.title = `${page.title} · Toolward`;

  const content = page.draw({ query: new URLSearchParams(query), signal: openPage.signal });
  const main = el(
    "main",
    { tabindex: -1, class: "stack" },
    !admin && !approver && noRole(),
    ...content,
  );
  const items = allowed.filter(({ icon }) => icon).map((item) => menuItem(item, page));
  const account = el(
    "footer",
    {},
    stacked(person(caller), admin ? "Admin" : approver ? "Approver" : "No access"),
    el("button", { type: "button", click: () => signOut() }, "Sign out"),
  );
  const menu = el("nav", { "aria-label": "Pages" }, ...items);
  fill(app, el("div", { class: "frame" }, el("aside", {}, brand(), menu, account), main));
  // The keyboard and screen readers go on from the page, not from the top of the menu.
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
}

/** @returns {HTMLElement} */
function noRole() {
  const words = el(
    "span",
    {},
    el("b", {}, "You are neither an admin nor an approver."),
    " You don't match ",
    code("admin.who"),
    " in the config, and no approval in the policy names you. Sign out, and sign in as an admin. ",
    code("toolward key new NAME --group admin"),
    " makes a key for one.",
  );
  return notice("warn", words);
}

/**
 * @param {Page} item
 * @param {Page} shown
 * @returns {HTMLElement}
 */
function menuItem(item, shown) {
  const icon = svg(
    "svg",
    { viewBox: "0 0 24 24", "aria-hidden": "true" },
    svg("path", { d: item.icon }),
  );
  const current = item.name === (shown.under ?? shown.name) && "page";
  return el("a", { href: href(item.name), "aria-current": current }, icon, item.title);
}

addEventListener("hashchange", navigate);
addEventListener("signedout", (event) => leave(/** @type {CustomEvent} */ (event).detail));
onChangeElsewhere(() => location.reload());
watchGateway(document.getElementById("outage") ?? el("div"));

const { proof, failure } = takeOutcome();
/** @type {import("./credential.js").Credential | undefined} */
const credential = proof ? { kind: "proof", value: proof } : kept();
if (failure || !credential) leave(failure);
else signIn(credential).then(enter, (error) => giveUp(credential, error));
