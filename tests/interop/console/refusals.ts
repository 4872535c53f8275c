// What the console puts a refusal down to.

import assert from "node:assert/strict";
import { api, call, main, open, page, row, run } from "./admin.ts";

const ALLOWING_RULE = "shop-is-open";

/** Opens "Why?" for the latest call, from its row in the Audit page. */
async function expectRefusedBy(rule: string, reason: RegExp): Promise<void> {
  await open("Overview");
  await open("Audit");
  await row(rule).first().getByRole("link", { name: "Why?" }).click();
  await expectReason(reason);
}

async function expectReason(reason: RegExp): Promise<void> {
  await page.locator(".reason").waitFor();
  const said = await page.locator(".reason").innerText();
  assert.match(said, reason);
  assert.ok(!said.includes(ALLOWING_RULE), said);
  assert.equal(await main.getByText("Would allow it").count(), 0);
}

await run({
  "a refusal by a schema is put down to the schema": async () => {
    await call("shop_typed", { n: "one" });
    await expectRefusedBy("toolward:schema", /schema/);
  },

  "a refusal by a redact entry is put down to that entry": async () => {
    await call("shop_search", { text: "EMP-1" });
    await expectRefusedBy("no-ids", /redact entry no-ids/);
  },

  "a refusal by an approver is put down to the approver": async () => {
    await call("shop_refund", { amount: 900 });
    const { approvals } = await api<{ approvals: { id: string }[] }>("GET", "approvals");
    await api("POST", `approvals/${approvals[0]?.id}/deny`);
    await call("shop_refund", { amount: 900 });
    await expectRefusedBy("toolward:approver", /An approver denied it/);
  },

  "a refusal by a cap is put down to the cap": async () => {
    for (let order = 0; order <= 100; order++) await call("shop_refund", { amount: 900, order });
    await expectRefusedBy("toolward:bounds", /caps/);
  },

  "the latest denial in Overview has the same reason": async () => {
    await open("Overview");
    await main.getByRole("link", { name: "Why?" }).first().click();
    await expectReason(/caps/);
  },
});
