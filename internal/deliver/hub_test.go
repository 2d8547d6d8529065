package deliver

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/indexerd/indexerd/internal/derive/rollup"
	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/store/storetest"
	"github.com/indexerd/indexerd/internal/testkit"
)

// background runs work until the test ends.
func background(t *testing.T, work func(context.Context)) {
	var running sync.WaitGroup
	running.Go(func() { work(t.Context()) })
	t.Cleanup(running.Wait)
}

func TestCommitsAreNotified(t *testing.T) {
	f := newFixture(t, events)
	var heard atomic.Pointer[notice]
	background(t, func(ctx context.Context) {
		_ = f.hub.listen(ctx, func(n notice) { heard.Store(&n) }) // it fails only by ending
	})
	height := int64(-1)
	testkit.Eventually(t, "a notice", func() bool {
		height++
		f.Write(store.Heights(height, height), event(height, 0, "1"))
		last := heard.Load()
		return last != nil && last.Sequence > 0
	})
	testkit.Eventually(t, "the notice to equal the poll's", func() bool {
		polled, err := f.hub.poll(t.Context())
		must(t, err)
		return *heard.Load() == polled[0]
	})
}

func TestWatchBehindPgBouncer(t *testing.T) {
	f := newFixture(t, events)
	pooled := storetest.Open(t, testkit.PgBouncer(t, f.database, 4))
	if err := pooled.Listen(t.Context(), "commits", nil); !errors.Is(err, pg.ErrPooled) {
		t.Fatalf("Listen: %v", err)
	}
	hub := NewHub(pooled, defaultMemory)
	var woken, messages atomic.Int64
	background(t, func(ctx context.Context) { hub.Run(ctx, func(string) { woken.Add(1) }) })
	background(t, func(ctx context.Context) {
		err := hub.Watch(ctx, stream, "", false, func(*Message) error { messages.Add(1); return nil })
		if ctx.Err() == nil {
			t.Error(err)
		}
	})
	testkit.Eventually(t, "the start", func() bool { return messages.Load() == 1 })
	f.Write(store.Heights(0, 0), event(0, 0, "1"))
	testkit.Eventually(t, "the row", func() bool { return messages.Load() == 2 && woken.Load() == 1 })
}

func TestSentMessagesDoNotPileUp(t *testing.T) {
	f := newFixture(t, events)
	testkit.Rows(t, f.database, "ALTER TABLE public_indexerd.cursors SET (autovacuum_enabled = off, toast.autovacuum_enabled = off)")
	b := outbox{name: "hook", messages: make([]byte, maxBytes)}
	_, _ = rand.Read(b.messages) // it never fails
	const messages = 200
	for range messages {
		must(t, b.save(t.Context(), f.hub.db))
	}
	size, err := strconv.Atoi(testkit.Rows(t, f.database, "SELECT pg_total_relation_size('public_indexerd.cursors')")[0])
	if must(t, err); size > messages*maxBytes/4 {
		t.Errorf("the outbox takes %d bytes", size)
	}
}

func TestOnlyOneOwnerMovesAnOutbox(t *testing.T) {
	f := newFixture(t, events)
	for range 2 { // first a new one, then one that exists
		mine, _, err := loadOutbox(t.Context(), f.hub.db, "hook")
		must(t, err)
		theirs := mine
		must(t, mine.save(t.Context(), f.hub.db))
		if err := theirs.save(t.Context(), f.hub.db); !errors.Is(err, store.ErrConflict) {
			t.Errorf("the second save: %v", err)
		}
		theirs = mine
		id := nextID(mine.messageID)
		must(t, mine.saveMessageID(t.Context(), f.hub.db, id))
		if err := theirs.saveMessageID(t.Context(), f.hub.db, id); !errors.Is(err, store.ErrConflict) {
			t.Errorf("the second acknowledgement: %v", err)
		}
	}
}

func TestAnOutboxOfFormat1IsNotTakenForRestored(t *testing.T) {
	t.Parallel()
	database := testkit.Postgres(t)
	format1, err := os.ReadFile("../store/migrations/0001.sql")
	must(t, err)
	db := storetest.Open(t, database)
	testkit.Rows(t, database, db.SQL(`CREATE SCHEMA public_indexerd; CREATE TABLE book.format AS SELECT 1 AS version;`+string(format1)+`
		INSERT INTO book.cursors VALUES ('hook', 'things', 7, 3, '{"cursor":{"stream":"things","sequence":7,"above":5},"delivered":9}', 'id', 'body')`))
	must(t, store.New(db, rollup.Upkeep{}).Migrate(t.Context()))

	o, witness, err := loadOutbox(t.Context(), db, "hook")
	must(t, err)
	want := progress{Cursor: cursor{Stream: stream, Sequence: 7, Above: 5}, Delivered: 9}
	if witness != intact || o.progress != want || string(o.messages) != "body" {
		t.Errorf("witness %d, outbox %+v", witness, o)
	}
}

func TestAnotherChangeWithTheSameSequenceIsNews(t *testing.T) {
	f := newFixture(t, events)
	pollsNews := func() bool {
		notices, err := f.hub.poll(t.Context())
		must(t, err)
		return f.hub.note(notices[0])
	}
	f.Write(store.Heights(0, 0), event(0, 0, "1"))
	if !pollsNews() || pollsNews() {
		t.Fatal("a commit is not news exactly once")
	}
	// After a failover, a new commit can take the number of a lost one between two polls.
	testkit.Rows(t, f.database, "UPDATE public_indexerd.changes SET time = time + interval '1 second'")
	if !pollsNews() {
		t.Error("the new commit wakes no reader")
	}
}
