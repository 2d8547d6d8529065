# Tokens on XL1. The chain only puts payloads in order, so these rules are the whole ledger:
# a ticker's first issuer may mint it up to its cap, and nobody can send more than they hold.
#
#   indexerd run
#   indexerd quarantine ledger     # the payloads that the rules rejected, and why
sources:
  xl1:
    type: xl1
    url: ${NODE_URL:-http://127.0.0.1:18100/rpc}
    datalake: ${DATALAKE_URL:-http://127.0.0.1:18100/dataLake}

# Anyone can put any payload on the chain. The JSON Schemas keep out all but whole, positive amounts,
# which are strings because XL1 hashes numbers as floats.
streams:
  issues:
    source: xl1
    events: {schema: com.example.token.issue, json_schema: issue.schema.json}
    columns:
      sender: from
      ticker: data.ticker
      cap: {path: data.cap, type: numeric}
  mints:
    source: xl1
    events: {schema: com.example.token.mint, json_schema: mint.schema.json}
    columns: &payment
      sender: from
      recipient: data.to
      ticker: data.ticker
      amount: {path: data.amount, type: numeric}
  sends:
    source: xl1
    events: {schema: com.example.token.send, json_schema: send.schema.json}
    columns: *payment

projections:
  ledger:
    tables:
      tokens:
        key: [ticker]
        columns: {ticker: text, issuer: text, cap: numeric, supply: {type: numeric, default: 0}}
      accounts:
        key: [holder, ticker]
        columns: {holder: text, ticker: text, balance: numeric}
        indexes: [[ticker]]
        relations:
          token: {column: ticker, references: tokens.ticker, reverse: accounts}
    apply:
      issues: |
        INSERT INTO tokens VALUES (event.ticker, event.sender, event.cap) ON CONFLICT DO NOTHING;
        IF NOT FOUND THEN RAISE 'the ticker is taken'; END IF;
      mints: |
        DECLARE token tokens;
        BEGIN
          UPDATE tokens SET supply = supply + event.amount WHERE ticker = event.ticker RETURNING * INTO token;
          -- RAISE undoes all that the event has done.
          IF NOT FOUND THEN RAISE 'no such token'; END IF;
          IF token.issuer <> event.sender THEN RAISE 'not the issuer'; END IF;
          IF token.supply > token.cap THEN RAISE 'over the cap'; END IF;
          INSERT INTO accounts AS a VALUES (event.recipient, event.ticker, event.amount)
          ON CONFLICT (holder, ticker) DO UPDATE SET balance = a.balance + event.amount;
        END;
      sends: |
        UPDATE accounts SET balance = balance - event.amount
        WHERE holder = event.sender AND ticker = event.ticker AND balance >= event.amount;
        IF NOT FOUND THEN RAISE 'overdraft'; END IF;
        INSERT INTO accounts AS a VALUES (event.recipient, event.ticker, event.amount)
        ON CONFLICT (holder, ticker) DO UPDATE SET balance = a.balance + event.amount;
