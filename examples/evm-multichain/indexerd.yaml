# One token on three chains, in one view and one leaderboard: by default, USDC.
sources:
  ethereum:
    type: evm
    url: ${ETHEREUM_URL:-http://127.0.0.1:8545}
    follow: ${FOLLOW:-finalized}
  base:
    type: evm
    url: ${BASE_URL:-http://127.0.0.1:8546}
    follow: ${FOLLOW:-finalized}
  arbitrum:
    type: evm
    url: ${ARBITRUM_URL:-http://127.0.0.1:8547}
    follow: ${FOLLOW:-finalized}

streams:
  # The tables transfers_ethereum, transfers_base and transfers_arbitrum, and the view transfers.
  transfers:
    source: [ethereum, base, arbitrum]
    events:
      address: ${ETHEREUM_TOKEN:-0xA0b86991c6218b36c1d19D4a2e9Eb0cE3606eB48}
      signature: Transfer(address indexed from, address indexed to, uint256 value)
    per_source:
      base:
        events:
          address: ${BASE_TOKEN:-0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913}
      arbitrum:
        events:
          address: ${ARBITRUM_TOKEN:-0xaf88d065e77c8cC2239327C5EDb3A432268e5831}
    columns:
      sender: data.from
      receiver: {path: data.to, index: true}
      value: data.value
    relations:
      account: {column: [_source, receiver], references: [balances.chain, balances.holder], reverse: received}

rollups:
  balances:
    - {from: transfers, by: {chain: _source, holder: receiver}, sum: {balance: value}}
    - {from: transfers, by: {chain: _source, holder: sender}, sum: {balance: -value}}

  # Each holder's balance over all chains.
  leaderboard:
    inputs:
      - {from: transfers, by: {holder: receiver}, sum: {balance: value}}
      - {from: transfers, by: {holder: sender}, sum: {balance: -value}}
    indexes: [[balance]]
