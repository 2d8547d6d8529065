# Stellar's payments from Horizon through `type: http`: a ledger's operations come in pages, by a cursor.
# Set START to a ledger that Horizon still has.
sources:
  stellar:
    type: http
    url: ${NODE_URL:-http://127.0.0.1:8000}
    start: ${START:-2}
    final: 0
    identity: {get: /, path: network_passphrase}
    head: {get: /, path: history_latest_ledger}
    block:
      requests:
        ledger: {get: "/ledgers/{height}"}
        operations: {get: "/ledgers/{height}/operations?limit=200", path: _embedded.records}
      lists:
        operations:
          count: ledger.operation_count
          more:
            get: /ledgers/{height}/operations?limit=200&cursor={last.paging_token}
            path: _embedded.records
      height: ledger.sequence
      hash: ledger.hash
      parent: ledger.prev_hash
      time: ledger.closed_at

streams:
  payments:
    source: stellar
    events: {records: "operations[*]", match: {data.type: payment}, tx: data.transaction_hash}
    columns:
      sender: {path: data.from, index: true}
      recipient: {path: data.to, index: true}
      asset: data.asset_code # NULL for lumens
      issuer: data.asset_issuer
      amount: {path: data.amount, type: numeric}
