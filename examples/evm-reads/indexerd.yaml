# Uniswap V2 pairs, with their tokens' symbols and decimals and who created them, and their swaps with who traded.
# Old blocks need an archive node.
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
      with: [transaction]
      # A token that reverts, loops or has no such function gives NULL.
      reads:
        symbol0: {address: data.token0, signature: symbol() returns (string)}
        symbol1: {address: data.token1, signature: symbol() returns (string)}
        decimals0: {address: data.token0, signature: decimals() returns (uint8)}
        decimals1: {address: data.token1, signature: decimals() returns (uint8)}
    extra_columns: {creator: transaction.from}

  swaps:
    source: chain
    events:
      address: {stream: pairs, column: pair}
      signature: >
        Swap(address indexed sender, uint amount0In, uint amount1In,
        uint amount0Out, uint amount1Out, address indexed to)
      with: [transaction]
      reads:
        # The pair's reserves at the end of the swap's block.
        reserves: {signature: "getReserves() returns (uint112 reserve0, uint112 reserve1, uint32 updated)"}
    extra_columns:
      # The event's `sender` is most often a router.
      trader: transaction.from
      reserve0: reads.reserves.reserve0
      reserve1: reads.reserves.reserve1
