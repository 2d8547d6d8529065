package config_test

import (
	"strings"
	"testing"

	"github.com/indexerd/indexerd/internal/config"
)

const withProjection = `sources: {a: {type: x, url: u}, b: {type: x, url: u}}
streams:
  mints: {source: a, events: {}}
  far: {source: b, events: {}}
  both: {source: [a, b], events: {}}
  slots: {source: a, state: {}}
projections:
  ledger:
    tables:
      accounts:
        key: [holder]
        columns: {holder: text, balance: numeric}
    apply:
      mints: RETURN;
`

func TestMistakesInAProjectionNameTheirLine(t *testing.T) {
	for _, c := range [][3]string{
		{"key: [holder]", "key: [holdr]", `:11: projections.ledger.tables.accounts.key[0]: accounts has no column "holdr"; did you mean "holder"?`},
		{"key: [holder]", "key: []", ":11: projections.ledger.tables.accounts.key: is empty"},
		{"key: [holder]", "key: [holder, holder]", "holder is in the list twice"},
		{"key: [holder]", "key: holder\n        indexes: [[holder, age]]", `:12: projections.ledger.tables.accounts.indexes[0][1]: accounts has no column "age"`},
		{"balance: numeric", "balance: number", `:12: projections.ledger.tables.accounts.columns.balance: cannot be "number"`},
		{"balance: numeric", "seen: {type: timestamp, default: Now}", "is taken from the clock"},
		{"      accounts:", "      far:", `the name "far" is taken by streams.far on line 4`},
		{"  ledger:", "  mints:", `:8: projections.mints: the name "mints" is taken`},
		{"mints: RETURN;", "mint: RETURN;", `:14: projections.ledger.apply.mint: there is no stream "mint"`},
		{"mints: RETURN;", "mints: ' '", "has no statements"},
		{"mints: RETURN;", "mints: {file: absent.sql}", "absent.sql: file does not exist"},
		{"mints: RETURN;", "slots: RETURN;", "slots is a state stream"},
		{"mints: RETURN;", "accounts: RETURN;", "reads event streams only"},
		{"mints: RETURN;", "both: RETURN;", "name the stream of one, such as both_a"},
		{"mints: RETURN;", "mints: RETURN;\n      far: RETURN;", ":15: projections.ledger.apply.far: far is on the source b and mints on a"},
	} {
		_, err := config.Parse("indexerd.yaml", []byte(strings.Replace(withProjection, c[0], c[1], 1)))
		if err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%s: got %v, want %s", c[1], err, c[2])
		}
	}
}

func TestTheOrderOfColumnsIsPartOfAProjectionsDigest(t *testing.T) {
	digest := func(text string) string {
		cfg, err := config.Parse("indexerd.yaml", []byte(text))
		if err != nil {
			t.Fatal(err)
		}
		return cfg.Projections[0].Digest()
	}
	if digest(withProjection) == digest(strings.Replace(withProjection, "holder: text, balance: numeric", "balance: numeric, holder: text", 1)) {
		t.Error("the digests are the same")
	}
}
