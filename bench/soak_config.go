package main

import (
	"math/big"
	"strings"
	"text/template"
)

// edits are the optional parts of the soak's config. A config change turns one on or off.
type edits [9]bool

// spareEdit adds the stream `spare` and its webhook, which prunes drop once they have left.
const spareEdit = 7

var soakConfig = template.Must(template.New("").Parse(`
supervisor: {initial_backoff: 200ms, max_backoff: 2s}

sources:
  evm: {type: evm, url: "{{.EVM}}", follow: latest, poll_interval: 300ms}
  thru: {type: thru, url: "{{.Thru}}", follow: latest}
  aleo: {type: aleo, url: "{{.Aleo}}/v2/testnet"}
  xl1: {type: xl1, url: "{{.XL1}}/rpc", datalake: "{{.XL1}}/dataLake", poll_interval: 1s}

streams:
  transfers:
    source: evm
    events:
      address: "0x1111111111111111111111111111111111111111"
      signature: Transfer(address indexed from, address indexed to, uint256 value)
    {{if index .Edits 0}}extra_columns: {token: address}{{end}}
    {{if index .Edits 1}}indexes: [[to]]{{end}}
  echoes:
    source: evm
    events:
      address: "0x1111111111111111111111111111111111111111"
      signature: Transfer(address indexed from, address indexed to, uint256 value)
      with: [transaction]
    extra_columns: {signer: transaction.from, last_received: {lookup: transfers.value, match: {to: from}}}
  supplies:
    source: evm
    events:
      kind: block
      every: {{.SampleEvery}}
      reads: {supply: {address: "0x1111111111111111111111111111111111111111", signature: "totalSupply() returns (uint256)"}}
  {{if index .Edits 7}}spare: {source: evm, events: {signature: "Transfer(address indexed from, address indexed to, uint256 value)"}}{{end}}
  payments:
    source: thru
    events: {program: {{.Program}}, abi: token.abi.yaml, name: transfer}
    {{if index .Edits 2}}extra_columns: {doubled: {sql: amount * 2, type: numeric}}{{end}}
  accounts:
    source: thru
    state: {program: {{.Program}}, abi: token.abi.yaml, name: token_account}
    {{if index .Edits 3}}extra_columns: {seq: seq}{{end}}
  deposits:
    source: aleo
    events: {program: money_market.aleo, name: deposit}
    columns: {account: finalize.0, asset: finalize.1, amount: finalize.2}
  credits:
    source: aleo
    state: {program: credits.aleo, name: account}
    columns: {microcredits: data{{if index .Edits 4}}, whole: {sql: microcredits / 1000000, type: numeric}{{end}}}
  moves:
    source: xl1
    events: {schema: com.example.move}
    columns: {game: {path: data.game, type: text}, n: {path: data.n, type: bigint}{{if index .Edits 5}}, payload: hash{{end}}}

rollups:
  balances:
    - {from: transfers, by: {holder: to}, sum: {balance: value}, count: received, max: {largest: value}, last: {latest: value}}
    - {from: transfers, by: {holder: from}, sum: {balance: -value}}
  activity:
    - {from: transfers, by: {bucket: _height / 100}, sum: {total: value}, count: events}
    - {from: payments, by: {bucket: _height / 100}, sum: {total: amount}, count: events{{if index .Edits 6}}, min: {smallest: amount}{{end}}}
    - {from: deposits, by: {bucket: _height / 100}, sum: {total: amount}, count: events}
  games:
    - {from: moves, by: {game: game}, count: moves, first: {opening: n}, last: {latest: n}}

projections:
  ledger:
    tables:
      wallets:
        key: [holder]
        columns: {holder: text, change: {type: numeric, default: 0}{{if index .Edits 8}}, note: text{{end}}}
    apply:
      transfers: |
        INSERT INTO wallets (holder) VALUES (event."from"), (event."to") ON CONFLICT DO NOTHING;
        UPDATE wallets SET change = change - event.value WHERE holder = event."from" AND {{.Opening}} + change >= event.value;
        IF NOT FOUND THEN RAISE 'overdraft'; END IF;
        UPDATE wallets SET change = change + event.value WHERE holder = event."to";

views:
  audit: >
    SELECT (SELECT sum(balance) FROM balances) AS net,
      (SELECT sum(received) FROM balances) - (SELECT count(*) FROM transfers) AS balances_drift,
      (SELECT sum(events) FROM activity) - (SELECT count(*) FROM transfers) - (SELECT count(*) FROM payments) - (SELECT count(*) FROM deposits) AS activity_drift

{{with .Receiver}}
sinks:
  bus: {type: kafka, streams: [transfers, wallets], brokers: ["{{$.Sinks.Broker}}"]}
  lake: {type: parquet, streams: [transfers], url: "{{$.Sinks.Lake}}", flush: 2s, file_rows: 500}

webhooks:
  transfers_hook: {stream: transfers, url: "{{.}}", history: true}
  payments_hook: {stream: payments, url: "{{.}}", history: true}
  accounts_hook: {stream: accounts, url: "{{.}}", history: true}
  moves_hook: {stream: moves, url: "{{.}}", history: true}
  {{if index $.Edits 7}}spare_hook: {stream: spare, url: "{{.}}"}{{end}}
{{end}}`))

// config has webhooks and sinks only if there is a receiver.
func (s *soak) config(receiverURL string) string {
	var text strings.Builder
	check(soakConfig.Execute(&text, struct {
		EVM, Thru, Aleo, XL1, Program, Receiver string
		Edits                                   edits
		Sinks                                   *sinks
		SampleEvery                             int
		Opening                                 *big.Int
	}{s.chains.evm.url, s.chains.thru.url, s.chains.aleoURL, s.chains.xl1URL, thruProgram, receiverURL, s.edits, s.sinks, sampleEvery, openingBalance}))
	return text.String()
}
