# Bitcoin's outputs and inputs through `type: http`: a block by its hash, exact amounts, the tip and reorgs.
# Put the RPC user and password in NODE_URL, as in http://user:password@127.0.0.1:8332.
# Bitcoin Core lists a block's transactions under `tx`. For btcd, set TXS=rawtx.
sources:
  bitcoin:
    type: http
    url: ${NODE_URL:-http://127.0.0.1:8332}
    start: ${START:-0}
    follow: latest
    final: 6
    identity: {method: getblockhash, params: '[0]'}
    head: {method: getblockcount}
    block:
      requests:
        id: {method: getblockhash, params: '[{height}]'}
        body: {method: getblock, params: '["{block.id}", 2]'}
      height: body.height
      hash: id
      parent: body.previousblockhash
      time: body.time

streams:
  outputs:
    source: bitcoin
    events:
      records: body.${TXS:-tx}[*].vout[*]
      with:
        txid: body.${TXS:-tx}[*].txid
      tx: txid
    columns:
      n: {path: data.n, type: integer}
      address: {path: data.scriptPubKey.address, index: true}
      btc: {path: data.value, type: numeric}
      satoshis: {sql: btc * 100000000, type: bigint}

  # An input of a coinbase transaction spends nothing, so its columns are NULL.
  inputs:
    source: bitcoin
    events:
      records: body.${TXS:-tx}[*].vin[*]
      with:
        txid: body.${TXS:-tx}[*].txid
      tx: txid
    columns:
      spent_tx: {path: data.txid, index: true}
      spent_n: {path: data.vout, type: integer}
