package graphql

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/vektah/gqlparser/v2/gqlerror"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/rowjson"
)

const (
	// catalogAge is how long the tables' shapes are trusted while queries succeed.
	catalogAge = time.Second
	// maxAttempts is how often a request is run while swaps of tables, or a read replica's recovery, get in its way.
	maxAttempts = 4
	// slowQuery is the time from which the log names an index that a query lacks.
	slowQuery = 200 * time.Millisecond
)

// An engine answers requests, with a schema that follows the config and the tables.
type engine struct {
	db     *database
	log    *slog.Logger
	config atomic.Pointer[setup]

	latest  atomic.Pointer[reading]
	reading *semaphore.Weighted // a lock, held while the catalog is read

	requests, statements, answers budget
	smallTurns, largeTurns        *semaphore.Weighted // at compiling

	// These keep a client that repeats a query from filling the log.
	loggingFailures, loggingAdvice rate.Sometimes
}

// A setup is a config, and what the plans of its streams add.
type setup struct {
	*config.Config
	neverNull neverNull
}

func newEngine(db *database, log *slog.Logger) *engine {
	return &engine{
		db:              db,
		log:             log,
		reading:         semaphore.NewWeighted(1),
		requests:        newBudget(requestsBytes, smallRequestBytes),
		statements:      newBudget(statementsBytes, smallRequestBytes),
		answers:         newBudget(answersBytes, smallAnswerBytes),
		smallTurns:      semaphore.NewWeighted(smallCompilations),
		largeTurns:      semaphore.NewWeighted(largeCompilations),
		loggingFailures: rate.Sometimes{Interval: time.Second},
		loggingAdvice:   rate.Sometimes{First: 10, Interval: 10 * time.Second},
	}
}

func (e *engine) timeout() time.Duration { return e.config.Load().GraphQL.Timeout }

// A reading is a schema and what it was made of.
type reading struct {
	schema  *schema
	config  *setup
	catalog []byte
	began   time.Time
}

// schemaSince returns a schema for the current config, and for the tables as they were at some time after since.
// Nothing is read while no one asks.
func (e *engine) schemaSince(ctx context.Context, since time.Time) (*schema, error) {
	fresh := func(r *reading) bool { return r != nil && r.config == e.config.Load() && r.began.After(since) }
	if r := e.latest.Load(); fresh(r) {
		return r.schema, nil
	}
	if err := await(ctx, e.reading, 1, e.timeout()); err != nil {
		return nil, err
	}
	defer e.reading.Release(1)
	last := e.latest.Load()
	if fresh(last) {
		return last.schema, nil
	}
	r := &reading{config: e.config.Load(), began: time.Now()}
	var err error
	r.catalog, err = e.readCatalog(ctx, r.config.Config)
	if err != nil {
		return nil, err
	}
	if last != nil && last.config == r.config && bytes.Equal(last.catalog, r.catalog) {
		r.schema = last.schema
	} else {
		if r.schema, err = newSchema(r.config, r.catalog); err != nil {
			return nil, err
		}
		for _, problem := range r.schema.problems {
			e.log.Warn("left out of the GraphQL schema", "error", problem)
		}
	}
	e.latest.Store(r)
	return r.schema, nil
}

// readCatalog tries again if a read replica cancels the statement.
func (e *engine) readCatalog(ctx context.Context, cfg *config.Config) (catalog []byte, err error) {
	for range maxAttempts {
		_, err = e.db.query(ctx, cfg, ownedCatalog(cfg), func(columns [][]byte) error {
			catalog = bytes.Clone(columns[0])
			return nil
		})
		if !hasState(err, classRollback) {
			break
		}
	}
	return catalog, err
}

// A prepared statement counts against the budget of statements until it is released.
type prepared struct {
	*statement
	release func()
}

// prepare compiles a request. It looks at the tables again before it refuses one, which may name a column that is new.
func (e *engine) prepare(ctx context.Context, r request) (prepared, gqlerror.List) {
	now := time.Now()
	s, err := e.schemaSince(ctx, now.Add(-catalogAge))
	if err != nil {
		return prepared{}, e.explain(err, "")
	}
	st, errs := e.compile(ctx, s, r)
	if codeOf(errs) == codeInvalid {
		if newer, err := e.schemaSince(ctx, now); err == nil && newer != s {
			return e.compile(ctx, newer, r)
		}
	}
	return st, errs
}

// compile keeps its turn until the statement has room, so that no statement waits uncounted.
func (e *engine) compile(ctx context.Context, s *schema, r request) (prepared, gqlerror.List) {
	turns, patience := e.smallTurns, roomPatience
	if r.size() > smallRequestBytes {
		turns, patience = e.largeTurns, e.timeout() // it holds up only other large requests
	}
	key := r.key()
	st, cached := s.statements.get(key)
	if !cached {
		if await(ctx, turns, 1, e.timeout()) != nil {
			return prepared{}, busy()
		}
		defer turns.Release(1)
		var errs gqlerror.List
		if st, errs = s.prepare(r); errs != nil {
			return prepared{}, errs
		}
		s.statements.add(key, st, st.size())
	}
	release, err := e.statements.take(ctx, st.size(), patience)
	if err != nil {
		return prepared{}, busy()
	}
	return prepared{st, release}, nil
}

// answer runs a request, and runs it again after a failure that may pass. It also says what can change the answer.
func (e *engine) answer(ctx context.Context, r request) (*response, triggers) {
	for attempt := 1; ; attempt++ {
		st, errs := e.prepare(ctx, r)
		if errs != nil {
			return failure(errs), triggers{unlogged: true}
		}
		answer, err := e.run(ctx, st.statement)
		st.release()
		if err == nil {
			return answer, st.triggers
		}
		if attempt == maxAttempts || !mayPass(err) {
			return failure(e.explain(err, st.advice)), st.triggers
		}
		if _, err := e.schemaSince(ctx, time.Now()); err != nil {
			return failure(e.explain(err, "")), st.triggers
		}
	}
}

var errTooLarge = errors.New("the answer is too large")

func (e *engine) run(ctx context.Context, st *statement) (*response, error) {
	if st.constant != nil {
		release, err := e.answers.take(ctx, len(st.constant), roomPatience)
		return &response{data: st.constant, release: release}, err
	}
	answer := new(response)
	took, err := e.db.query(ctx, e.config.Load().Config, st.query, func(columns [][]byte) (err error) {
		size, piece := readPiece(columns)
		if size > maxResponseBytes {
			return errTooLarge
		}
		if answer.data == nil {
			if answer.release, err = e.answers.take(ctx, size, roomPatience); err != nil {
				return err
			}
			answer.data = make([]byte, 0, size)
		}
		answer.data = append(answer.data, piece...)
		return nil
	})
	if took >= slowQuery && st.advice != "" {
		e.loggingAdvice.Do(func() {
			e.log.Warn("a GraphQL query was slow: "+st.advice, "took", took.Round(time.Millisecond).String())
		})
	}
	if err != nil {
		answer.done()
		return nil, err
	}
	if parts := bytes.SplitN(answer.data, []byte(overflowMark), 3); len(parts) > 1 {
		answer.done()
		return failure(refusal(codeLimit, nil, "%s", parts[1])), nil
	}
	answer.data = rowjson.AppendCompact(answer.data[:0], answer.data)
	return answer, nil
}
