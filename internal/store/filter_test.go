package store_test

import (
	"fmt"
	"testing"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/store/storetest"
)

// watching is a stream that keeps the watched numbers, with one more column.
func watching(kind, column string) string {
	return fmt.Sprintf(`streams: {s: {source: chain, %s: {}, where: n IN (TABLE watched), columns: {n: {path: data, type: integer}, more: {sql: %q}}}}`, kind, column)
}

func TestBothTablesOfARebuildKeepTheSameEvents(t *testing.T) {
	f := storetest.New(t, watching("events", "1 / (n - 3)"))
	f.Rows("CREATE TABLE watched AS VALUES (1), (3)")
	old := f.Claim("s")
	old.Append(3, storetest.Event(1, 0, "1"), storetest.Event(2, 0, "2"), storetest.Event(3, 0, "3"))
	f.Rows("UPDATE watched SET column1 = 2 WHERE column1 = 1")

	f.Configure(watching("events", "n"))
	next := f.Claim("s")
	serving := f.TableOf(next.Claim, next.Claim.State().Serving.ID, old.Plan)
	serving.Append(5, storetest.Event(4, 0, "1"), storetest.Event(5, 0, "2"))
	f.Rows("UPDATE watched SET column1 = 1 WHERE column1 = 2")
	next.Replay()
	serving.Append(7, storetest.Event(6, 0, "1"), storetest.Event(7, 0, "2"))

	f.Expect("SELECT _height FROM s ORDER BY 1", "1", "5", "6")
	// The row at height 3 was quarantined, and so gets another try.
	f.Expect("SELECT _height FROM "+store.Aside(f.DB, next.Events.Build().ID)+" ORDER BY 1", "1", "3", "5", "6")
}

func TestARebuildKeepsTheSameKeys(t *testing.T) {
	f := storetest.New(t, watching("state", "0"))
	f.Rows("CREATE TABLE watched AS VALUES (1)")
	old := f.Claim("s")
	_, _, err := old.Keys.Replay(t.Context())
	f.Must(err)
	records := []source.Raw{
		{Position: source.Position{Height: 1}, Key: "1", Data: []byte("1")},
		{Position: source.Position{Height: 9}, Key: "2", Data: []byte("2")},
	}
	old.Put(records...)
	f.Rows("UPDATE watched SET column1 = 2")

	f.Configure(watching("state", "n"))
	next := f.Claim("s")
	_, _, err = next.Keys.Replay(t.Context())
	f.Must(err)
	f.Expect("SELECT key FROM "+store.Aside(f.DB, next.Keys.Build().ID), "1")
}
