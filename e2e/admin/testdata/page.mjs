// Rows, the token and the links of the status page, for TestStatusPageInChromium.
import assert from "node:assert/strict";
import { args, browse, origin, see } from "./browser.mjs";

const [markup, token] = args;

await browse(async (page, job) => {
  await page.goto(origin);
  await see(page, "healthy");
  await see(page, "3 of 3");
  await see(job("transfers"), "of 51");
  await see(job("transfers"), "Enter the admin token above.");
  const enter = async (text) => {
    await page.getByLabel("Rows need the admin token").fill(text);
    await page.getByText("Show rows").click();
  };
  await enter("wröng €");
  await see(job("transfers"), "The admin token is wrong.");
  await enter(token);
  await see(job("transfers"), "9007199254740993");
  await page.reload();
  await see(job("transfers"), "9007199254740993");
  assert.equal(await page.locator("#token").isVisible(), false);
  await see(job("notes"), markup);
  assert.equal(await page.locator("main img, td *").count(), 0);

  await job("narrow").getByRole("button", { name: "narrow" }).click();
  await job("narrow").getByText("1 in quarantine").click();
  await job("narrow").locator(".quarantine td", { hasText: "9007199254740993" }).waitFor();
  await job("transfers").locator(".query").waitFor();
  assert.equal(await job("narrow").locator(".query").isVisible(), false);

  const [editor] = await Promise.all([page.waitForEvent("popup"), job("transfers").locator(".query").click()]);
  await editor.getByRole("button", { name: "Run" }).click();
  await editor.getByText(`"value": "9007199254740993"`).waitFor();
  await editor.close();

  const hash = job("transfers").locator("td", { hasText: /^0x[0-9a-f]{64}$/ }).first();
  assert.ok(await hash.evaluate((cell) => cell.scrollWidth <= cell.clientWidth), "a hash is cut short");

  await page.setViewportSize({ width: 360, height: 740 });
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);

  const status = await (await fetch(`${origin}/v1/status`)).json();
  status.healthy = false;
  Object.assign(status.streams[0], { state: "failed", healthy: false, last_error: { message: markup, summary: "The node is down", time: status.started_at } });
  await page.route("**/v1/status", (route) => route.fulfill({ json: status }));
  await see(page, "needs attention: transfers");
  await see(job("transfers").locator(".error"), markup);

  await page.route("**/v1/status", (route) => route.abort());
  await see(page, "no answer from the daemon");
  await page.unrouteAll();
  await see(page, "healthy");
});
