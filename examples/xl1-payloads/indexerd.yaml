# An application's payloads on XL1: the moves of a game, and where each game stands.
#
#   indexerd simulate xl1 --listen 127.0.0.1:18100 --block-time 1s --missing 0.01 --invalid 0.01
#   indexerd run
sources:
  xl1:
    type: xl1
    url: ${NODE_URL:-http://127.0.0.1:18100/rpc}
    datalake: ${DATALAKE_URL:-http://127.0.0.1:18100/dataLake}

streams:
  moves:                           # columns: from, and the JSON Schema's game and n
    source: xl1
    events: {schema: com.example.move, json_schema: move.schema.json}
    extra_columns:
      payload: hash
    indexes: [[game, _height]]

rollups:
  games:                           # `last` goes by chain position, so a late body cannot upset it
    - from: moves
      by: {game: game}
      count: moves
      last: {last_n: n, last_player: from}
