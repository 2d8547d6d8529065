# The transfers of an ERC-20 token and each holder's balance, kept in the Kafka topics chain.transfers and chain.balances.
# A transfer that a fork removes gets a tombstone. To try it without a node, run `indexerd simulate evm` beside it.
sources:
  chain:
    type: evm
    url: ${NODE_URL:-http://127.0.0.1:8545}
    follow: latest

streams:
  transfers:
    source: chain
    events:
      address: ${TOKEN:-0x1111111111111111111111111111111111111111}
      signature: Transfer(address indexed from, address indexed to, uint256 value)
    columns:
      sender: data.from
      receiver: data.to
      value: data.value

rollups:
  balances:
    - {from: transfers, by: {holder: receiver}, sum: {balance: value}}
    - {from: transfers, by: {holder: sender}, sum: {balance: -value}}

sinks:
  bus:
    type: kafka
    streams: [transfers, balances]
    brokers: ${KAFKA_BROKERS:-127.0.0.1:9092}
    topic: chain.{stream}
