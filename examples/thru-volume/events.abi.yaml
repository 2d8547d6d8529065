# The events of Thru's token program, in the layouts of its ABI 0.1.0.
abi:
  package: example.token
  abi-version: 1
  package-version: 0.1.0
  description: Token events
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
          - {name: tag, field-type: &u8 {primitive: u8}}
          - name: body
            field-type:
              enum:
                packed: true
                tag-ref: {field-ref: {path: [tag]}}
                variants:
                  - {name: initialize_mint, tag-value: 0, variant-type: {type-ref: {name: MintOpened}}}
                  - {name: initialize_account, tag-value: 1, variant-type: {type-ref: {name: AccountOpened}}}
                  - {name: transfer, tag-value: 2, variant-type: {type-ref: {name: Transfer}}}
                  - {name: mint_to, tag-value: 3, variant-type: {type-ref: {name: Minted}}}
                  - {name: burn, tag-value: 4, variant-type: {type-ref: {name: Burned}}}
                  - {name: close_account, tag-value: 5, variant-type: {type-ref: {name: AccountClosed}}}
                  - {name: freeze_account, tag-value: 6, variant-type: {type-ref: {name: FreezeChanged}}}
                  - {name: thaw_account, tag-value: 7, variant-type: {type-ref: {name: FreezeChanged}}}

  - name: Transfer
    kind:
      struct:
        packed: true
        fields:
          - {name: source, field-type: &key {type-ref: {name: Pubkey, package: thru.common.primitives}}}
          - {name: dest, field-type: *key}
          - {name: amount, field-type: &u64 {primitive: u64}}
          - {name: source_post_balance, field-type: *u64}
          - {name: dest_post_balance, field-type: *u64}

  - name: Ticker
    format: text
    kind:
      struct:
        packed: true
        fields:
          - {name: length, field-type: *u8}
          - {name: bytes, field-type: {array: {size: {literal: {u64: 8}}, element-type: *u8}}}

  - name: MintOpened
    kind:
      struct:
        packed: true
        fields:
          - {name: mint, field-type: *key}
          - {name: mint_authority, field-type: *key}
          - {name: freeze_authority, field-type: *key}
          - {name: supply, field-type: *u64}
          - {name: decimals, field-type: *u8}
          - {name: has_freeze_authority, field-type: *u8}
          - {name: ticker, field-type: {type-ref: {name: Ticker}}}

  - name: AccountOpened
    kind:
      struct:
        packed: true
        fields:
          - {name: account, field-type: *key}
          - {name: owner, field-type: *key}
          - {name: mint, field-type: *key}

  - name: Minted
    kind:
      struct:
        packed: true
        fields:
          - {name: mint, field-type: *key}
          - {name: dest, field-type: *key}
          - {name: authority, field-type: *key}
          - {name: amount, field-type: *u64}
          - {name: dest_post_balance, field-type: *u64}
          - {name: mint_supply, field-type: *u64}

  - name: Burned
    kind:
      struct:
        packed: true
        fields:
          - {name: mint, field-type: *key}
          - {name: account, field-type: *key}
          - {name: authority, field-type: *key}
          - {name: amount, field-type: *u64}
          - {name: account_post_balance, field-type: *u64}
          - {name: mint_supply, field-type: *u64}

  - name: AccountClosed
    kind:
      struct:
        packed: true
        fields:
          - {name: account, field-type: *key}
          - {name: destination, field-type: *key}
          - {name: authority, field-type: *key}

  - name: FreezeChanged
    kind:
      struct:
        packed: true
        fields:
          - {name: account, field-type: *key}
          - {name: mint, field-type: *key}
          - {name: authority, field-type: *key}
