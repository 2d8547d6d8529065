// Checks that introspection gives a valid schema, equal to the one on stdin, and prints it.
const assert = require('node:assert');
const tool = require('node:module').createRequire(require('node:path').resolve('tools/package.json'));
const gql = tool('graphql');

const print = (schema) => gql.printSchema(gql.lexicographicSortSchema(schema));

(async () => {
  const query = gql.getIntrospectionQuery({
    specifiedByUrl: true, directiveIsRepeatable: true, schemaDescription: true, inputValueDeprecation: true, oneOf: true,
  });
  const response = await fetch(process.argv[2], {
    method: 'POST', headers: { 'content-type': 'application/json' }, body: JSON.stringify({ query }),
  });
  const { data, errors } = await response.json();
  assert.equal(errors, undefined);
  const schema = gql.buildClientSchema(data);
  gql.assertValidSchema(schema);
  assert.equal(print(schema), print(gql.buildSchema(require('node:fs').readFileSync(0, 'utf8'))));
  console.log(print(schema));
})();
