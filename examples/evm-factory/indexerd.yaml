# Every pair of a Uniswap V2 factory, and the swaps of all of them: by default, on Ethereum.
sources:
  chain:
    type: evm
    url: ${NODE_URL:-http://127.0.0.1:8545}
    follow: ${FOLLOW:-finalized}
    start: ${START:-10000000}

streams:
  pairs:
    source: chain
    events:
      address: ${FACTORY:-0x5C69bEe701ef814a2B6a3EDD4B1652CB9cc5aA6f}
      signature: PairCreated(address indexed token0, address indexed token1, address pair, uint number)
    indexes: [[pair]]

  swaps:
    source: chain
    events:
      # Each pair counts from the block that created it.
      address: {stream: pairs, column: pair}
      signature: >
        Swap(address indexed sender, uint amount0In, uint amount1In,
        uint amount0Out, uint amount1Out, address indexed to)
    indexes: [[address]]
    relations:
      pair: {column: address, references: pairs.pair, reverse: swaps}
