// A toy chain in memory. It stands in for the client library of a real one.
const { createHash } = require("node:crypto");

const ACCOUNTS = 50;
const TRANSFER = 1;
const MEMO = 2;
const height = Number(process.env.LEDGER_HEIGHT ?? 2000);

const hashOf = (text) => createHash("sha256").update(text).digest("hex");
const address = (account) => `acct${account}`;

// A log is a tag byte and, for a transfer, two account bytes and an amount of 64 bits.
function logsAt(h) {
  return Array.from({ length: h % 4 }, (_, i) => {
    if (i === 1) return Buffer.from([MEMO, ...Buffer.from("gm")]);
    const log = Buffer.from([TRANSFER, (h + i) % ACCOUNTS, (h * 7 + 3) % ACCOUNTS, ...Array(8).fill(0)]);
    log.writeBigUInt64BE(2n ** 63n + BigInt(h), 3);
    return log;
  });
}

const blocks = [];
const balances = new Map();
for (let h = 0; h <= height; h++) {
  const block = { hash: hashOf(`block ${h}`), parent: blocks[h - 1]?.hash, time: 1700000000000 + h * 1000, logs: logsAt(h), changes: new Map() };
  for (const log of block.logs.filter((log) => log[0] === TRANSFER)) {
    for (const [account, sign] of [[address(log[1]), -1n], [address(log[2]), 1n]]) {
      const amount = (balances.get(account)?.amount ?? 0n) + sign * log.readBigUInt64BE(3);
      balances.set(account, { amount, height: h });
      block.changes.set(account, amount);
    }
  }
  blocks.push(block);
}

module.exports = { TRANSFER, height, blocks, balances, address };
