// What the console says of a gateway that has restarted, or that hangs.

import assert from "node:assert/strict";
import { call, have, main, open, page, refreshUntil, row, run, see, signIn } from "./admin.ts";

const tile = async (name: string) => {
  const found = main.locator(".tiles > div").filter({ has: page.getByText(name, { exact: true }) });
  return (await found.innerText()).replace(/\s+/g, " ");
};

async function restart(how: string): Promise<void> {
  await have(how);
  await signIn("admin");
}

await run({
  "the last hour and its denials outlast kill -9, however much was logged since": async () => {
    for (const name of ["delete", "search", "search", "broken"]) await call(`shop_${name}`);
    await restart("kill and restart");
    assert.equal(await tile("Requests"), "Requests 4 in the last hour");
    assert.equal(await tile("Refused"), "Refused 1 25.0% in the last hour");
    assert.equal(await tile("Failed"), "Failed 1 25.0% in the last hour");
    await main.getByRole("img", { name: "Requests a minute" }).waitFor();
    await row(/shop\/delete.*alice.*Why\?/).waitFor();
  },

  "a restart counts no request twice, and none from before the hour": async () => {
    await call("shop_search");
    await restart("stop and restart");
    await call("shop_search");
    await refreshUntil(main.locator(".tiles b").first().getByText("6"));
    assert.equal(await row(/shop\/delete.*Why\?/).count(), 1);
  },

  "a figure that is for all time says so": async () => {
    assert.match(await tile("Latency"), /all-time mean/);
    await see("Busiest tools, all time");
  },

  "a request for confirmation is shown as one, and is no refusal": async () => {
    await restart("log a request for confirmation");
    assert.equal(await tile("Requests"), "Requests 7 in the last hour");
    assert.match(await tile("Refused"), /^Refused 1 /);
    await main.getByRole("listitem").getByText("Asked to confirm").waitFor();
    await open("Audit trail");
    await row("Asked to confirm").waitFor();
  },

  "every page says that the gateway hangs, until it answers again": async () => {
    const warning = page.getByRole("alert").getByText("The gateway is not answering.");
    await open("Accounts");
    await see("No upstream takes accounts");
    await have("hang");
    await refreshUntil(warning);
    for (const name of await page.getByRole("navigation").getByRole("link").allInnerTexts()) {
      await open(name);
      assert.ok(await warning.isVisible(), name);
    }
    await have("go on");
    await refreshUntil(warning, "detached");
    await see("no-huge-refunds");
  },

  "with the log on stdout only, the time before the start is said to be unknown": async () => {
    await restart("restart with the log on stdout");
    await see(/^No requests since \d\d:\d\d$/);
    await see(/^Nothing denied since \d\d:\d\d$/);
    await see("are not known here");
    assert.doesNotMatch(await main.innerText(), /last hour/);
  },
});
