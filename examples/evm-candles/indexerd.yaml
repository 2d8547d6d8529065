# Hourly price candles of a Uniswap V2 pair: by default, USDC and WETH on Ethereum.
sources:
  chain:
    type: evm
    url: ${NODE_URL:-http://127.0.0.1:8545}
    start: ${START:-10000000}

streams:
  swaps:
    source: chain
    events:
      address: ${PAIR:-0xB4e16d0168e52d35CaCD2c6185b44281Ec28C9Dc}
      signature: >
        Swap(address indexed sender, uint amount0In, uint amount1In,
        uint amount0Out, uint amount1Out, address indexed to)
    columns:
      in0: data.amount0In
      in1: data.amount1In
      out0: data.amount0Out
      out1: data.amount1Out
      # USDC has 6 decimals and WETH 18. The price is in USDC for one WETH.
      volume: {sql: (in0 + out0) * 1e-6, type: numeric}
      price: {sql: "round((in0 + out0) * 1e12 / nullif(in1 + out1, 0), 6)", type: numeric}

rollups:
  candles:
    - from: swaps
      by: {hour: "date_trunc('hour', _time, 'UTC')"}
      first: {open: price}
      max: {high: price}
      min: {low: price}
      last: {close: price}
      sum: {volume: volume}
      count: swaps
