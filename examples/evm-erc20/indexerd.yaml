# The transfers of an ERC-20 token, and each holder's balance.
# To try it without a node, run `indexerd simulate evm` beside it.
sources:
  chain:
    type: evm
    url: ${NODE_URL:-http://127.0.0.1:8545}
    follow: ${FOLLOW:-finalized}

streams:
  transfers:
    source: chain
    events:
      address: ${TOKEN:-0x1111111111111111111111111111111111111111}
      abi: erc20.abi.json
      name: Transfer
    columns:
      sender: data.from
      receiver: {path: data.to, index: true}
      value: data.value

rollups:
  # Minted tokens come from the zero address, so its balance is minus the supply.
  balances:
    - {from: transfers, by: {holder: receiver}, sum: {balance: value}}
    - {from: transfers, by: {holder: sender}, sum: {balance: -value}}
