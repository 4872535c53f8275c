// Questions of the audit log, on a phone in New York. `tests/console/questions.rs` has made the records.

import assert from "node:assert/strict";
import { launch } from "./chromium.ts";

const [site = "", key = "", requestId = "", question = ""] = process.argv.slice(2);

const browser = await launch();
const viewport = { width: 360, height: 740 };
const page = await browser.newPage({ viewport, timezoneId: "America/New_York" });
const troubles: string[] = [];
page.on("pageerror", (error) => troubles.push(error.message));
const rows = page.getByRole("main").locator("tbody tr");
const see = (text: string | RegExp) => page.getByText(text).first().waitFor();

/** Empties the other fields. */
async function search(fields: Record<string, string>): Promise<void> {
  const more = page.getByRole("button", { name: "More filters" });
  if (await more.isVisible()) await more.click();
  for (const input of await page.getByRole("searchbox").all()) await input.fill("");
  for (const [label, text] of Object.entries(fields)) await page.getByLabel(label).fill(text);
  await page.getByRole("button", { name: "Search" }).click();
}

/** Waits until the table has just these rows. */
async function listed(...expected: RegExp[]): Promise<void> {
  for (const [index, text] of expected.entries()) {
    await rows.nth(index).filter({ hasText: text }).waitFor();
  }
  await rows.nth(expected.length).waitFor({ state: "detached" });
  assert.equal(await rows.count(), expected.length);
}

const questions: Record<string, () => Promise<void>> = {
  async day() {
    await search({ Caller: "sam", Since: "2026-03-03", Until: "2026-03-03" });
    await listed(/shop\/late/, /shop\/early/);
    await see("From Mar 3, 2026, 00:00:00 to Mar 3, 2026, 23:59:59 (America/New_York).");
    await search({ Caller: "bob", Since: "last tuesday" });
    await listed(/bob/, /bob/);

    await page.goBack();
    await listed(/shop\/late/, /shop\/early/);
    await page.reload();
    await listed(/shop\/late/, /shop\/early/);
    assert.equal(await page.getByLabel("Until").inputValue(), "2026-03-03");

    await search({ Since: "the other day" });
    await see("`the other day` is not a time");
  },

  async file() {
    const first = await rows.first().boundingBox();
    assert.ok(first && first.y < viewport.height - 100, `the first record is at ${first?.y}`);
    await search({ Argument: "/srv/résumé 140.txt" });
    await listed(/alice.*shop\/search.*\/srv\/résumé 140.txt/);
    assert.equal(await page.getByRole("searchbox").count(), 2);
    await see("1 more record might have matched");
    assert.ok(await page.evaluate(`document.documentElement.scrollWidth <= ${viewport.width}`));
    await rows.getByRole("link", { name: "Details" }).click();
    await see("What happened");
    await page.goBack();
    await listed(/alice.*shop\/search/);
    assert.equal(await page.getByLabel("Argument").inputValue(), "/srv/résumé 140.txt");
  },

  async names() {
    await search({ "Request id": ` ${requestId} ` });
    await listed(/Denied.*bob.*shop\/export/);
    await search({ Tool: "shop_find" });
    await listed(/Allowed.*bob/, /Allowed.*alice/, /Allowed.*old-timer/);
    await search({ Tool: "shop_export" });
    await listed(/Denied.*bob/);
  },
};

try {
  await page.goto(`${site}#/audit`);
  await page.getByLabel("API key or access token").fill(key);
  await page.keyboard.press("Enter");
  await rows.first().waitFor();
  const ask = questions[question];
  assert.ok(ask, question);
  await ask();
  assert.deepEqual(troubles, []);
  console.log("done");
} catch (error) {
  console.error(troubles, await page.locator("body").innerText());
  throw error;
} finally {
  await browser.close();
}
