// Statuses that are made up from a real one, for TestStatusPageWithManyJobsAndALongBackfill.
import assert from "node:assert/strict";
import { browse, origin, see } from "./browser.mjs";

const real = await (await fetch(`${origin}/v1/status`)).json();
const jobLike = (name, changes) => ({ ...real.streams[0], name, ...changes });
const error = { summary: "The receiver cannot be reached", message: "connection refused", time: real.started_at };
const longName = "uniswap_v3_position_manager_increase_liquidity";
const failing = { state: "retrying", healthy: false, caught_up: false, last_error: error };

// lowestContrast returns the least ratio, as WCAG defines it, of any visible text to what is behind the text.
function lowestContrast() {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d");
  const luminance = (colours) => {
    for (const colour of colours) {
      canvas.fillStyle = colour;
      canvas.fillRect(0, 0, 1, 1);
    }
    const linear = [...canvas.getImageData(0, 0, 1, 1).data].map((byte) => byte / 255).map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4));
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2];
  };
  const backgrounds = (element) => (element ? [...backgrounds(element.parentElement), getComputedStyle(element).backgroundColor] : []);
  const hasText = (element) => element.checkVisibility() && [...element.childNodes].some((node) => node.data?.trim());
  return Math.min(...[...document.body.querySelectorAll("*")].filter(hasText).map((element) => {
    const pair = [luminance(backgrounds(element)), luminance([getComputedStyle(element).color])];
    return (Math.max(...pair) + 0.05) / (Math.min(...pair) + 0.05);
  }));
}

await browse(async (page, job) => {
  const streams = Array.from({ length: 200 }, (_, i) => jobLike(`stream_${i}`));
  streams[10] = jobLike("paused", { state: "paused", caught_up: false, lag: "7" });
  streams[11] = jobLike("backfill", { caught_up: false, lag: "90000", target_height: "90050", warnings: ["a warning"] });
  streams[12] = jobLike(longName);
  streams[150] = jobLike("empty", { healthy: false, problems: [{ cause: "no_rows", message: "the table has no row" }] });
  streams[199] = jobLike("ledger", { kind: "projection", source: "", inputs: ["stream_0"], standing_still: true });
  let status = {
    ...real, healthy: false, streams,
    webhooks: [jobLike("hook", { kind: "webhook", source: "", ...failing })],
    sinks: ["lake", "bus"].map((name) => jobLike(name, { kind: "sink", source: "", ...failing })),
  };
  await page.route("**/v1/status", (route) => route.fulfill({ json: status }));
  await page.goto(origin);

  await see(page, "needs attention: empty, hook, lake and 1 more");
  const visible = () => page.locator("main .name:visible").allTextContents();
  assert.deepEqual((await visible()).slice(0, 7), ["empty", "hook", "lake", "bus", "paused", "ledger", "stream_0"]);
  assert.equal((await visible()).length, 203);
  const reason = await job("bus").getByText("connection refused").boundingBox();
  assert.ok(reason.y + reason.height < 800, "the trouble is not on the first screen");
  assert.ok((await job("stream_0").boundingBox()).height < 48, "a healthy job takes more than a line");
  assert.ok((await job(longName).boundingBox()).height < 70, "a long name takes more than two lines");
  await see(job("paused"), "7 blocks behind");
  for (const colorScheme of ["light", "dark"]) {
    await page.emulateMedia({ colorScheme });
    const contrast = await page.evaluate(lowestContrast);
    assert.ok(contrast >= 4.5, `in ${colorScheme}, some text has a contrast of ${contrast}`);
  }

  await page.getByLabel("Filter the jobs").fill("Sink retry");
  assert.deepEqual(await visible(), ["lake", "bus"]);
  await page.getByLabel("Filter the jobs").fill("");
  await page.setViewportSize({ width: 360, height: 740 });
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);

  // A backfill gains 100 blocks a second, in uneven bursts, and so needs 20 minutes. The test sets the page's clock.
  let height = 0;
  const backfill = () => ({ ...real, synced: false, streams: [jobLike("transfers", {
    caught_up: false, last_processed_height: String(height), target_height: "120000", lag: String(120000 - height),
  })] });
  status = backfill();
  await page.clock.pauseAt(Date.now() + 3600_000);
  await page.reload();
  await see(page, "not caught up");
  const told = [];
  const commits = new Set([1, 2, 8, 9, 10, 17, 21, 22, 30, 31, 32, 38, 45, 46, 47, 54, 60]);
  for (let second = 1; second <= 60; second++) {
    if (commits.has(second)) height = 100 * second + (second % 2 ? 40 : -40);
    // The version marks each answer, so that the test can tell when the page has shown the answer.
    status = { ...backfill(), version: `second-${second}` };
    await page.clock.runFor(1000);
    await page.locator("#about", { hasText: `${status.version} ` }).waitFor();
    const minutes = (await job("transfers").locator(".outlook").textContent()).match(/about (\d+) min left/)?.[1];
    if (minutes) told.push(Number(minutes));
  }
  assert.ok(told.length > 30 && told.every((minutes) => minutes >= 15 && minutes <= 25), `the time left was told as ${told}`);
});
