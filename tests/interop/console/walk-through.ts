// An admin's session in the console, beside a client's calls. It prints each step as it passes.

import assert from "node:assert/strict";
import { launch } from "./chromium.ts";

interface Answer {
  result?: { isError?: boolean };
  error?: { code: number; message: string };
}

const [site = "", endpoint = "", adminKey = "", clientKey = "", markup = ""] =
  process.argv.slice(2);

/** `args` is JSON text, which can hold a number that JavaScript can't. */
async function call(name: string, args: string): Promise<Answer> {
  const response = await fetch(endpoint, {
    method: "POST",
    headers: {
      authorization: `Bearer ${clientKey}`,
      accept: "application/json",
      "content-type": "application/json",
    },
    body: `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"${name}","arguments":${args}}}`,
  });
  return (await response.json()) as Answer;
}

const browser = await launch();
const context = await browser.newContext();
const page = await context.newPage();
const troubles: string[] = [];
page.on("pageerror", (error) => troubles.push(error.message));
page.on("dialog", (dialog) => troubles.push(`a script ran: ${dialog.message()}`));
page.on("request", (request) => request.url().startsWith(site) || troubles.push(request.url()));
// Breaches of the content security policy are reported here. The one wrong key is meant.
page.on("console", (message) => message.text().includes("401") || troubles.push(message.text()));

const main = page.getByRole("main");
const see = (text: string) => page.getByText(text).first().waitFor();
const press = (name: string) => page.getByRole("button", { name, exact: true }).press("Enter");
const follow = (name: string) => main.getByRole("link", { name, exact: true }).press("Enter");
const open = async (name: string) => {
  await page.getByRole("navigation").getByRole("link", { name }).press("Enter");
  await page.locator("[aria-current]", { hasText: name }).waitFor();
};

async function step(name: string, run: () => Promise<void>): Promise<void> {
  await run();
  assert.deepEqual(troubles, []);
  console.log(name);
}

async function signIn(key: string): Promise<void> {
  await page.getByLabel("API key or access token").fill(key);
  await page.keyboard.press("Enter");
}

async function assertNoMarkup(): Promise<void> {
  assert.equal(await main.locator("img, script, code b, h1 b").count(), 0);
}

try {
  await step("signs in, for this tab only", async () => {
    await page.goto(site);
    await signIn("wrong");
    await see("That key or token is not valid here.");
    await signIn(adminKey);
    await see("No requests in the last hour");
    await page.reload();
    await see("No requests in the last hour");
    assert.deepEqual(await context.storageState(), { cookies: [], origins: [] });
    assert.ok(!page.url().includes(adminKey));
  });

  await step("shows a stranger's markup as text", async () => {
    await open("Tools");
    await see(`${markup} safeU+202Etxt.exe`);
    await assertNoMarkup();
    await follow("shop/<b>bold");
    await main.getByRole("cell", { name: markup }).waitFor();
    await assertNoMarkup();
  });

  const toggle = (checked: boolean) => page.getByRole("switch", { name: "shop/search", checked });
  await step("disables a tool, and a client is refused", async () => {
    assert.ok((await call("shop_search", "{}")).result);
    await open("Tools");
    await toggle(true).press("Space");
    await press("Disable");
    await toggle(false).and(page.locator(":focus")).waitFor();
    const { error } = await call("shop_search", JSON.stringify({ query: markup }));
    assert.equal(error?.message, "Tool not allowed: shop_search");
  });

  await step("finds the refusal in the audit trail, and why", async () => {
    await open("Audit trail");
    await see("tool_disabled");
    await page.getByLabel("Caller").fill("alice");
    await page.getByLabel("Show").selectOption("Denied");
    await page.getByText("tool_disabled").waitFor({ state: "detached" });
    assert.match(await main.locator("tbody tr").innerText(), /Denied.*alice.*shop\/search/s);
    await follow("Why?");
    await see("An admin had disabled this tool.");
    await page.getByText("Its arguments, as recorded").press("Enter");
    await see(markup);
    await assertNoMarkup();
  });

  await step("approves a call, having seen its exact arguments", async () => {
    const args = `{"amount":900,"order":100000000000000000001,"note":${JSON.stringify(markup)}}`;
    assert.equal((await call("shop_refund", args)).result?.isError, true);
    await open("Approvals");
    await press("Approve…");
    const shown = await page.getByRole("dialog").innerText();
    assert.ok(shown.includes('"order": 100000000000000000001') && shown.includes(markup), shown);
    await assertNoMarkup();
    await press("Approve");
    await see("Nothing is waiting for you");
    const { result } = await call("shop_refund", args);
    assert.ok(result && !result.isError);
  });

  await step("enables the tool again, and tries it", async () => {
    await open("Tools");
    await follow("shop/search");
    await see("Disabled by admin");
    await toggle(false).press("Space");
    await toggle(true).waitFor();
    await page.getByLabel("Arguments, as JSON").fill('{"query": ');
    await press("Run");
    await see("The arguments are not JSON");
    await page.getByLabel("Arguments, as JSON").fill('{"query": "boots"}');
    await press("Run");
    await see("Answered in");
  });

  await step("blocks a caller, who is refused until unblocked", async () => {
    await open("Blocked callers");
    await see("Nobody is blocked");
    await page.getByLabel("Subject").fill("alice");
    await page.getByLabel("Reason").fill(markup);
    await press("Block");
    await see("alice is blocked.");
    await main.getByRole("cell", { name: markup }).waitFor();
    await assertNoMarkup();
    assert.equal((await call("shop_search", "{}")).error?.code, 403);
    await press("Unblock");
    await see("Nobody is blocked");
  });

  await step("draws the other pages", async () => {
    for (const [name, text] of [
      ["Overview", "shop/refund"],
      ["Upstreams", "HTTP"],
      ["Upstreams", `exit status 3: ${markup}`],
      ["Accounts", "No upstream takes accounts of its users"],
      ["Pins", "Nothing is pinned"],
      ["Policy", "no-huge-refunds"],
    ] as const) {
      await open(name);
      await see(text);
    }
  });

  await step("signs out, and shows an approver only approvals", async () => {
    await press("Sign out");
    await page.reload();
    await signIn(clientKey);
    await see("Nothing is waiting for you");
    assert.deepEqual(await page.getByRole("navigation").getByRole("link").allInnerTexts(), [
      "Approvals",
    ]);
  });
  console.log("done");
} catch (error) {
  console.error(troubles, await page.locator("body").innerText());
  throw error;
} finally {
  await browser.close();
}
