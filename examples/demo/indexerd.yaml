# The ERC-20 token of the README, the tutorial and `indexerd demo`: its transfers, and each holder's balance.
# To try it, run `indexerd simulate evm`, and then `indexerd run` in this directory.
sources:
  chain:
    type: evm
    url: ${NODE_URL:-http://127.0.0.1:8545}
    follow: latest

streams:
  transfers:
    source: chain
    events:
      address: 0x1111111111111111111111111111111111111111
      signature: Transfer(address indexed from, address indexed to, uint256 value)
    columns:
      sender: {path: data.from, index: true}
      recipient: {path: data.to, index: true}
      amount: data.value
    relations:
      account: {column: recipient, references: balances.holder, reverse: received}

rollups:
  balances:
    - {from: transfers, by: {holder: recipient}, sum: {balance: amount}}
    - {from: transfers, by: {holder: sender}, sum: {balance: -amount}}
