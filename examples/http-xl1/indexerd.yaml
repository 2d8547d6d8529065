# XL1's transactions through `type: http`: JSON-RPC, ranges by top and count, times in milliseconds.
sources:
  xl1:
    type: http
    url: ${NODE_URL:-http://127.0.0.1:18100/rpc}
    page_size: 100
    head: {method: finalizationViewer_head, path: 0.block}
    blocks:                        # a block is [header, [payload, …]]
      method: blockViewer_blocksByNumber
      params: '[{to}, {count}]'
      height: 0.block
      hash: 0._hash
      parent: 0.previous
      time: 0.$epoch
      time_unit: milliseconds

streams:
  transactions:
    source: xl1
    events:
      records: "[1][*]"
      match: {data.schema: network.xyo.boundwitness}
      decode: {data.fees.base: hex_number}
      tx: data._hash
    columns:
      sender: {path: data.from, index: true}
      base_fee: {path: data.fees.base, type: numeric}
      schemas: {path: data.payload_schemas, type: json}
