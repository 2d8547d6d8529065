package graphql

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"strconv"
	"sync/atomic"
	"time"

	gqlgen "github.com/99designs/gqlgen/graphql"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/vektah/gqlparser/v2/gqlerror"
	"golang.org/x/time/rate"

	"github.com/indexerd/indexerd/internal/config"
)

// An engine answers requests, with a schema that follows the config and the tables.
type engine struct {
	db     *database
	log    *slog.Logger
	config atomic.Pointer[config.Config]

	latest  atomic.Pointer[reading]
	reading chan struct{} // a lock, held while the catalog is read
	// logging keeps a client that repeats a failing query from filling the log.
	logging rate.Sometimes
}

// A reading is a schema and what it was made of.
type reading struct {
	schema  *schema
	config  *config.Config
	catalog []byte
	began   time.Time
}

// A request is an operation and its variables.
type request struct {
	query, operation string
	variables        map[string]any
	key              string // equal for equal requests
}

func newRequest(query, operation string, variables map[string]any) request {
	encoded, _ := json.Marshal(variables) // they were decoded from JSON
	return request{query, operation, variables, strconv.Quote(operation) + string(encoded) + query}
}

// schemaSince returns a schema for the current config, and for the tables as they were at some time after since.
// Nothing is read while no one asks.
func (e *engine) schemaSince(ctx context.Context, since time.Time) (*schema, error) {
	fresh := func(r *reading) bool { return r != nil && r.config == e.config.Load() && r.began.After(since) }
	if r := e.latest.Load(); fresh(r) {
		return r.schema, nil
	}
	select {
	case e.reading <- struct{}{}:
		defer func() { <-e.reading }()
	case <-time.After(e.config.Load().GraphQL.Timeout):
		return nil, errBusy
	}
	last := e.latest.Load()
	if fresh(last) {
		return last.schema, nil
	}
	r := &reading{config: e.config.Load(), began: time.Now()}
	columns, err := e.db.row(ctx, r.config, ownedSQL(r.config), tableNames(r.config))
	if err != nil {
		return nil, err
	}
	r.catalog = columns[0]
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

// prepare compiles a request. It looks at the tables again before it refuses one, which may name a column that is new.
func (e *engine) prepare(ctx context.Context, r request) (*statement, gqlerror.List) {
	now := time.Now()
	s, err := e.schemaSince(ctx, now.Add(-catalogAge))
	if err != nil {
		return nil, e.explain(err)
	}
	st, errs := s.prepare(ctx, r)
	if errs != nil && errs[0].Extensions["code"] == codeInvalid {
		if newer, err := e.schemaSince(ctx, now); err == nil && newer != s {
			return newer.prepare(ctx, r)
		}
	}
	return st, errs
}

func (s *schema) prepare(ctx context.Context, r request) (*statement, gqlerror.List) {
	if st, cached := s.statements.Get(ctx, r.key); cached {
		return st, nil
	}
	doc, errs := s.document(ctx, r.query)
	if errs != nil {
		return nil, errs
	}
	op := doc.Operations.ForName(r.operation)
	if op == nil {
		return nil, refusal(codeInvalid, nil, "the request needs a query, and an operationName that picks one of its operations")
	}
	vars, errs := s.variables(op, r.variables)
	if errs != nil {
		return nil, errs
	}
	st, errs := s.compile(op, vars)
	if errs == nil && len(r.key) <= maxCachedBytes && st.bytes <= 8*maxCachedBytes {
		s.statements.Add(ctx, r.key, st)
	}
	return st, errs
}

// answer runs a request's statement, and a new one if a table was swapped under that.
func (e *engine) answer(ctx context.Context, r request, st *statement) *gqlgen.Response {
	response, err := e.run(ctx, st)
	if class := errorClass(err); class == classAccess || class == classRollback {
		if _, err = e.schemaSince(ctx, time.Now()); err == nil {
			st, errs := e.prepare(ctx, r)
			if errs != nil {
				return &gqlgen.Response{Errors: errs}
			}
			response, err = e.run(ctx, st)
		}
	}
	if err != nil {
		return &gqlgen.Response{Errors: e.explain(err)}
	}
	return response
}

func (e *engine) run(ctx context.Context, st *statement) (*gqlgen.Response, error) {
	var columns [][]byte
	if st.sql != "" {
		var err error
		if columns, err = e.db.row(ctx, e.config.Load(), st.sql, st.args...); err != nil {
			return nil, err
		}
	}
	data := []byte{'{'}
	for i, r := range st.roots {
		member := r.constant
		if member == nil {
			member, columns = columns[0], columns[1:]
		}
		if member == nil {
			member = []byte("null")
		}
		data = append(append(appendString(appendComma(data, i), r.key), ':'), member...)
	}
	if parts := bytes.SplitN(data, []byte(overflowMark), 3); len(parts) > 1 {
		return &gqlgen.Response{Errors: refusal(codeLimit, nil, "%s", parts[1])}, nil
	}
	return &gqlgen.Response{Data: append(data, '}')}, nil
}

// The classes of PostgreSQL's error codes that matter here.
const (
	classData     = "22"
	classRollback = "40"
	classAccess   = "42" // a missing table, column or operator
	classLimit    = "54"
	queryCanceled = "57014"
)

func errorClass(err error) string {
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		return pgErr.Code[:2]
	}
	return ""
}

// explain tells the client what kind of error happened. Its text goes only to the log.
func (e *engine) explain(err error) gqlerror.List {
	pgErr, _ := errors.AsType[*pgconn.PgError](err)
	_, oversize := errors.AsType[*pgproto3.ExceededMaxBodyLenErr](err)
	switch {
	case errors.Is(err, errBusy), errors.Is(err, context.Canceled):
		return busy()
	case oversize, errorClass(err) == classLimit:
		return tooLarge()
	case pgErr != nil && pgErr.Code == queryCanceled:
		return refusal(codeTimeout, nil, "the query took longer than %s: filter and order by indexed columns", e.config.Load().GraphQL.Timeout)
	}
	e.logging.Do(func() { e.log.Error("GraphQL query failed", "error", err) })
	if errorClass(err) == classData {
		return refusal(codeInvalid, nil, "a value, pattern or cursor is not valid for its column, or a view failed to compute one")
	}
	return refusal(codeUnavailable, nil, "the database could not answer: try again")
}
