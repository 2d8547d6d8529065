# Names on XL1: the first claim wins, in any letter case, and only a name's owner can hand it over.
# If an earlier claim's body reaches the datalake late, what followed from the later claim is undone.
sources:
  xl1:
    type: xl1
    url: ${NODE_URL:-http://127.0.0.1:18100/rpc}
    datalake: ${DATALAKE_URL:-http://127.0.0.1:18100/dataLake}

streams:
  claims:
    source: xl1
    events: {schema: com.example.name.claim, json_schema: claim.schema.json}
    columns: {sender: from, name: data.name}
  handovers:
    source: xl1
    events: {schema: com.example.name.handover, json_schema: handover.schema.json}
    columns: {sender: from, name: data.name, recipient: data.to}

projections:
  registry:
    tables:
      names:
        key: [name]
        columns:
          name: text
          owner: {type: text, index: true}
          claimed_height: bigint
    apply:
      claims: |
        INSERT INTO names VALUES (lower(event.name), event.sender, event._height) ON CONFLICT DO NOTHING;
        IF NOT FOUND THEN RAISE 'the name is taken'; END IF;
      handovers: |
        UPDATE names SET owner = event.recipient WHERE name = lower(event.name) AND owner = event.sender;
        IF NOT FOUND THEN RAISE 'not the owner'; END IF;
