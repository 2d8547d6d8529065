# Volume by token on Thru. A transfer names two accounts and no mint, so it looks the mint up in the event that opened its account.
# To try it, run `indexerd simulate thru --openings`, and then `indexerd run` in this directory.

sources:
  thru:
    type: thru
    url: ${NODE_URL:-http://127.0.0.1:8472}
    follow: latest

streams:
  mints:
    source: thru
    events: &token
      program: ${TOKEN_PROGRAM:-taTOKENKRgcl3vO0yVhftATDbXuhgWcfaaxv9xpEEdMdUE}
      abi: events.abi.yaml
      name: initialize_mint
    columns:
      mint: data.mint
      ticker: data.ticker
      decimals: data.decimals

  # An account that was closed can be opened again, for another mint. A lookup takes the opening that was in force.
  openings:
    source: thru
    events: {<<: *token, name: initialize_account}
    columns:
      account: data.account
      mint: data.mint

  transfers:
    source: thru
    events: {<<: *token, name: transfer}
    columns:
      source: data.source
      dest: data.dest
      amount: data.amount
      mint: {lookup: openings.mint, match: {account: source}, required: true}
      ticker: {lookup: mints.ticker, match: {mint: mint}, default: unknown}
      decimals: {lookup: mints.decimals, match: {mint: mint}}
      tokens: {sql: "units(amount, decimals)"}

rollups:
  volume:
    - from: transfers
      by: {mint: mint, ticker: ticker}
      sum: {tokens: tokens}
      count: transfers
