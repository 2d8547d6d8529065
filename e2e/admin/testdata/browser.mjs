// What the scripts share: a Chromium that can reach nothing but this machine, and that fails on any error of the page.
import assert from "node:assert/strict";

const [playwright, executablePath] = process.argv.slice(2);
export const [origin, ...args] = process.argv.slice(4);

export const see = (within, text) => within.getByText(text, { exact: true }).waitFor();

// nextStatus waits until the page has shown one more status, which it has done when it asks for the one after.
export async function nextStatus(page) {
  await page.waitForRequest("**/v1/status");
  await page.waitForRequest("**/v1/status");
}

export async function browse(script) {
  const { chromium } = await import(playwright);
  const browser = await chromium.launch({ executablePath, args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"] });
  try {
    const context = await browser.newContext({ viewport: { width: 1120, height: 800 } });
    context.setDefaultTimeout(60_000);
    const problems = [];
    await context.route((url) => url.hostname !== "127.0.0.1", (route) => {
      problems.push(`a request for ${route.request().url()}`);
      return route.abort();
    });
    const page = await context.newPage();
    page.on("pageerror", (error) => problems.push(error.message));
    // The scripts provoke refusals for want of a token, and failed requests.
    const provoked = /401|ERR_FAILED/;
    page.on("console", (message) => message.type() === "error" && !provoked.test(message.text()) && problems.push(message.text()));
    try {
      await script(page, (name) => page.locator(`[data-stream="${name}"]`));
    } finally {
      assert.deepEqual(problems, []);
    }
  } finally {
    await browser.close();
  }
}
