// Subscribes with graphql-ws, and prints the data of the first two answers.
const tool = require('node:module').createRequire(require('node:path').resolve('tools/package.json'));

(async () => {
  const [url, query] = process.argv.slice(2);
  const client = tool('graphql-ws').createClient({ url: url.replace('http', 'ws'), webSocketImpl: tool('ws'), retryAttempts: 0 });
  const answers = client.iterate({ query });
  for (let i = 0; i < 2; i++) console.log(JSON.stringify((await answers.next()).value.data));
  await answers.return();
  await client.dispose();
})();
