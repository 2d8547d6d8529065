// Answers the questions on standard input with Provable's SDK, which runs snarkVM's own code. It needs no network.
import { readFileSync, writeFileSync } from "node:fs";
import { pathToFileURL } from "node:url";

const [module, answers] = process.argv.slice(2);
const { BHP256, BHP1024, Plaintext, Program } = await import(pathToFileURL(module));
const asked = JSON.parse(readFileSync(0, "utf8"));
const [bhp256, bhp1024] = [new BHP256(), new BHP1024()];

function describeValue(text) {
  let value;
  try {
    value = Plaintext.fromString(text);
  } catch {
    return null;
  }
  return {
    printed: value.toString(),
    hashes: {
      "hash.bhp256": bhp256.hash(value.toBitsLe()).toString(),
      "hash.bhp256.raw": bhp256.hash(value.toBitsRawLe()).toString(),
      "hash.bhp1024": bhp1024.hash(value.toBitsLe()).toString(),
    },
  };
}

function describeProgram(program) {
  return {
    printed: program.toString(),
    functions: program.getFunctions().map((name) => `${name}/${program.getFunctionInputs(name).length}`),
    mappings: program.getMappings().map((m) => `${m.name}: ${m.key_type} to ${m.value_type}`),
  };
}

writeFileSync(answers, JSON.stringify({
  values: asked.values.map(describeValue),
  programs: asked.programs.map((text) => describeProgram(Program.fromString(text))),
  credits: describeProgram(Program.getCreditsProgram()),
}));
process.exit(0);
