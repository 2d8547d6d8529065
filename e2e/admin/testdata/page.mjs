// Looks at the status page of the deployment in page_test.go.
import assert from "node:assert/strict";

const [playwright, executablePath, origin, markup, token] = process.argv.slice(2);
const { chromium } = await import(playwright);
const browser = await chromium.launch({ executablePath });
try {
  const page = await browser.newPage();
  page.setDefaultTimeout(60_000);
  const problems = [];
  page.on("pageerror", (error) => problems.push(error.message));
  page.on("console", (message) => message.type() === "error" && !message.text().includes("401") && problems.push(message.text()));
  page.on("request", (request) => request.url().startsWith(origin) || problems.push(request.url()));
  const card = (name) => page.locator(`[data-stream=${name}]`);
  const see = (within, text) => within.getByText(text, { exact: true }).waitFor();

  await page.goto(origin);
  await see(page, "healthy");
  await see(page, "3 of 3");
  await see(card("transfers"), "of 51");
  await see(card("transfers"), "Enter the admin token above.");
  const enter = async (text) => {
    await page.getByLabel("Rows need the admin token").fill(text);
    await page.getByText("Show rows").click();
  };
  await enter("wröng €");
  await see(card("transfers"), "The admin token is wrong.");
  await enter(token);
  await see(card("transfers"), "9007199254740993");
  await page.reload();
  await see(card("transfers"), "9007199254740993");
  assert.equal(await page.locator("#token").isVisible(), false);
  await see(card("notes"), markup);
  assert.equal(await page.locator("main img, td *").count(), 0);

  await card("narrow").getByText("1 in quarantine").click();
  await card("narrow").locator(".quarantine td", { hasText: "9007199254740993" }).waitFor();
  await card("transfers").locator(".query").waitFor();
  assert.equal(await card("narrow").locator(".query").isVisible(), false);

  const [editor] = await Promise.all([page.waitForEvent("popup"), card("transfers").locator(".query").click()]);
  await editor.getByRole("button", { name: "Run" }).click();
  await editor.getByText(`"value": "9007199254740993"`).waitFor();
  await editor.close();

  await page.setViewportSize({ width: 360, height: 740 });
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
  assert.deepEqual(problems, []);

  const status = await (await fetch(`${origin}/v1/status`)).json();
  status.healthy = false;
  Object.assign(status.streams[0], { state: "failed", healthy: false, last_error: { message: markup, phase: "fetch", time: status.started_at } });
  await page.route("**/v1/status", (route) => route.fulfill({ json: status }));
  await see(page, "needs attention");
  await see(card("transfers").locator(".error"), markup);

  await page.route("**/v1/status", (route) => route.abort());
  await see(page, "no answer from the daemon");
  await page.unrouteAll();
  await see(page, "healthy");
} finally {
  await browser.close();
}
