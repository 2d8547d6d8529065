// Runs the audit of the GraphQL over HTTP specification, and fails if a MUST does.
const tool = require('node:module').createRequire(require('node:path').resolve('tools/package.json'));

tool('graphql-http').auditServer({ url: process.argv[2] }).then((results) => {
  const failed = results.filter((r) => r.status !== 'ok');
  for (const r of failed) console.log(r.name, '-', r.reason);
  console.log(results.length - failed.length, 'of', results.length, 'passed');
  process.exitCode = results.length === 0 || failed.some((r) => r.status === 'error') ? 1 : 0;
});
