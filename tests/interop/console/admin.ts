// An admin at the console in Chromium, for a script that `tests/console/pages.rs` runs.

import assert from "node:assert/strict";
import { createInterface } from "node:readline";
import type { Locator } from "playwright-core";
import { launch } from "./chromium.ts";

interface Gateway {
  site: string;
  endpoint: string;
  keys: Record<string, string>;
}

export const PHONE = { width: 360, height: 740 };
/** How often a page asks for its data. */
const REFRESH_MS = 5000;

const input = createInterface({ input: process.stdin });
const replies = input[Symbol.asyncIterator]();
const nextGateway = async () => JSON.parse((await replies.next()).value ?? "") as Gateway;
let gateway = await nextGateway();

const browser = await launch();
export const page = await browser.newPage();
const troubles: string[] = [];
page.on("pageerror", (error) => troubles.push(error.message));
page.on("dialog", (dialog) => troubles.push(`a script ran: ${dialog.message()}`));

export const main = page.getByRole("main");
export const dialog = page.getByRole("dialog");
export const row = (text: string | RegExp) => main.locator("tbody tr").filter({ hasText: text });
export const see = (text: string | RegExp) => page.getByText(text).first().waitFor();
export const button = (within: Locator, name: string) =>
  within.getByRole("button", { name, exact: true });

/** Has the test do something to the gateway or an upstream, which may give it new addresses. */
export async function have(what: string): Promise<void> {
  console.log(`please ${what}`);
  gateway = await nextGateway();
}

export async function signIn(subject: string): Promise<void> {
  await page.goto(gateway.site);
  await page.getByLabel("API key or access token").fill(gateway.keys[subject] ?? "");
  await page.keyboard.press("Enter");
  await page.getByRole("navigation").waitFor();
}

export async function open(name: string): Promise<void> {
  await page.getByRole("navigation").getByRole("link", { name }).click();
  await page.locator("[aria-current]", { hasText: name }).waitFor();
}

/** Moves the page's clock on until it has refreshed itself, and `shown` is on it. */
export async function refreshUntil(shown: Locator, state?: "detached"): Promise<void> {
  const isDone = async () => (await shown.count()) > 0 === (state !== "detached");
  for (const began = Date.now(); !(await isDone()); ) {
    assert.ok(Date.now() - began < 30_000, `gave up waiting for ${shown}`);
    await page.clock.runFor(REFRESH_MS);
  }
}

/** Calls a tool as alice. */
export async function call(name: string, args: object = {}): Promise<void> {
  const params = { name, arguments: args };
  const body = { jsonrpc: "2.0", id: 1, method: "tools/call", params };
  await (await send("alice", "POST", gateway.endpoint, body)).text();
}

/** Uses the admin API as another admin would, behind the page's back. */
export async function api<T>(method: string, route: string, body?: object): Promise<T> {
  const response = await send("admin", method, `${gateway.site}api/mcp/${route}`, body);
  assert.equal(response.status, 200, route);
  return (await response.json()) as T;
}

function send(subject: string, method: string, url: string, body?: object): Promise<Response> {
  const headers = {
    authorization: `Bearer ${gateway.keys[subject]}`,
    accept: "application/json",
    "content-type": "application/json",
  };
  return fetch(url, { method, headers, body: JSON.stringify(body) });
}

/** Signs in as the admin and runs the steps in order, printing each one's name as it passes. */
export async function run(steps: Record<string, () => Promise<void>>): Promise<void> {
  try {
    await page.clock.install();
    await signIn("admin");
    for (const [name, step] of Object.entries(steps)) {
      await step();
      assert.deepEqual(troubles, []);
      assert.equal(await main.locator("img, script").count(), 0);
      console.log(name);
    }
    console.log("done");
  } catch (error) {
    console.error(troubles, await page.locator("body").innerText());
    throw error;
  } finally {
    input.close();
    await browser.close();
  }
}
