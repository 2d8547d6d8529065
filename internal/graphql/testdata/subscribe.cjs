// Subscribes to the latest transfer, and prints the memo of the second answer.
const tool = require('node:module').createRequire(require('node:path').resolve('tools/package.json'));

(async () => {
  const client = tool('graphql-ws').createClient({ url: process.argv[2].replace('http', 'ws'), webSocketImpl: tool('ws'), retryAttempts: 0 });
  const answers = client.iterate({ query: 'subscription { transfers(order_by: {_height: desc}, limit: 1) { _height memo } }' });
  await answers.next();
  console.log((await answers.next()).value.data.transfers[0].memo);
  await answers.return();
  await client.dispose();
})();
