// An indexerd plugin with an event stream, which it decodes itself, and a state stream.
const path = require("node:path");
const grpc = require("@grpc/grpc-js");
const loader = require("@grpc/proto-loader");
const ledger = require("./ledger.js");

const DECODER = "1"; // raise it when decodeLog changes, and tables are rebuilt from stored records
const PAGE = 20;

const fail = (code, message) => Object.assign(new Error(message), { code });

const transfers = {
  open: { shape: JSON.stringify({ from: "id", to: "id", amount: "numeric" }), decodeKey: DECODER, linked: true },
  records: (block, height) => block.logs.map((data, index) => ({ height, index, timeMs: block.time, data })),
};

const balances = {
  open: { shape: JSON.stringify({ amount: "numeric" }), keyColumn: "account", changes: true, snapshots: true, linked: true },
  records: (block, height) => [...block.changes].map(([account, amount]) => balanceRecord(account, amount, height)),
};

// A feed without a decode key gives its records as JSON. Big numbers go as strings.
function balanceRecord(key, amount, height) {
  if (amount === 0n) return { key, height, deleted: true };
  return { key, height, data: Buffer.from(JSON.stringify({ data: { amount: String(amount) } })) };
}

function decodeLog({ height, index, data: log }) {
  if (log[0] !== ledger.TRANSFER) return { skip: true };
  if (log.length !== 11) return { error: `a transfer has 11 bytes, not ${log.length}` };
  const data = { from: ledger.address(log[1]), to: ledger.address(log[2]), amount: String(log.readBigUInt64BE(3)) };
  return { json: JSON.stringify({ tx: `${height}-${index}`, data }) };
}

function feedOf({ state, json }) {
  const [name, feed] = state ? ["balance", balances] : ["transfer", transfers];
  if (JSON.parse(json).name !== name) throw fail(grpc.status.INVALID_ARGUMENT, `name must be ${name}`);
  return feed;
}

const methods = {
  identity: () => ({ identity: ledger.blocks[0].hash }),
  head: () => ({ latest: ledger.height, final: ledger.height }),
  hash: ({ height }) => ({ hash: ledger.blocks[height]?.hash }),
  open: ({ selector }) => feedOf(selector).open,
  decode: ({ records }) => ({ results: records.map(decodeLog), decodeKey: DECODER }),

  fetch({ selector, from, to }) {
    const blocks = ledger.blocks.slice(from, Math.min(to + 1, from + 500));
    if (blocks.length === 0) throw fail(grpc.status.UNAVAILABLE, `the node has no block ${from} yet`);
    const feed = feedOf(selector);
    return {
      through: from + blocks.length - 1,
      records: blocks.flatMap((block, i) => feed.records(block, from + i)),
      hash: blocks.at(-1).hash,
      parentHash: blocks[0].parent,
    };
  },

  snapshot({ cursor }) {
    const accounts = [...ledger.balances.keys()].filter((account) => account > cursor).sort().slice(0, PAGE);
    const records = accounts.map((account) => balanceRecord(account, ledger.balances.get(account).amount, ledger.balances.get(account).height));
    return {
      height: ledger.height,
      hash: ledger.blocks[ledger.height].hash,
      records: records.filter((record) => !record.deleted),
      nextCursor: accounts.length === PAGE ? accounts.at(-1) : "",
    };
  },
};

// The rest is the same for every plugin.
const handlers = Object.entries(methods).map(([name, method]) => [
  name,
  (call, done) => Promise.resolve(call.request).then(method).then((response) => done(null, response), done),
]);
const proto = loader.loadSync(path.join(__dirname, "plugin.proto"), { longs: Number, defaults: true });
const server = new grpc.Server();
server.addService(proto["plugin.v1.SourceService"], Object.fromEntries(handlers));
server.bindAsync(process.env.INDEXERD_PLUGIN_ADDRESS ?? "127.0.0.1:50051", grpc.ServerCredentials.createInsecure(), (error) => {
  if (error) throw error;
});
