package main

import (
	"bytes"
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A receiver keeps a copy of each stream from its webhook's messages, as docs/delivery.md says to.
// It refuses some messages, and takes others but answers with an error.
type receiver struct {
	url string

	mu     sync.Mutex // guards the rest
	random *rand.Rand
	seen   map[string]bool
	copies map[string][]hookRow
}

type hookRow map[string]jsontext.Value

func (row hookRow) text(column string) string { return strings.Trim(string(row[column]), `"`) }

// join gives some columns with spaces between them.
func (row hookRow) join(columns []string) string {
	var values []string
	for _, column := range columns {
		values = append(values, row.text(column))
	}
	return strings.Join(values, " ")
}

// compare goes by position. Of two whole numbers, the longer is the greater.
func (row hookRow) compare(other hookRow) int {
	by := func(column string) int {
		return cmp.Or(cmp.Compare(len(row[column]), len(other[column])), bytes.Compare(row[column], other[column]))
	}
	return cmp.Or(by("_height"), by("_index"))
}

type hookMessage struct {
	Type    string    `json:"type"`
	Stream  string    `json:"stream"`
	Rows    []hookRow `json:"rows"`
	Deleted []hookRow `json:"deleted"`
	From    hookRow   `json:"from"`
	To      hookRow   `json:"to"`
}

func (s *soak) startReceiver() *receiver {
	r := &receiver{random: seeded("receiver"), seen: map[string]bool{}, copies: map[string][]hookRow{}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		var m hookMessage
		if err := json.UnmarshalRead(request.Body, &m); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		luck, id := r.random.IntN(200), request.Header.Get("webhook-id")
		if luck != 0 && !r.seen[id] {
			r.seen[id] = true
			r.apply(m)
			s.count("webhook " + m.Type + "s")
		}
		if luck <= 1 {
			w.WriteHeader(http.StatusInternalServerError)
			s.count("webhook failures")
		}
	}))
	s.cleanup(server.Close)
	r.url = server.URL
	return r
}

// apply does not key events by position, which would hide a rewind that never came.
func (r *receiver) apply(m hookMessage) {
	rows := r.copies[m.Stream]
	switch m.Type {
	case "rewind":
		rows = slices.DeleteFunc(rows, func(row hookRow) bool { return row.compare(m.From) >= 0 && row.compare(m.To) <= 0 })
	case "rebuild":
		rows = slices.DeleteFunc(rows, func(row hookRow) bool { return row["_index"] == nil }) // only events have an index
	case "update":
		for _, changed := range slices.Concat(m.Rows, m.Deleted) {
			rows = slices.DeleteFunc(rows, func(row hookRow) bool { return row.text("address") == changed.text("address") })
		}
	}
	r.copies[m.Stream] = append(rows, m.Rows...)
}

// rows gives some columns of a copy, with spaces between.
func (r *receiver) rows(stream string, columns []string) (rows []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, row := range r.copies[stream] {
		rows = append(rows, row.join(columns))
	}
	return rows
}

const (
	soakQuery = `{"query": "{ audit { net balances_drift activity_drift } transfers(order_by: {_height: desc}, limit: 20) { _tx value } accounts(limit: 20) { amount }` +
		` echoes(order_by: {_height: desc}, limit: 20) { _tx value }` +
		` behind: _meta(where: {stream: {_in: [\"transfers\", \"echoes\"]}, caught_up: {_eq: false}}) { stream } }"}`
	// soundAudit says that the rollups agree with their tables, as they must at every instant.
	soundAudit = `[{"net":"0","balances_drift":"0","activity_drift":"0"}]`

	queriesRight   = "queries right"
	queriesBehind  = "queries right, with a stream behind"
	queriesWrong   = "queries wrong or failed"
	queriesExcused = "queries lost to a kill or restart"
)

// queryGraphQL returns a step that asks the replicas in turn.
func (s *soak) queryGraphQL() func() {
	turn := 0
	return func() {
		turn++
		replica, began := &s.replicas[turn%len(s.replicas)], time.Now()
		d := replica.Load()
		if d == nil {
			return
		}
		answer, err := request("POST", "http://"+d.graphql+"/graphql", soakQuery)
		failed := err != nil || bytes.Contains(answer, []byte(`"errors"`))
		switch {
		case failed && (replica.Load() != d || began.UnixNano() < s.databaseBack.Load()):
			s.count(queriesExcused)
		case !failed && judgeAnswer(answer) != queriesWrong:
			s.count(judgeAnswer(answer))
		default:
			s.count(queriesWrong)
			fmt.Fprintf(os.Stderr, "%s GraphQL: %v %.300s\n", began.Format(time.TimeOnly), err, answer)
		}
	}
}

func judgeAnswer(answer []byte) string {
	data := parse[map[string]map[string]jsontext.Value](answer)["data"]
	audit := data["audit"]
	count := func(field string) int { return len(parse[[]struct{}](data[field])) }
	switch {
	case audit.Compact() != nil, string(audit) != soundAudit, count("transfers") != 20, count("accounts") != 20:
		return queriesWrong
	case count("behind") > 0:
		return queriesBehind
	case !bytes.Equal(data["transfers"], data["echoes"]): // they have the same logs, and commit together while both are caught up
		return queriesWrong
	}
	return queriesRight
}

func (s *soak) judgeQueries() {
	right, wrong := s.counted(queriesRight), s.counted(queriesWrong)
	s.judge("GraphQL, with rollups and whole blocks audited in each query", fmt.Sprint(right, " right"), "", fmt.Sprint(wrong, " wrong or failed"), "none", right > 0 && wrong == 0)
}
