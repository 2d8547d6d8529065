package table_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/table"
	"github.com/indexerd/indexerd/internal/testkit"
	"github.com/indexerd/indexerd/internal/value"
)

func plan(t *testing.T, stream string, data ...value.Field) (*table.Plan, error) {
	t.Helper()
	cfg, err := config.Parse("indexerd.yaml", []byte("sources:\n  node: {type: any, url: http://127.0.0.1:1}\nstreams:\n  s:\n    source: node\n    events: {}\n"+stream))
	if err != nil {
		t.Fatal(err)
	}
	return table.NewPlan(cfg.Streams[0], source.Info{Shape: value.StructOf(value.Field{Name: "data", Type: value.StructOf(data...)})})
}

func TestDefaultColumnsGetDistinctNames(t *testing.T) {
	var fields []value.Field
	for _, name := range []string{"id", "from", "_height", "", "tokenId", "token_id", "xmin", "ERC20Token", "2nd", strings.Repeat("é", 40)} {
		fields = append(fields, value.Member(name, value.Text))
	}
	p, err := plan(t, "", fields...)
	if err != nil {
		t.Fatal(err)
	}
	want := []string{"id", "from", "height", "field_3", "token_id", "token_id_2", "xmin_2", "erc20_token", "field_2nd", strings.Repeat("é", 29)}
	if got := p.Names()[4:]; !slices.Equal(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func TestMistakesNameTheLineAndTheFix(t *testing.T) {
	fields := []value.Field{value.Member("amount", value.Numeric), {Name: "fills", Type: value.ListOf(value.Type{Kind: value.Integer})}}
	for stream, want := range map[string]string{
		"columns: {a: data.amuont}":                      `"amount"`,
		"columns: {a: data.amount.x}":                    "single numeric value",
		"columns: {a: data.fills.x}":                     "data.fills[0]",
		"columns: {a: {path: data.fills, type: bigint}}": "type json",
		"columns: {a: {path: data.amount, default: x}}":  "not a number",
		"indexes: [[amout]]":                             `"amount"`,
		"each: data.amount":                              "not an array",
	} {
		_, err := plan(t, "    "+stream, fields...)
		if err == nil || !strings.HasPrefix(err.Error(), "indexerd.yaml:7:") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want line 7 and %s", stream, err, want)
		}
	}
}

func TestTheOrderOfColumnsMeansNothing(t *testing.T) {
	amount := value.Member("amount", value.Numeric)
	one, _ := plan(t, "    columns: {c: {sql: b + 1}, b: {sql: a + 1}, a: data.amount}", amount)
	other, _ := plan(t, "    columns: {a: data.amount, b: {sql: a + 1}, c: {sql: b + 1}}", amount)
	if differences := one.Differences(other.Definition); len(differences) > 0 || !slices.Equal(one.Names(), other.Names()) {
		t.Errorf("%v and %v differ in %v", one.Names(), other.Names(), differences)
	}
	changed, _ := plan(t, "    columns: {a: {path: data.amount, required: true}, d: data.amount, b: {sql: a + 1}}", amount)
	if got, want := changed.Differences(one.Definition), []string{"column a changed", "column d is new", "column c is gone"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestPostgresReadsEveryNumberAsItWasGiven(t *testing.T) {
	p, err := plan(t, "", value.Member("n", value.Numeric))
	if err != nil {
		t.Fatal(err)
	}
	conn, err := pgconn.Connect(t.Context(), testkit.Postgres(t))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = conn.Close(t.Context()) }()
	numbers := []value.Value{value.OfInt(0), value.OfInt(9999), value.OfInt(1e4), value.OfInt(1e16), value.OfInt(math.MaxInt64), value.OfInt(math.MinInt64)}
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		n := random.Uint64() >> random.IntN(64)
		numbers = append(numbers, value.OfUint(n), value.OfInt(-int64(n/2)), value.OfDecimal(fmt.Sprintf("%d.%0*d", n, random.IntN(9), n%1000)))
	}
	for _, n := range numbers {
		var out table.Output
		p.Add(&out, source.Raw{}, source.Record{Value: value.OfStruct([]string{"data"}, []value.Value{value.OfStruct([]string{"n"}, []value.Value{n})})}, nil)
		var last []byte
		for _, field := range out.Rows[0].Fields {
			last = field
		}
		result := conn.ExecParams(t.Context(), "SELECT $1::numeric::text", [][]byte{last[4:]}, nil, []int16{1}, nil).Read()
		if result.Err != nil || string(result.Rows[0][0]) != n.String() {
			t.Fatalf("%s was read as %q, %v", n, result.Rows, result.Err)
		}
	}
}
