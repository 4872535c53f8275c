// Reading the console: on a phone, after Back, and with emoji and other scripts in the text.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import type { Locator } from "playwright-core";
import {
  button,
  call,
  dialog,
  main,
  open,
  PHONE,
  page,
  refreshUntil,
  row,
  run,
  see,
} from "./admin.ts";

const texts = JSON.parse(readFileSync(new URL("invisible.json", import.meta.url), "utf8")) as {
  plain: string[];
  hiding: string[];
};

async function assertInSight(target: Locator, height = Number.POSITIVE_INFINITY): Promise<void> {
  // There is no box if a refresh has just replaced the target.
  const box = (await target.boundingBox()) ?? (await target.boundingBox());
  const size = page.viewportSize();
  assert.ok(box && size && box.x >= 0 && box.x + box.width <= size.width, `${target}`);
  assert.ok(box.y >= 0 && box.y + box.height <= height, `${target}`);
}

await run({
  "Back keeps the filter of Tools, and so does the link back": async () => {
    await open("Tools");
    await main.getByRole("searchbox").fill("refund");
    for (const goBack of [() => page.goBack(), () => main.getByText("← Tools").click()]) {
      await row("shop/refund").getByRole("link").click();
      await see("Try it");
      await goBack();
      await row("shop/refund").waitFor();
      assert.equal(await main.getByRole("searchbox").inputValue(), "refund");
      assert.equal(await row("shop/").count(), 1);
    }
  },

  "emoji and words with joiners are not marked, and characters that hide data are": async () => {
    await call("shop_refund", { amount: 900, ...texts });
    await open("Approvals");
    const lines = (await main.locator("pre").innerText()).split("\n");
    const shown = lines.filter((line) => line.startsWith('    "'));
    assert.equal(shown.length, texts.plain.length + texts.hiding.length);
    for (const text of texts.plain)
      assert.ok(
        shown.some((line) => line.includes(`"${text}"`)),
        text,
      );
    assert.equal(shown.filter((line) => line.includes("U+")).length, texts.hiding.length);
    await button(main, "Deny").click();
    await see("Nothing is waiting for you");
  },

  "a long approval opens at its caller and tool, with its buttons in sight": async () => {
    await call("shop_refund", { amount: 900, orders: Array.from({ length: 200 }, (_, n) => n) });
    await refreshUntil(button(main, "Approve…"));
    for (const size of [{ width: 1280, height: 720 }, PHONE]) {
      await page.setViewportSize(size);
      await button(main, "Approve…").click();
      for (const text of ["Approve this call?", "alice", "shop/refund", "Cancel", "Approve"]) {
        await assertInSight(dialog.getByText(text, { exact: true }), size.height);
      }
      await button(dialog, "Cancel").click();
    }
  },

  "the switch and Why? are in sight at any width": async () => {
    await call("x".repeat(200));
    for (const [name, target] of [
      ["Tools", main.getByRole("switch")],
      ["Audit trail", main.getByRole("link", { name: "Why?" })],
      ["Overview", main.getByRole("link", { name: "Why?" })],
    ] as const) {
      await open(name);
      for (const width of [1280, 1024, 768, 320]) {
        await page.setViewportSize({ ...PHONE, width });
        await assertInSight(target.first());
      }
    }
  },

  "a refresh leaves a table scrolled as it was": async () => {
    // Found and used in one go, since a refresh replaces the table.
    const scroller = `document.querySelector(".scrolls")`;
    // As with large type, where even this table is too wide.
    await page.setViewportSize({ ...PHONE, width: 240 });
    await page.evaluate(`${scroller}.scrollTo(30, 0)`);
    await call("shop_search");
    await refreshUntil(row("shop/search"));
    assert.equal(await page.evaluate(`${scroller}.scrollLeft`), 30);
  },
});
