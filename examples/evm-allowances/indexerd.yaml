# What each spender may still take from each owner of an ERC-20 token: by default, DAI on Ethereum.
# Many tokens lower an allowance in transferFrom without an Approval, and the Transfer does not name the spender.
# The node must give traces, and be an archive node unless START is recent.
sources:
  chain:
    type: evm
    url: ${NODE_URL:-http://127.0.0.1:8545}
    follow: ${FOLLOW:-finalized}
    start: ${START:-0}

streams:
  approvals:
    source: chain
    events:
      address: ${TOKEN:-0x6B175474E89094C44Da98b954EedeAC495271d0F}
      signature: Approval(address indexed owner, address indexed spender, uint256 value)
      reads:
        remaining:
          signature: allowance(address, address) returns (uint256)
          args: [data.owner, data.spender]

  spends:
    source: chain
    events:
      # The spender is the caller, which is often a contract.
      kind: call
      address: ${TOKEN:-0x6B175474E89094C44Da98b954EedeAC495271d0F}
      signature: transferFrom(address owner, address receiver, uint256 value)
      reads:
        remaining:
          signature: allowance(address, address) returns (uint256)
          args: [data.owner, call_from]

rollups:
  # Both reads see the end of the block, so the order of rows within a block does not matter.
  allowances:
    - {from: approvals, by: {owner: owner, spender: spender}, last: {remaining: remaining}}
    - {from: spends, by: {owner: owner, spender: call_from}, last: {remaining: remaining}}
