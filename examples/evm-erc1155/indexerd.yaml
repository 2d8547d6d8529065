# The holdings in every ERC-1155 contract, from single and batch transfers.
sources:
  chain:
    type: evm
    url: ${NODE_URL:-http://127.0.0.1:8545}

streams:
  singles:
    source: chain
    events:
      signature: TransferSingle(address indexed operator, address indexed from, address indexed to, uint256 id, uint256 value)

  # A row for each id of a batch, with the value at the same position.
  batch_items:
    source: chain
    events:
      signature: TransferBatch(address indexed operator, address indexed from, address indexed to, uint256[] ids, uint256[] values)
    each: data.ids
    columns:
      address: address
      from: data.from
      to: data.to
      id: item
      value: data.values[_item]

rollups:
  holdings:
    - {from: singles, by: {contract: address, id: id, holder: to}, sum: {balance: value}}
    - {from: singles, by: {contract: address, id: id, holder: from}, sum: {balance: -value}}
    - {from: batch_items, by: {contract: address, id: id, holder: to}, sum: {balance: value}}
    - {from: batch_items, by: {contract: address, id: id, holder: from}, sum: {balance: -value}}
