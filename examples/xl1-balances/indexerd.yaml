# Every XL1 balance, as the sum of all transfers, fees and rewards since block 0.
#
#   indexerd simulate xl1 --listen 127.0.0.1:18100 --block-time 1s
#   indexerd run
sources:
  xl1:
    type: xl1
    url: ${NODE_URL:-http://127.0.0.1:18100/rpc}

streams:
  transfers:                       # columns: from, to, and amount in units of 10^-18 XL1
    source: xl1
    events: {schema: network.xyo.transfer}
    extra_columns:
      memo: context.memo
    indexes: [[from], [to]]

rollups:
  balances:                        # the two addresses that mint go negative; the node reports 0 for them
    - {from: transfers, by: {address: to}, sum: {balance: amount}}
    - {from: transfers, by: {address: from}, sum: {balance: -amount}}
