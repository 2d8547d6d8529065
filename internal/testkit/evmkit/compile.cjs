// Compiles the Solidity files that are its arguments, and prints their artifacts by name. It runs in tools/.
const fs = require('node:fs');
const solc = require(require.resolve('solc', {paths: ['.']}));

const read = path => fs.readFileSync(path, 'utf8');
const files = process.argv.slice(2);
const input = {
  language: 'Solidity',
  sources: Object.fromEntries(files.map(path => [path, {content: read(path)}])),
  settings: {outputSelection: Object.fromEntries(files.map(path => [path, {'*': ['abi', 'evm.bytecode.object']}]))},
};
const output = JSON.parse(solc.compile(JSON.stringify(input), {import: path => ({contents: read('node_modules/' + path)})}));
const errors = (output.errors ?? []).filter(e => e.severity === 'error');
if (errors.length > 0) {
  throw new Error(errors.map(e => e.formattedMessage).join('\n'));
}
console.log(JSON.stringify(Object.assign({}, ...Object.values(output.contracts))));
