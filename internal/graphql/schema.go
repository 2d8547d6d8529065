package graphql

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/vektah/gqlparser/v2"
	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/gqlerror"

	"github.com/indexerd/indexerd/internal/config"
	plan "github.com/indexerd/indexerd/internal/table"
)

// A schema is the API for one config and one state of the tables. It never changes; a new one takes its place.
type schema struct {
	limits config.GraphQL
	tables map[string]*table
	// streams are the streams and rollups that _meta shows.
	streams []string
	sdl     string
	ast     *ast.Schema
	// problems say what was left out.
	problems []error

	// forcesRowSecurity says that a policy would hide rows of one of indexerd's own tables.
	forcesRowSecurity bool

	documents  cache[string, *ast.QueryDocument]
	statements cache[requestKey, *statement]
}

// SDL returns the schema that would serve the temporary tables in db.
// Names that clash and relations that cannot work are config errors.
func SDL(ctx context.Context, db Querier, cfg *config.Config, plans ...*plan.Plan) (string, error) {
	var shapes []byte
	if err := db.QueryRow(ctx, plannedSQL, tableNames(cfg)).Scan(&shapes); err != nil {
		return "", fmt.Errorf("reading the tables' columns: %w", err)
	}
	s, err := newSchema(&setup{cfg, findNeverNull(cfg, plans)}, shapes)
	if err != nil {
		return "", err
	}
	return s.sdl, errors.Join(s.problems...)
}

// CheckNames finds tables whose names clash in GraphQL, without a database.
func CheckNames(cfg *config.Config) error {
	types := reserved(builtinTypes()...)
	for _, d := range declarations(cfg) {
		if err := types.claimTable(d); err != nil {
			return d.At.Errorf("%v", err)
		}
	}
	return nil
}

// HasRelations reports whether a config has relations, which only SDL can check.
func HasRelations(cfg *config.Config) bool {
	return slices.ContainsFunc(declarations(cfg), func(d declaration) bool { return len(d.relations) > 0 })
}

// newSchema takes the answer to catalogSQL.
func newSchema(cfg *setup, catalogJSON []byte) (*schema, error) {
	found, err := parseCatalog(catalogJSON)
	if err != nil {
		return nil, err
	}
	tables, problems := model(cfg, found.Shapes)
	s := &schema{
		limits: cfg.GraphQL, tables: map[string]*table{}, streams: metaRows(cfg.Config), sdl: writeSDL(tables), problems: problems,
		forcesRowSecurity: found.ForcesRowSecurity,
	}
	for _, t := range tables {
		s.tables[t.name] = t
	}
	if s.ast, err = gqlparser.LoadSchema(&ast.Source{Input: s.sdl}); err != nil {
		return nil, fmt.Errorf("building the GraphQL schema: %w", err)
	}
	delete(s.ast.Directives, "defer") // the parser declares it, and nothing here implements it
	return s, nil
}

// prepare validates a request, and compiles it.
func (s *schema) prepare(r request) (*statement, gqlerror.List) {
	doc, errs := s.document(r.Query)
	if errs != nil {
		return nil, errs
	}
	op := doc.Operations.ForName(r.Operation)
	if op == nil {
		return nil, refusal(codeInvalid, nil, "the request needs a query, and an operationName that picks one of its operations")
	}
	vars, errs := s.variables(op, r.Variables)
	if errs != nil {
		return nil, errs
	}
	return s.compile(op, vars)
}
