// Clicks on a row's button, when another row has just taken its place.

import assert from "node:assert/strict";
import type { Locator } from "playwright-core";
import { api, button, call, dialog, main, open, page, row, run, see } from "./admin.ts";

const actions: string[] = [];
page.on("request", (request) => request.method() === "GET" || actions.push(request.url()));

const denies = button(main, "Deny");
const waiting = async () =>
  (await api<{ approvals: { id: string }[] }>("GET", "approvals")).approvals;
const setCaller = (subject: string, status: string) =>
  api("PUT", "callers/status", { issuer: "toolward:key", subject, status });
const settle = () => page.clock.runFor(1000);

/** Gives the place that the pointer is now at. */
async function aimAt(target: Locator): Promise<{ x: number; y: number }> {
  await target.hover();
  const box = await target.boundingBox();
  assert.ok(box);
  return { x: box.x + box.width / 2, y: box.y + box.height / 2 };
}

async function click(clickCount: number): Promise<void> {
  await page.mouse.down({ clickCount });
  await page.mouse.up({ clickCount });
}

/** Clicks on the button that has come to `place`, as a double click ends and as a slow one does. */
async function assertDeaf(place: { x: number; y: number }): Promise<void> {
  const tag = await page.evaluate(`document.elementFromPoint(${place.x}, ${place.y}).tagName`);
  assert.equal(tag, "BUTTON");
  const before = actions.length;
  await click(2);
  await click(1);
  assert.equal(await dialog.count(), 0);
  assert.equal(actions.length, before);
}

/** Opens a page at the start of its wait for a refresh, and has it refresh after `change`. */
async function refreshAfter(
  name: string,
  target: Locator,
  change: () => Promise<unknown>,
): Promise<{ x: number; y: number }> {
  await open("Policy");
  await open(name);
  const place = await aimAt(target);
  await change();
  await page.clock.runFor(5000);
  return place;
}

await run({
  "a double click on Deny denies one call": async () => {
    // Time passes only when a step says so.
    await page.clock.pauseAt(Date.now() + 60_000);
    for (const amount of [901, 902, 903, 904, 905]) await call("shop_refund", { amount });
    await open("Approvals");
    const place = await aimAt(denies.first());
    await click(1);
    await denies.nth(4).waitFor({ state: "detached" });
    await assertDeaf(place);
    await settle();
    await click(2);
    assert.equal((await waiting()).length, 4);
  },

  "a button that has stayed still for a moment works": async () => {
    await click(1);
    await denies.nth(3).waitFor({ state: "detached" });
    assert.equal((await waiting()).length, 3);
  },

  "Deny and Approve ignore a click when a refresh has just moved them": async () => {
    await settle();
    for (const name of ["Deny", "Approve…"]) {
      const all = await waiting();
      const decide = () => api("POST", `approvals/${all[0]?.id}/deny`);
      const place = await refreshAfter("Approvals", button(main, name).first(), decide);
      await denies.nth(all.length - 1).waitFor({ state: "detached" });
      await assertDeaf(place);
      await settle();
    }
  },

  "a double click on Unblock unblocks one caller": async () => {
    for (const subject of ["carl", "dana", "erin"]) await setCaller(subject, "blocked");
    await open("Blocked callers");
    const place = await aimAt(button(row("carl"), "Unblock"));
    await click(1);
    await row("carl").waitFor({ state: "detached" });
    await assertDeaf(place);
  },

  "Unblock ignores a click when a refresh has just put a new row there": async () => {
    await settle();
    const block = () => setCaller("bert", "blocked");
    const place = await refreshAfter("Blocked callers", button(row("dana"), "Unblock"), block);
    await row("bert").waitFor();
    await assertDeaf(place);
  },

  "the keyboard, whose focus stays with its row, doesn't have to wait": async () => {
    await button(row("bert"), "Unblock").press("Enter");
    await see("bert of toolward:key is unblocked.");
  },

  "a switch ignores a click when somebody else has just moved it": async () => {
    const toggle = (checked: boolean) => main.getByRole("switch", { name: "shop/export", checked });
    const disable = () => api("PUT", "tools/shop%2Fexport/status", { status: "disabled" });
    await refreshAfter("Tools", toggle(true), disable);
    await toggle(false).waitFor();
    await assertDeaf(await aimAt(toggle(false)));
  },

  "a double click on a switch moves it once": async () => {
    await settle();
    await click(1);
    await see("shop/export is enabled again.");
    await assertDeaf(await aimAt(main.getByRole("switch", { name: "shop/export" })));
  },
});
