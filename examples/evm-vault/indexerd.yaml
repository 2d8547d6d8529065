# An ERC-4626 vault's share price, which changes without any event. Old blocks need an archive node.
sources:
  chain:
    type: evm
    url: ${NODE_URL:-http://127.0.0.1:8545}
    follow: ${FOLLOW:-finalized}

streams:
  share_prices:
    source: chain
    start: ${START:-0}
    events:
      kind: block
      every: ${EVERY:-300}
      address: ${VAULT:-0x83F20F44975D03b1b09e64809B757c47f942BEeA}
      # Each is NULL until the vault has been deployed.
      reads:
        assets:
          signature: convertToAssets(uint256 shares) returns (uint256)
          args: [1000000000000000000]
        asset:
          signature: asset() returns (address)
        decimals:
          address: reads.asset
          signature: decimals() returns (uint8)
