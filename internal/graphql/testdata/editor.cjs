// Uses the editor as a person would, on a phone that can reach only the daemon.
const assert = require('node:assert/strict');
const tool = require('node:module').createRequire(require('node:path').resolve('tools/package.json'));

(async () => {
  const [url, executablePath] = process.argv.slice(2);
  const browser = await tool('playwright-core').chromium.launch({ executablePath });
  try {
    const page = await browser.newPage({ viewport: { width: 360, height: 740 }, isMobile: true });
    page.setDefaultTimeout(60_000);
    const problems = [];
    page.on('pageerror', (error) => problems.push(error.message));
    page.on('console', (message) => message.type() === 'error' && problems.push(message.text()));
    await page.route((u) => u.hostname !== '127.0.0.1', (route) => problems.push(route.request().url()) && route.abort());
    const query = page.getByLabel('Query');
    const run = async (expected) => {
      await page.getByRole('button', { name: 'Run' }).click();
      await page.locator('#answer').getByText(expected).waitFor();
    };

    await page.goto(new URL('/', url).href);
    const offered = await query.inputValue();
    await run('"_index": "9223372036854775807"');
    await page.locator('#schema summary', { hasText: /^transfers:/ }).click();
    await page.getByText('Tokens that "moved".').waitFor();
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
    assert.equal(await query.evaluate((field) => getComputedStyle(field).fontSize), '16px');

    await query.fill('');
    for (const begun of ['{tra', '(ord', ': [{fee: asc}, {amo', ': d', '}], limit: 1) {rec', ' {ow']) {
      await query.pressSequentially(begun);
      await query.press('Tab');
    }
    assert.equal(await query.inputValue(), '{transfers(order_by: [{fee: asc}, {amount: desc}], limit: 1) {recipient {owner');

    // Long numbers keep their digits both ways, and the operation at the cursor runs.
    await query.fill('query a { __typename } query b($n: numeric) { transfers(where: {amount: {_eq: $n}}) { data } }');
    await page.getByLabel('Variables').fill('{"n": 9007199254740993}');
    await run('18446744073709551617');
    await page.reload();
    assert.match(await query.inputValue(), /^query a/);

    await query.fill('subscription { transfers(order_by: {_height: desc}, limit: 1) { memo } }');
    await run('"live"');
    await page.getByRole('button', { name: 'Stop' }).click();
    await page.getByText('Stopped').waitFor();

    const linked = '{ totals { transfers } } # </textarea><script>alert(1)</script>';
    await page.goto(`${url}?${new URLSearchParams({ query: linked })}`);
    assert.equal(await query.inputValue(), linked);
    await run('"transfers": "4"');
    await page.goto(new URL('/', url).href);
    assert.equal(await query.inputValue(), offered);
    assert.deepEqual(problems, []);
  } finally {
    await browser.close();
  }
})();
