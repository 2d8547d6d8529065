package table_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/table"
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
