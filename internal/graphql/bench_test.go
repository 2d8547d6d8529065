package graphql

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/testkit"
)

// BenchmarkLatestTransfers asks for the latest 20 transfers to an address, which differs each time.
func BenchmarkLatestTransfers(b *testing.B) {
	database := testkit.Postgres(b)
	testkit.Rows(b, database, tokenSQL+`INSERT INTO transfers (_height, _index, "to", amount)
		SELECT i / 100, i % 100, '0x' || i * 7919 % 1000, i FROM generate_series(1, 200000) i;
		CREATE INDEX ON transfers ("to"); ANALYZE transfers`)
	cfg, err := config.Parse("indexerd.yaml", []byte(tokenYAML))
	must(b, err)
	server, err := New(b.Context(), config.Database{URL: database}, cfg, slog.Default())
	must(b, err)
	defer server.Close()

	const query = `query ($to: String!) {transfers(where: {to: {_eq: $to}}, order_by: {_height: desc}, limit: 20) {_height _tx to amount}}`
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		request := httptest.NewRequest(http.MethodPost, "http://localhost"+endpoint, strings.NewReader(payload(query, fmt.Sprintf(`"to": "0x%d"`, i%1000))))
		request.Header.Set("Content-Type", "application/json")
		response := httptest.NewRecorder()
		if server.ServeHTTP(response, request); strings.Count(response.Body.String(), "amount") != 20 {
			b.Fatal(response.Body)
		}
	}
}
