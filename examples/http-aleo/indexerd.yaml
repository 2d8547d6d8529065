# Aleo's function calls through `type: http`: REST, an exclusive end, lists within lists.
sources:
  aleo:
    type: http
    url: ${NODE_URL:-http://127.0.0.1:3030/testnet}
    start: ${START:-0}
    head: {get: /block/height/latest}
    blocks:
      get: /blocks?start={from}&end={until}
      height: header.metadata.height
      hash: block_hash
      parent: previous_hash
      time: header.metadata.timestamp

streams:
  calls:
    source: aleo
    events:
      records: transactions[*].transaction.execution.transitions[*]
      with:
        transaction: transactions[*].transaction.id
      tx: transaction
    columns:
      id: data.id
      program: {path: data.program, index: true}
      function: data.function
      inputs: {path: data.inputs, type: json}
