// A projection that has rejected two events, and two sinks of which one fails, for TestStatusPageShowsProjectionsAndSinks.
import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { args, browse, origin, see } from "./browser.mjs";

const [obstacle] = args;

await browse(async (page, job) => {
  await page.goto(origin);
  await see(page, "needs attention: blocked.transfers");
  await job("blocked.transfers").locator(".error b", { hasText: /^The destination / }).waitFor();
  await page.locator("main article:first-child", { hasText: "blocked.transfers" }).waitFor();
  await see(job("lake.transfers"), "sink");
  await job("lake.transfers").getByText("Caught up").waitFor();

  const ledger = job("ledger");
  await see(ledger, "projection");
  await see(ledger, "Caught up · 2 rejected");
  assert.equal(await page.locator("#quarantined").textContent(), "0");
  await ledger.getByText("2 rejected by the rules").click();
  await ledger.locator("td", { hasText: "over the limit" }).first().waitFor();

  const [editor] = await Promise.all([page.waitForEvent("popup"), ledger.getByRole("link", { name: "accepted" }).click()]);
  await editor.getByRole("button", { name: "Run" }).click();
  await editor.getByText(`"amount": "`).waitFor();
  await editor.close();
  await see(ledger, "unused");
  assert.equal(await ledger.getByRole("link").count(), 1);

  await page.setViewportSize({ width: 360, height: 740 });
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);

  rmSync(obstacle);
  await see(page, "healthy");
});
