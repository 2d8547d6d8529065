# The owner of every ERC-721 token of every collection on the chain.
sources:
  chain:
    type: evm
    url: ${NODE_URL:-http://127.0.0.1:8545}

streams:
  # ERC-20 transfers share this event's name and types. They index one input fewer, and are skipped.
  # To follow one collection, add its `address`.
  nft_transfers:
    source: chain
    events:
      signature: Transfer(address indexed from, address indexed to, uint256 indexed tokenId)
    columns:
      collection: address
      token_id: data.tokenId
      sender: data.from
      receiver: data.to

rollups:
  # A burned token's last owner is the zero address.
  nfts:
    inputs:
      - from: nft_transfers
        by: {collection: collection, token_id: token_id}
        last: {owner: receiver}
        count: transfers
    indexes: [[owner]]

views:
  collectors: |
    SELECT collection, owner, count(*) AS tokens FROM nfts
    WHERE owner <> '0x0000000000000000000000000000000000000000'
    GROUP BY collection, owner
