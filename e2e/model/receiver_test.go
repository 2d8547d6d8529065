package model_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/indexerd/indexerd/internal/deliver"
)

// A follower keeps a copy of a table, as docs/delivery.md says to.
type follower struct {
	name, table string
	// key is that of a state table or rollup, and columns those that are compared.
	key            []string
	columns, where string
	// watches says that it uses Watch, and not a webhook. tail says that it does not ask for history.
	watches, tail bool

	rows   map[string]row
	cursor string
}

func newFollowers() []*follower {
	const candles = "tag, minute, low, high, open, close"
	return []*follower{
		{name: "trades", table: "trades_a"},
		{name: "tail", table: "trades_a", columns: "_height, _index, account, amount", tail: true},
		{name: "previews", table: "trades_b", where: "amount > 5"},
		{name: "items", table: "fills"},
		{name: "children", table: "swaps"},
		{name: "lookups", table: "marks", where: "pool > 3"},
		{name: "state", table: "slots", key: []string{"key"}, where: "amount > 5"},
		{name: "mirror", table: "accounts", key: []string{"key"}},
		{name: "groups", table: "candles", key: []string{"tag", "minute"}, columns: candles},
		{name: "total", table: "fees", columns: "fee, largest, swaps"},
		{name: "projected", table: "purses", key: []string{"holder"}, columns: "holder, balance"},
		{name: "extra", table: "spare"},
		{name: "event watcher", table: "trades_a", watches: true},
		{name: "group watcher", table: "large", key: []string{"account"}, columns: "account, trades", watches: true},
	}
}

type row map[string]json.RawMessage

func (r row) id(columns ...string) (id string) {
	for _, column := range columns {
		id += string(r[column]) + " "
	}
	return id
}

// compare goes by position. Of two whole numbers, the longer is the greater.
func (r row) compare(other row) int {
	by := func(column string) int {
		return cmp.Or(cmp.Compare(len(r[column]), len(other[column])), cmp.Compare(r.id(column), other.id(column)))
	}
	return cmp.Or(by("_height"), by("_index"))
}

func (f *follower) apply(body []byte) error {
	var m struct {
		Type, Cursor  string
		From, To      row
		Rows, Deleted []row
	}
	if err := json.Unmarshal(body, &m); err != nil {
		return err
	}
	const keyed = "key "
	switch m.Type {
	case "insert":
		for _, r := range m.Rows {
			f.rows[r.id("_height", "_index", "_item")] = r
		}
	case "rewind":
		maps.DeleteFunc(f.rows, func(_ string, r row) bool { return r.compare(m.From) >= 0 && r.compare(m.To) <= 0 })
	case "update":
		for _, r := range m.Deleted {
			delete(f.rows, keyed+r.id(f.key...))
		}
		for _, r := range m.Rows {
			f.rows[keyed+r.id(f.key...)] = r
		}
	case "rebuild":
		maps.DeleteFunc(f.rows, func(id string, _ row) bool { return strings.HasPrefix(id, keyed) })
	}
	f.cursor = m.Cursor
	return nil
}

// A receiver serves the followers' webhooks and runs their Watch calls. It refuses some posts, and takes others but answers with an error.
type receiver struct {
	t   *testing.T
	url string

	mu        sync.Mutex // guards the rest
	followers []*follower
	dice      *rand.Rand
	taken     map[string]bool
	down      bool
	// refusals counts the cursors that Watch refused.
	refusals int
	// restoredFinal is the highest final height of a backup that was restored. No row up to there is sent again without history.
	restoredFinal int64
}

func newReceiver(t *testing.T, seed uint64) *receiver {
	r := &receiver{t: t, followers: newFollowers(), dice: rand.New(rand.NewPCG(seed, 3)), taken: map[string]bool{}}
	for _, f := range r.followers {
		f.rows = map[string]row{}
	}
	server := httptest.NewServer(r)
	t.Cleanup(server.Close)
	r.url = server.URL
	return r
}

func (r *receiver) with(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

func (r *receiver) follower(name string) *follower {
	return r.followers[slices.IndexFunc(r.followers, func(f *follower) bool { return f.name == name })]
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	body, err := io.ReadAll(request.Body)
	r.mu.Lock()
	defer r.mu.Unlock()
	luck := r.dice.IntN(30)
	if err != nil || r.down || luck == 0 {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	id := request.Header.Get("Webhook-Id")
	if !r.taken[id] {
		r.taken[id] = true
		if err := r.follower(request.URL.Path[1:]).apply(body); err != nil {
			r.t.Errorf("%v: %s", err, body)
		}
	}
	if luck == 1 {
		w.WriteHeader(http.StatusInternalServerError)
	}
}

// present returns the followers whose tables are in the config.
func (r *receiver) present(s settings) []*follower {
	return slices.DeleteFunc(slices.Clone(r.followers), func(f *follower) bool { return f.table == "spare" && !s.Spare })
}

// webhooks returns that section of the config.
func (r *receiver) webhooks(s settings) string {
	yaml := "webhooks:\n"
	for _, f := range r.present(s) {
		if !f.watches {
			yaml += fmt.Sprintf("  %s: {stream: %s, url: %s/%[1]s, history: %[4]t, where: %q}\n", f.name, f.table, r.url, !f.tail, cmp.Or(f.where, "true"))
		}
	}
	return yaml
}

// watch keeps the followers that use Watch connected to a daemon's hub, until ctx ends.
func (r *receiver) watch(ctx context.Context, hub *deliver.Hub) {
	var calls sync.WaitGroup
	for _, f := range r.followers {
		calls.Go(func() {
			for f.watches && ctx.Err() == nil {
				r.watchOnce(ctx, hub, f)
				time.Sleep(20 * time.Millisecond)
			}
		})
	}
	calls.Wait()
}

func (r *receiver) watchOnce(ctx context.Context, hub *deliver.Hub, f *follower) {
	var cursor string
	r.with(func() { cursor = f.cursor })
	err := hub.Watch(ctx, f.table, cursor, true, func(m *deliver.Message) (err error) {
		r.with(func() { err = f.apply(m.JSON()) })
		return err
	})
	if errors.Is(err, deliver.ErrCursorExpired) {
		r.with(func() {
			r.refusals++
			f.cursor = ""
			clear(f.rows)
		})
	}
}

// copies pairs the query for what each follower should hold with one for what it holds.
func (r *receiver) copies(s settings) map[string]string {
	r.mu.Lock()
	defer r.mu.Unlock()
	pairs := map[string]string{}
	for _, f := range r.present(s) {
		where := cmp.Or(f.where, "true")
		if f.tail {
			where = fmt.Sprintf("_height > greatest(%d, (SELECT (place::json #>> '{cursor,above}')::bigint FROM public_indexerd.cursors WHERE reader = '%s'))", r.restoredFinal, f.name)
		}
		rows, err := json.Marshal(slices.AppendSeq([]row{}, maps.Values(f.rows)))
		must(r.t, err)
		columns := cmp.Or(f.columns, "*")
		held := "true"
		if f.tail {
			held = fmt.Sprintf("_height > %d", r.restoredFinal)
		}
		table := fmt.Sprintf("/* the copy of %s */ SELECT %s FROM %s WHERE %s", f.name, columns, f.table, where)
		pairs[table] = fmt.Sprintf("SELECT %s FROM json_populate_recordset(NULL::%s, '%s') WHERE %s", columns, f.table, rows, held)
	}
	return pairs
}
