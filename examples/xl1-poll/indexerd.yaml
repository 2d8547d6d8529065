# Secret polls on XL1, by commit and reveal. While a poll is open, each voter commits to the SHA-256 of
# "poll:voter:choice:salt". Once its chair has closed the poll, a choice counts when it is revealed with its salt.
sources:
  xl1:
    type: xl1
    url: ${NODE_URL:-http://127.0.0.1:18100/rpc}
    datalake: ${DATALAKE_URL:-http://127.0.0.1:18100/dataLake}

streams:
  acts:                            # columns: from, poll, action, commitment, choice and salt
    source: xl1
    events: {schema: com.example.poll, json_schema: act.schema.json}

projections:
  voting:
    tables:
      polls:
        key: [poll]
        columns: {poll: text, chair: text, closed: {type: boolean, default: false}}
      ballots:
        key: [poll, voter]
        columns: {poll: text, voter: text, commitment: {type: text, required: true}, choice: text}
    apply:
      acts: {file: acts.sql}

views:
  results: SELECT poll, choice, count(*) AS votes FROM ballots WHERE choice IS NOT NULL GROUP BY poll, choice
