# A lending program on Aleo: deposits and loans, each asset's reserve, and every open position.
# To try it, run `indexerd simulate aleo`, and then `indexerd run` in this directory.
# The types, the start height and the keys to watch all come from the program's text on the node.

sources:
  aleo:
    type: aleo
    url: ${NODE_URL:-http://127.0.0.1:3030/v2/testnet}

streams:
  deposits:
    source: aleo
    events: {program: money_market.aleo, name: deposit}
    columns: &movement
      account: {path: finalize.0, index: true}
      asset: inputs.0
      amount: inputs.1

  loans:
    source: aleo
    events: {program: money_market.aleo, name: borrow}
    columns: *movement

  reserves:
    source: aleo
    state: {program: money_market.aleo, name: reserves}
    extra_columns:
      utilization: {sql: "round(borrowed / nullif(supplied, 0), 4)", type: numeric}

  # The key is a struct. Closing a position removes its row.
  positions:
    source: aleo
    state: {program: money_market.aleo, name: positions}
    extra_columns:
      account: {path: key.account, index: true}
      asset: key.asset
    relations:
      reserve: {column: asset, references: reserves.key, reverse: positions}

rollups:
  daily:
    - {from: deposits, by: &day {day: "date_trunc('day', _time, 'UTC')", asset: asset}, sum: {deposited: amount}}
    - {from: loans, by: *day, sum: {borrowed: amount}}
