# Solana's finalized transactions through `type: http`: the height is the slot, and some slots are skipped.
# Set START to a slot that the node still has.
sources:
  solana:
    type: http
    url: ${NODE_URL:-http://127.0.0.1:8899}
    start: ${START:-0}
    final: 0
    head: {method: getSlot, params: '[{"commitment": "finalized"}]'}
    block:
      method: getBlock
      params: '[{height}, {"commitment": "finalized", "encoding": "json", "maxSupportedTransactionVersion": 1, "rewards": false}]'
      skipped: {code: [-32007, -32009]}
      hash: blockhash
      parent: previousBlockhash
      time: blockTime

streams:
  transactions:
    source: solana
    events: {records: "transactions[*]", tx: "data.transaction.signatures[0]"}
    columns:
      payer: {path: "data.transaction.message.accountKeys[0]", index: true}
      fee: {path: data.meta.fee, type: numeric}
      error: {path: data.meta.err, type: json}
