# The config under which dump.sql was made. Neither changes once released.
sources:
  eth: {type: evm, url: "${NODE_URL}", follow: latest, poll_interval: 20ms}
  thru: {type: thru, url: "${THRU_URL:-http://127.0.0.1:1}"}
  aleo: {type: aleo, url: "${ALEO_URL:-http://127.0.0.1:1}"}
  xl1: {type: xl1, url: "${XL1_URL:-http://127.0.0.1:1}/rpc", datalake: "${XL1_URL:-http://127.0.0.1:1}/dataLake"}

streams:
  transfers:
    source: eth
    events:
      address: "0x1111111111111111111111111111111111111111"
      signature: Transfer(address indexed from, address indexed to, uint256 value)
    extra_columns:
      inverse: {sql: 1 / (value - 3)}
    indexes: [[to]]
  tokens:
    source: thru
    events: {program: taTOKENKRgcl3vO0yVhftATDbXuhgWcfaaxv9xpEEdMdUE, abi: token.abi.yaml, name: transfer}
  accounts:
    source: thru
    state: {program: taTOKENKRgcl3vO0yVhftATDbXuhgWcfaaxv9xpEEdMdUE, abi: token.abi.yaml, name: token_account}
  deposits:
    source: aleo
    events: {program: money_market.aleo, name: deposit}
  positions:
    source: aleo
    state: {program: money_market.aleo, name: positions}
  moves:
    source: xl1
    events: {schema: com.example.move, json_schema: move.schema.json}

rollups:
  received:
    - {from: transfers, by: {to: to}, sum: {total: value}, last: {latest: value}}

views:
  big: SELECT value FROM transfers WHERE value > 5
