// A running daemon whose webhook fails and whose config is edited, for TestStatusPageTellsWhatIsWrong. Blocks keep coming.
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { args, browse, nextStatus, origin, see } from "./browser.mjs";

const [receiver, configFile] = args;
const aboveZero = /^(0\.\d*)?[1-9]/;

await browse(async (page, job) => {
  const order = () => page.locator("main .name").allTextContents();
  const selected = () => page.evaluate(() => String(getSelection()));

  await page.goto(origin);
  await see(page, "healthy");
  await see(job("totals"), "rollup");
  await job("totals").locator(".query").waitFor();
  await page.locator("#sources tr", { hasText: "chain" }).locator("td:nth-child(3)", { hasText: aboveZero }).waitFor();
  const [editor] = await Promise.all([page.waitForEvent("popup"), page.getByRole("link", { name: "busiest" }).click()]);
  await editor.getByRole("button", { name: "Run" }).click();
  await editor.getByText(`"recipient": "0x`).waitFor();
  await editor.close();

  await job("hook").getByRole("button").click();
  await job("hook").locator(".rate b", { hasText: aboveZero }).waitFor();

  // A selected hash and the focus outlast new rows, and a new order of the jobs.
  const table = job("transfers").locator(".rows .scroll");
  await table.focus();
  await table.locator("td", { hasText: /^0x[0-9a-f]{64}$/ }).first().waitFor();
  await table.evaluate((element) => getSelection().selectAllChildren(element.querySelector("tbody td:last-child")));
  const hash = await selected();
  assert.match(hash, /^0x[0-9a-f]{64}$/);
  await fetch(`${receiver}/down`);
  await see(page, "needs attention: hook");
  await nextStatus(page);
  assert.deepEqual(await order(), ["hook", "transfers", "totals"]);
  assert.equal(await selected(), hash);
  assert.ok(await table.evaluate((element) => element === document.activeElement), "the focus is gone");
  await page.evaluate(() => getSelection().empty());
  await table.getByText(hash).waitFor({ state: "detached" });

  await job("hook").locator(".error b", { hasText: /^The receiver .* next try in \d s$/ }).waitFor();
  await job("hook").locator(".error span", { hasText: "503" }).waitFor();
  await job("hook").getByRole("button").focus();
  await fetch(`${receiver}/up`);
  await job("hook").getByText(/^Recovered \d+ s ago from: The receiver/).waitFor();
  await see(page, "healthy");
  assert.equal(await job("hook").locator(".error").isVisible(), false);
  assert.deepEqual(await order(), ["transfers", "totals", "hook"]);
  assert.equal(await page.evaluate(() => document.activeElement.textContent), "hook");

  // One edit does not parse, and only PostgreSQL can refuse the other.
  const config = readFileSync(configFile, "utf8");
  for (const [from, to, mistake] of [["source: chain", "sorce: chain", "sorce"], ["SELECT recipient", "SELECT nobody", "nobody"]]) {
    writeFileSync(configFile, config.replace(from, to));
    await page.locator("#refused", { hasText: mistake }).waitFor();
    await see(page, "needs attention: the config");
  }
  writeFileSync(configFile, config);
  await page.locator("#refused").waitFor({ state: "hidden" });
});
