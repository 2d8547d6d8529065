# An EVM chain's transactions through `type: http`, up to the tip and through reorgs.
sources:
  chain:
    type: http
    url: ${NODE_URL:-http://127.0.0.1:8545}
    follow: latest
    identity: {method: eth_chainId}
    head: {method: eth_blockNumber}
    final: {method: eth_getBlockByNumber, params: '["finalized", false]', path: number}
    block:
      method: eth_getBlockByNumber
      params: '["{height:hex}", true]'
      height: number
      hash: hash
      parent: parentHash
      time: timestamp

streams:
  transactions:
    source: chain
    events: {records: "transactions[*]", tx: data.hash}
    columns:
      sender: {path: data.from, index: true}
      recipient: {path: data.to, index: true}
      value: {path: data.value, type: numeric}
      input: {path: data.input, type: bytes}
