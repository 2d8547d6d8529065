# A token on Thru: its transfers, every account's balance, and totals that follow both.
# To try it, run `indexerd simulate thru`, and then `indexerd run` in this directory.

sources:
  thru:
    type: thru
    url: ${NODE_URL:-http://127.0.0.1:8472}

streams:
  transfers:
    source: thru
    events: &token
      program: ${TOKEN_PROGRAM:-taTOKENKRgcl3vO0yVhftATDbXuhgWcfaaxv9xpEEdMdUE}
      abi: token.abi.yaml
      name: transfer
    columns:
      source: {path: data.source, index: true}
      dest: {path: data.dest, index: true}
      amount: data.amount
    relations:
      sender: {column: source, references: token_accounts.address, reverse: sent}
      recipient: {column: dest, references: token_accounts.address, reverse: received}

  token_accounts:
    source: thru
    state: {<<: *token, name: token_account}
    columns:
      mint: data.mint
      owner: {path: data.owner, index: true}
      amount: data.amount
      frozen: {path: data.is_frozen, type: boolean}

rollups:
  flows:
    - {from: transfers, by: {account: dest}, sum: {net: amount}, count: received}
    - {from: transfers, by: {account: source}, sum: {net: -amount}, count: sent}
  volume:
    - from: transfers
      by: {minute: "date_trunc('minute', _time, 'UTC')"}
      sum: {amount: amount}
      max: {largest: amount}
      count: transfers
