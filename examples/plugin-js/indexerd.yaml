# A chain that indexerd has never heard of, through a plugin in JavaScript.
#   npm install && indexerd conformance && indexerd run --once
sources:
  ledger:
    type: plugin
    command: node plugin.js
    env:
      LEDGER_HEIGHT: ${LEDGER_HEIGHT:-2000}

streams:
  transfers:
    source: ledger
    events: {name: transfer}

  balances:
    source: ledger
    state: {name: balance}

rollups:
  received:
    - {from: transfers, by: {account: to}, sum: {amount: amount}, count: transfers}
