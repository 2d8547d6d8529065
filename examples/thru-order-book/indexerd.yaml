# An order book on Thru: its trades, and its open orders, which are split out of each market's arena.

sources:
  thru:
    type: thru
    url: ${NODE_URL:-http://127.0.0.1:8472}

streams:
  markets:
    source: thru
    events:
      program: &book ${BOOK_PROGRAM:-taAAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh_w}
      abi: book.abi.yaml
      name: market_created

  trades:
    source: thru
    events: {program: *book, abi: book.abi.yaml, name: order_filled}
    indexes: [[market, _height]]

  open_orders:
    source: thru
    state:
      program: *book
      abi: book.abi.yaml
      type: Arena
      # The program has other accounts too, which would decode as arenas.
      address: {stream: markets, column: arena}
    each: data.orders
    columns:
      market: data.market
      order_id: item.order_id
      trader: {path: item.trader, index: true}
      is_ask: {path: item.side, type: boolean}
      price: item.price
      quantity: item.quantity
    where: quantity > 0

rollups:
  candles:
    - from: trades
      by: {market: market, hour: "date_trunc('hour', _time, 'UTC')"}
      first: {open: price}
      max: {high: price}
      min: {low: price}
      last: {close: price}
      sum: {volume: quantity}

views:
  depth:
    sql: SELECT market, is_ask, price, sum(quantity) AS quantity FROM open_orders GROUP BY market, is_ask, price
    key: [market, is_ask, price]
