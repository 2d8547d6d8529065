# A small order book, made up for this example. Each market keeps its orders in one large account,
# its arena, which only the event that creates the market tells from the program's other accounts.
abi:
  package: example.book
  abi-version: 1
  package-version: 1.0.0
  description: Order book events and arenas
  imports:
    # Thru's standard types. indexerd has them built in, so this is never fetched.
    - {type: onchain, address: ta1blxgaYR0dei5aldWJe1vbUtt-LkVEBOzNJtSRhHQcTG, target: abi, network: alphanet, revision: latest}
  options:
    program-metadata:
      root-types: {events: Event}

types:
  - name: Event
    kind:
      struct:
        packed: true
        fields:
          - {name: tag, field-type: &u64 {primitive: u64}}
          - name: body
            field-type:
              enum:
                packed: true
                tag-ref: {field-ref: {path: [tag]}}
                variants:
                  - {name: market_created, tag-value: 0, variant-type: {type-ref: {name: Market}}}
                  - {name: order_posted, tag-value: 1, variant-type: {type-ref: {name: Order}}}
                  - {name: order_filled, tag-value: 2, variant-type: {type-ref: {name: Fill}}}

  - name: Market
    kind:
      struct:
        packed: true
        fields:
          - {name: market, field-type: &key {type-ref: {name: Pubkey, package: thru.common.primitives}}}
          - {name: arena, field-type: *key}

  # As many orders as the account has room for. A free entry has a quantity of 0.
  - name: Arena
    kind:
      struct:
        packed: true
        fields:
          - {name: market, field-type: *key}
          - name: orders
            field-type:
              array:
                size:
                  div:
                    left: {sub: {left: {field-ref: {path: [__buffer_size]}}, right: {literal: {u64: 32}}}}
                    right: {sizeof: {type-name: Order}}
                element-type: {type-ref: {name: Order}}

  - name: Order
    kind:
      struct:
        packed: true
        fields:
          - {name: order_id, field-type: *u64}
          - {name: trader, field-type: *key}
          - {name: price, field-type: *u64}
          - {name: quantity, field-type: *u64}
          - {name: side, field-type: &u8 {primitive: u8}}
          - {name: reserved, field-type: {array: {size: {literal: {u64: 7}}, element-type: *u8}}}

  - name: Fill
    kind:
      struct:
        packed: true
        fields:
          - {name: market, field-type: *key}
          - {name: maker, field-type: *key}
          - {name: taker, field-type: *key}
          - {name: order_id, field-type: *u64}
          - {name: price, field-type: *u64}
          - {name: quantity, field-type: *u64}
