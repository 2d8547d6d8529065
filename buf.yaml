version: v2
modules:
  - path: api/proto
lint:
  use: [MINIMAL]
