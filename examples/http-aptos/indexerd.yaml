# Aptos's deposits through `type: http`: the node cuts a large block short, and the rest comes in pages.
sources:
  aptos:
    type: http
    url: ${NODE_URL:-http://127.0.0.1:8080}
    start: ${START:-0}
    final: 0
    identity: {get: /v1, path: chain_id}
    head: {get: /v1, path: block_height}
    block:
      get: /v1/blocks/by_height/{height}?with_transactions=true
      lists:
        transactions:
          first: first_version
          last: last_version
          more: {get: "/v1/transactions?start={offset}&limit={remaining}"}
      height: block_height
      time: block_timestamp
      time_unit: microseconds

streams:
  deposits:
    source: aptos
    events:
      records: transactions[*].events[*]
      with:
        hash: transactions[*].hash
        version: transactions[*].version
      match: {data.type: "0x1::fungible_asset::Deposit"}
      tx: hash
    columns:
      version: {path: version, type: bigint}
      store: {path: data.data.store, index: true}
      amount: {path: data.data.amount, type: numeric}
