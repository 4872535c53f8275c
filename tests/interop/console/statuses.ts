// Pins, tools and roles: nothing is shown as fine that isn't.

import assert from "node:assert/strict";
import {
  button,
  dialog,
  have,
  main,
  open,
  page,
  refreshUntil,
  row,
  run,
  see,
  signIn,
} from "./admin.ts";

const REASON = "refunds twice <img src=x onerror=alert(1)>";

const status = (id: string) => row(id).locator(".badge").innerText();
const assertDiffers = async () => assert.doesNotMatch(await main.innerText(), /No differences/);

async function pinsAfter(what: string): Promise<void> {
  await have(what);
  await signIn("admin");
  await open("Pins");
}

await run({
  "a tool that no rule allows is not active": async () => {
    await open("Tools");
    assert.equal(await status("shop/search"), "Active");
    assert.equal(await status("shop/export"), "Not allowed");
    assert.equal(await status("shop/delete"), "Not allowed");
    await row("shop/export").getByRole("link").click();
    await see("The policy allows this tool for nobody");
  },

  "a tool is disabled with a reason, which the list and the tool's page show": async () => {
    await open("Tools");
    await main.getByRole("switch", { name: "shop/refund" }).click();
    await dialog.getByLabel("Reason").fill(REASON);
    await page.keyboard.press("Enter");
    await row("shop/refund").getByText(REASON).waitFor();
    assert.equal(await status("shop/refund"), "Disabled");
    await row("shop/refund").getByRole("link").click();
    await main.locator(".notice", { hasText: /Disabled by admin at .*: refunds twice/ }).waitFor();
  },

  "somebody who is neither admin nor approver is told so, and an approver isn't": async () => {
    for (const [subject, role, notices] of [
      ["alice", "No access", 1],
      ["fiona", "Approver", 0],
    ] as const) {
      await button(page.locator("aside"), "Sign out").click();
      await signIn(subject);
      await page.locator("aside footer").getByText(role).waitFor();
      assert.equal(await main.getByText("neither an admin nor an approver").count(), notices);
    }
  },

  "Pins finds no differences when there are none": async () => {
    await pinsAfter("pin");
    await see("No differences");
  },

  "Pins shows a pinned tool that is gone, with a command that drops its pin": async () => {
    await pinsAfter("drop a tool");
    const card = main.locator("section", { hasText: "Missing tool" });
    assert.equal(await card.getByRole("heading").innerText(), "shop/broken");
    await assertDiffers();
    await have(`run ${await card.getByText("toolward pin --accept").innerText()}`);
    await refreshUntil(main.getByText("No differences"));
  },

  "Pins shows the tool that Overview says is withheld, though it is as pinned": async () => {
    await have("block a description");
    await open("Overview");
    await see("1 tool withheld from clients.");
    await main.getByRole("link", { name: "See why" }).click();
    await row(/shop\/mail.*a redact entry blocks it/).waitFor();
    await assertDiffers();
  },

  "Pins says that an upstream that is down could not be compared": async () => {
    await pinsAfter("take the upstream down");
    await see("shop could not be compared with its pins");
    await assertDiffers();
    assert.equal(await main.getByText("Missing tool").count(), 0);
  },
});
