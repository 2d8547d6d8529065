# A wallet's history: the ether that it sent and received at any depth, and its transactions with their gas, failed ones too.
# The node must give traces, and be an archive node unless START is recent.
sources:
  chain:
    type: evm
    url: ${NODE_URL:-http://127.0.0.1:8545}
    follow: ${FOLLOW:-finalized}
    start: ${START:-0}

streams:
  payments:
    source: chain
    events:
      kind: call
      # With both keys, a call needs to match only one.
      address: ${WALLET:-0xf39Fd6e51aad88F6F4ce6aB8827279cffFb92266}
      from: ${WALLET:-0xf39Fd6e51aad88F6F4ce6aB8827279cffFb92266}
    extra_columns: {depth: call_depth}
    where: call_value > 0

  sent:
    source: chain
    events:
      kind: transaction
      from: ${WALLET:-0xf39Fd6e51aad88F6F4ce6aB8827279cffFb92266}
      failed: true
      with: [receipt]
    extra_columns:
      gas_used: receipt.gasUsed
      gas_price: receipt.effectiveGasPrice
      # A blob's fee, and what a rollup charges for its data, come on top of this.
      gas_fee: {sql: gas_used * gas_price, type: numeric}
