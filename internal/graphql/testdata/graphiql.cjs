// Uses GraphiQL as a person would: opens the docs, runs the query that it offers, another, and then a subscription.
const tool = require('node:module').createRequire(require('node:path').resolve('tools/package.json'));

(async () => {
  const [url, executablePath] = process.argv.slice(2);
  const browser = await tool('playwright-core').chromium.launch({ executablePath });
  try {
    const page = await browser.newPage();
    page.setDefaultTimeout(60_000);
    // The page's scripts come from the installed packages, and must pass its integrity checks.
    await page.route((u) => u.hostname !== '127.0.0.1', (route) => {
      const file = route.request().url().match(/\/npm\/([^@]+)@[^/]+\/(.+)/);
      if (!file) return route.abort();
      return route.fulfill({ path: `tools/node_modules/${file[1]}/${file[2]}`, headers: { 'access-control-allow-origin': '*' } });
    });
    await page.goto(new URL('/', url).href);
    await page.getByLabel('Show Documentation Explorer').click();
    await page.getByText('query_root').first().waitFor();

    await page.locator('.graphiql-execute-button').click();
    await page.locator('.result-window').getByText('9223372036854775807').waitFor();

    const run = async (query, expected) => {
      await page.locator('.graphiql-query-editor .CodeMirror').evaluate((editor, text) => editor.CodeMirror.setValue(text), query);
      // The editor parses and saves its text after a pause, and only then knows a subscription for one.
      await page.waitForFunction((text) => localStorage.getItem('graphiql:query') === text, query);
      await page.locator('.graphiql-execute-button').click();
      await page.locator('.result-window').getByText(expected).waitFor();
    };
    await run('{ transfers(limit: 1) { amount } }', '9007199254740993');
    await run('subscription { transfers(order_by: {_height: desc}, limit: 1) { memo } }', '"live"');
  } finally {
    await browser.close();
  }
})();
