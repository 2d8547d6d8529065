x-token: &token {program: taToken, abi: token.abi.yaml}

database:
  url: ${TEST_DATABASE:-}
  schema: chain

sources:
  main:
    type: thru
    url: [https://a.example, "${TEST_SPARE:-}", https://b.example]
    headers: {authorization: "Bearer ${TEST_KEY:-none}"}
    follow: 12
    start: 1_000
    safety_margin: 8

streams:
  transfers:
    source: main
    end: 9007199254740993
    events: {<<: *token, name: transfer}
    columns:
      source: data.source
      dest: {path: data.dest, index: true}
      amount: {path: data.amount, default: 340282366920938463463374607431768211455}
      tokens: {sql: amount * 1e-6, type: NUMERIC}
    where: amount > 0
    indexes: [[dest, _height], source]
    relations:
      recipient: {column: dest, references: accounts.address, reverse: received}

  accounts:
    source: main
    table: token_accounts
    start: Latest
    graphql: false
    state: {<<: *token, name: account}

rollups:
  flows:
    - {from: transfers, by: {account: dest, day: _time::date}, sum: {net: amount}, count: received}
    - {from: transfers, by: {day: _time::date, account: source}, sum: {net: -amount}}
  totals:
    inputs: {from: transfers, max: {largest: amount}}
    indexes: largest

views:
  holders: SELECT owner FROM token_accounts
  owners: {sql: SELECT DISTINCT owner FROM token_accounts, key: owner}

webhooks:
  pay-ments: {stream: transfers, url: "https://hooks.example/in"}

listen: {http: 8081, grpc: off}
