# Public transfers of Aleo credits, and the balances that they change.
# To try it, run `indexerd simulate aleo`, and then `indexerd run` in this directory.
# On a real network set START to a recent height: `indexerd check` says what the whole chain would take.

sources:
  aleo:
    type: aleo
    url: ${NODE_URL:-http://127.0.0.1:3030/v2/testnet}
    start: ${START:-0}

streams:
  transfer_public:
    source: aleo
    events: {program: credits.aleo, name: transfer_public}
    columns: &transfer
      sender: {path: finalize.0, index: true}
      recipient: {path: finalize.1, index: true}
      amount: finalize.2

  transfer_public_as_signer:
    source: aleo
    events: {program: credits.aleo, name: transfer_public_as_signer}
    columns: *transfer

  balances:
    source: aleo
    state: {program: credits.aleo, name: account}
    columns:
      microcredits: data

views:
  transfers: |
    SELECT _height, _index, _time, _tx, sender, recipient, amount FROM transfer_public
    UNION ALL
    SELECT _height, _index, _time, _tx, sender, recipient, amount FROM transfer_public_as_signer
