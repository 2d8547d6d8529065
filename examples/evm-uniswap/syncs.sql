-- Keeps a pool's reserves, and prices its two tokens again.
DECLARE
  pool pools;
  token tokens;
BEGIN
  UPDATE pools SET reserve0 = units(event.reserve0, event.decimals0), reserve1 = units(event.reserve1, event.decimals1)
  WHERE address = event.address
  RETURNING * INTO pool;

  FOR token IN SELECT * FROM tokens WHERE address IN (pool.token0, pool.token1) AND tier > 0 ORDER BY tier, address LOOP
    -- Of the token's pools with a token of a lower tier, the one that holds the most dollars sets the price, to 18 places.
    UPDATE tokens SET price = (
      SELECT units(div(side.dollars * 1e18, side.amount), 18)
      FROM tokens anchor
      JOIN pools p ON p.token0 = least(anchor.address, token.address) AND p.token1 = greatest(anchor.address, token.address),
      LATERAL (SELECT
        anchor.price * CASE anchor.address WHEN p.token0 THEN p.reserve0 ELSE p.reserve1 END AS dollars,
        CASE token.address WHEN p.token0 THEN p.reserve0 ELSE p.reserve1 END AS amount) AS side
      WHERE anchor.tier < token.tier AND side.dollars > 0 AND side.amount > 0
      ORDER BY side.dollars DESC, anchor.address, p.address
      LIMIT 1)
    WHERE address = token.address;
  END LOOP;
END;
