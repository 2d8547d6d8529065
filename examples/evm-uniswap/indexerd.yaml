# A backend for Uniswap V2, by default on Ethereum: trades in decimal units, each token's price and
# each pool's volume in dollars, and who holds each pool's liquidity. Old blocks need an archive node.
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
      # A token that does not tell its decimals gives NULL, and so has no amounts and no price.
      reads:
        symbol0: {address: data.token0, signature: symbol() returns (string)}
        symbol1: {address: data.token1, signature: symbol() returns (string)}
        decimals0: {address: data.token0, signature: decimals() returns (uint8)}
        decimals1: {address: data.token1, signature: decimals() returns (uint8)}

  swaps:
    source: chain
    events:
      address: &each_pair {stream: pairs, column: pair}
      signature: >
        Swap(address indexed sender, uint amount0In, uint amount1In,
        uint amount0Out, uint amount1Out, address indexed to)
    extra_columns:
      decimals0: &decimals0 {lookup: pairs.decimals0, match: {pair: address}}
      decimals1: &decimals1 {lookup: pairs.decimals1, match: {pair: address}}
      # What the pool gained of each token.
      amount0: {sql: "units(amount0_in - amount0_out, decimals0)"}
      amount1: {sql: "units(amount1_in - amount1_out, decimals1)"}
    indexes: [[address]]
    relations:
      pool: {column: address, references: pools.address, reverse: swaps}

  syncs:
    source: chain
    events:
      address: *each_pair
      signature: Sync(uint112 reserve0, uint112 reserve1)
    extra_columns: {decimals0: *decimals0, decimals1: *decimals1}

  share_transfers:
    source: chain
    events:
      address: *each_pair
      signature: Transfer(address indexed sender, address indexed recipient, uint value)

projections:
  exchange:
    tables:
      tokens:
        key: [address]
        columns:
          address: text
          symbol: text
          tier: {type: integer, index: true, description: "A token is priced through those of a lower tier. Tier 0 is worth a dollar."}
          price: {type: numeric, description: "In dollars, as of the last change in one of the token's pools."}
      pools:
        key: [address]
        columns:
          address: text
          token0: text
          token1: text
          reserve0: {type: numeric, default: 0}
          reserve1: {type: numeric, default: 0}
          shares: {type: numeric, default: 0}
          volume: {type: numeric, default: 0, description: "In dollars, at the prices of each trade's time."}
        indexes: [[token0, token1]]
        relations:
          first_token: {column: token0, references: tokens.address}
          second_token: {column: token1, references: tokens.address}
      holdings:
        key: [owner, pool]
        columns: {owner: text, pool: {type: text, index: true}, shares: numeric}
    apply:
      pairs: |
        INSERT INTO pools VALUES (event.pair, event.token0, event.token1);
        INSERT INTO tokens
        SELECT address, symbol, coalesce(tier, 2), price
        FROM (VALUES (event.token0, event.symbol0), (event.token1, event.symbol1)) AS listed (address, symbol)
        LEFT JOIN (VALUES
          (lower('${USDC:-0xA0b86991c6218b36c1d19D4a2e9Eb0cE3606eB48}'), 0, 1),
          (lower('${WETH:-0xC02aaA39b223FE8D0A0e5C4F27eAD9083C756Cc2}'), 1, NULL)
        ) AS anchors (address, tier, price) USING (address)
        ON CONFLICT DO NOTHING;
      syncs: {file: syncs.sql}
      swaps: |
        -- A trade is valued by its token of the lower tier, and not at all if neither token is an anchor.
        UPDATE pools SET volume = volume + coalesce((
          SELECT abs(CASE t.address WHEN token0 THEN event.amount0 ELSE event.amount1 END) * t.price
          FROM tokens t WHERE t.address IN (token0, token1) AND t.tier < 2
          ORDER BY t.tier, t.address LIMIT 1), 0)
        WHERE address = event.address;
      share_transfers: {file: share_transfers.sql}

views:
  positions: |
    SELECT h.owner, h.pool, h.shares,
           p.reserve0 * h.shares / p.shares AS amount0,
           p.reserve1 * h.shares / p.shares AS amount1,
           (p.reserve0 * t0.price + p.reserve1 * t1.price) * h.shares / p.shares AS dollars
    FROM holdings h
    JOIN pools p ON p.address = h.pool
    JOIN tokens t0 ON t0.address = p.token0
    JOIN tokens t1 ON t1.address = p.token1
