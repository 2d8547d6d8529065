package graphql

import (
	"bytes"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/testkit"
)

const sourceYAML = `
database: {schema: shop}
sources:
  chain: {type: evm, url: "http://127.0.0.1:1"}
`

const tokenYAML = sourceYAML + `
streams:
  transfers:
    source: chain
    description: 'Tokens that "moved".'
    events: {name: Transfer}
    extra_columns:
      amount: {path: data.amount, description: In the smallest unit.}
    relations:
      recipient: {column: to, references: accounts.address, reverse: received}
      first_in_tx: {column: _tx, references: transfers._tx}
  accounts: {source: chain, state: {name: account}}
  secrets: {source: chain, events: {name: Secret}, graphql: false}
rollups:
  by_memo:
    - {from: transfers, by: {memo: memo}, sum: {total: amount}}
  totals:
    - {from: transfers, count: transfers}
views:
  owners: {sql: SELECT 1, key: owner}
`

const schemaSQL = `
CREATE SCHEMA shop;
CREATE SCHEMA shop_indexerd;
CREATE VIEW shop_indexerd.relations AS SELECT relname::text AS name FROM pg_class;
SET search_path = shop;
`

const tokenSQL = schemaSQL + `
CREATE TABLE shop_indexerd.heights (
	stream text, checkpoint_height bigint, last_processed_height bigint, final_height bigint, head_height bigint, untraced bigint);
INSERT INTO shop_indexerd.heights VALUES ('transfers', 3, 3, 4, 5), ('accounts', NULL, NULL, 4, 5), ('secrets', 1, 1, 1, 1), ('totals', 2, 2, 4, 5);
CREATE TABLE transfers (
	_height bigint, _index bigint, _time timestamptz NOT NULL DEFAULT '2026-01-01Z', _tx text COLLATE "C",
	"to" text COLLATE "C", amount numeric, fee integer, memo text, ok boolean, ratio float8, blob bytea, data jsonb,
	PRIMARY KEY (_height, _index));
CREATE TABLE accounts (address text COLLATE "C" PRIMARY KEY, _height bigint NOT NULL DEFAULT 1, owner text, balance numeric);
CREATE TABLE secrets (_height bigint PRIMARY KEY);
CREATE TABLE by_memo (memo text, total numeric NOT NULL, _rows bigint, UNIQUE NULLS NOT DISTINCT (memo));
CREATE TABLE totals (transfers bigint NOT NULL, _rows bigint);
CREATE VIEW owners AS SELECT owner, sum(balance) AS balance, array_agg(balance ORDER BY address) AS parts,
	max('2026-01-31'::date) AS day, max('1 day'::interval) AS span FROM accounts GROUP BY owner;
`

const maxUint256 = "115792089237316195423570985008687907853269984665640564039457584007913129639935"

const tokenRows = `
INSERT INTO transfers VALUES
	(1, 0, '2026-01-01 10:00Z', '0xt1', '0xaa', 9007199254740993, 1, 'a "b"', true, 0.5, '\x00ff', '{"k": {"n": [1, 18446744073709551617]}}'),
	(1, 5, '2026-01-01 10:00Z', '0xt1', '0xbb', 9007199254740992, 2, '0xAB', false, NULL, NULL, '{"k": "v"}'),
	(2, 0, '2026-01-02 10:00Z', '0xt2', '0xaa', ` + maxUint256 + `, NULL, NULL, NULL, 'NaN', NULL, NULL),
	(3, 9223372036854775807, '2026-01-03 10:00Z', '0xt3', 'taUPPER', 1.50, 4, 'x', true, 2, NULL, '[]');
INSERT INTO accounts (address, owner, balance) VALUES ('0xaa', 'zoe', 10), ('0xbb', 'ann', 20), ('0xcc', 'ann', 30);
INSERT INTO by_memo VALUES (NULL, 7, 1), ('x', 8, 1);
INSERT INTO totals VALUES (4, 4);
`

// An api is a Server before tables that were made by hand.
type api struct {
	t        *testing.T
	server   *Server
	url      string
	database string
	log      *logBuffer
}

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logBuffer) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (a *api) expectLog(want string) {
	a.t.Helper()
	a.log.mu.Lock()
	defer a.log.mu.Unlock()
	if !strings.Contains(a.log.text.String(), want) {
		a.t.Errorf("the log lacks %s", want)
	}
}

func parse(t *testing.T, yaml string) *config.Config {
	t.Helper()
	cfg, err := config.Parse("indexerd.yaml", []byte(yaml))
	must(t, err)
	return cfg
}

func serve(t *testing.T, database, yaml string) *api {
	t.Helper()
	log := new(logBuffer)
	server, err := New(t.Context(), config.Database{URL: database}, parse(t, yaml), slog.New(slog.NewTextHandler(io.MultiWriter(t.Output(), log), nil)))
	must(t, err)
	listener := httptest.NewServer(server)
	t.Cleanup(func() {
		server.Close()
		listener.Close()
	})
	return &api{t: t, server: server, url: listener.URL + endpoint, database: database, log: log}
}

// tokenAPI serves the usual tables, with more lines of config.
func tokenAPI(t *testing.T, yaml string) *api {
	t.Helper()
	t.Parallel()
	a := serve(t, testkit.Postgres(t), tokenYAML+yaml)
	a.sql(tokenSQL + tokenRows)
	return a
}

func (a *api) sql(statements string) []string {
	a.t.Helper()
	return testkit.Rows(a.t, a.database, "SET search_path = shop;"+statements)
}

type answer struct {
	Data   json.RawMessage
	Errors []struct {
		Message    string
		Extensions struct{ Code string }
	}
}

// text is the data, or the first error.
func (a answer) text() string {
	if len(a.Errors) > 0 {
		return a.Errors[0].Extensions.Code + ": " + a.Errors[0].Message
	}
	return string(a.Data)
}

func (a *api) send(method, body string, headers ...string) (int, http.Header, []byte) {
	a.t.Helper()
	request, err := http.NewRequestWithContext(a.t.Context(), method, a.url, strings.NewReader(body))
	must(a.t, err)
	request.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := http.DefaultClient.Do(request)
	must(a.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(a.t, err)
	return response.StatusCode, response.Header, text
}

func payload(query, variables string) string {
	return `{"query":` + string(appendString(nil, query)) + `,"variables":{` + variables + `}}`
}

// ask takes variables as JSON without the braces.
func (a *api) ask(query, variables string) (result answer) {
	a.t.Helper()
	_, _, body := a.send(http.MethodPost, payload(query, variables))
	must(a.t, json.Unmarshal(body, &result))
	return result
}

func (a *api) expect(query, variables, want string) {
	a.t.Helper()
	var compact bytes.Buffer
	must(a.t, json.Compact(&compact, []byte(want)))
	if got := a.ask(query, variables).text(); got != compact.String() {
		a.t.Errorf("%s\n got %s\nwant %s", query, got, &compact)
	}
}

func (a *api) expectError(query, variables, want string) {
	a.t.Helper()
	if got := a.ask(query, variables); len(got.Errors) == 0 || !strings.Contains(got.text(), want) {
		a.t.Errorf("%.300s\n got %.300s\nwant %s", query, got.text(), want)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
