package testkit

import (
	"slices"
	"testing"
)

func TestEachDatabaseIsFresh(t *testing.T) {
	for range 2 {
		got := Rows(t, Postgres(t), "CREATE TABLE t AS SELECT 1 AS a, NULL AS b, true AS c; SELECT * FROM t")
		if want := []string{"1||t"}; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
