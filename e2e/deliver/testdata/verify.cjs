// Verifies the requests on stdin with the Standard Webhooks library, and that each fails once its body is changed.
const assert = require('node:assert');
const tool = require('node:module').createRequire(require('node:path').resolve('tools/package.json'));
const { Webhook } = tool('standardwebhooks');

const [secret, format] = process.argv.slice(2);
const webhook = new Webhook(secret, { format });
const requests = JSON.parse(require('node:fs').readFileSync(0, 'utf8'));
for (const { Headers, Body } of requests) {
  webhook.verify(Body, Headers);
  assert.throws(() => webhook.verify(Body + ' ', Headers));
}
console.log(requests.length);
