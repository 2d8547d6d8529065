# A CometBFT chain's events through `type: http`: two requests for a block, paired lists, a computed transaction hash.
sources:
  cosmos:
    type: http
    url: ${NODE_URL:-http://127.0.0.1:26657}
    start: ${START:-1}
    final: 0
    identity: {get: /status, path: result.node_info.network}
    head: {get: /status, path: result.sync_info.latest_block_height}
    block:
      requests:
        signed: {get: "/block?height={height}", path: result}
        results: {get: "/block_results?height={height}", path: result}
      lists:
        results.txs_results: {count: signed.block.data.txs}
      height: [signed.block.header.height, results.height]
      hash: signed.block_id.hash
      parent: signed.block.header.last_block_id.hash
      time: signed.block.header.time

streams:
  # The record is a transaction, and `each` gives a row for each event. So a transaction's bytes are stored only once.
  transfers:
    source: cosmos
    events:
      records: results.txs_results[*]
      with:
        hash: signed.block.data.txs[*]
      decode:
        hash: [base64, sha256, upper_hex]
      tx: hash
    each: data.events
    where: kind = 'transfer'
    columns:
      kind: item.type
      code: {path: data.code, type: integer} # 0 unless the transaction failed, which may still have paid its fee
      attributes: {path: item.attributes, type: json}
      sender:
        sql: jsonb_path_query_first(attributes, '$[*] ? (@.key == "sender")') ->> 'value'
      recipient:
        sql: jsonb_path_query_first(attributes, '$[*] ? (@.key == "recipient")') ->> 'value'
        index: true
      coins:
        sql: jsonb_path_query_first(attributes, '$[*] ? (@.key == "amount")') ->> 'value'

  # Before CometBFT 0.38, these events are in begin_block_events and end_block_events.
  block_events:
    source: cosmos
    events: {records: "results.finalize_block_events[*]", optional: true}
    columns:
      kind: data.type
      attributes: {path: data.attributes, type: json}
