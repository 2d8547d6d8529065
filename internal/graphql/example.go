package graphql

import (
	"context"
	_ "embed"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

//go:embed graphiql.html
var graphiqlHTML string

// serveGraphiQL opens the editor on a query that works.
func (s *Server) serveGraphiQL(w http.ResponseWriter, r *http.Request) {
	query := "{ _meta { stream checkpoint_height head_height } }"
	examples, _ := s.Examples(r.Context()) // running the query will tell of an outage
	for _, stream := range s.engine.config.Load().Streams {
		if example, served := examples[stream.Name]; served {
			query = example
			break
		}
	}
	// A template would make the linker keep every method of every type, which is an eighth of the program.
	literal, _ := json.Marshal(query, jsontext.EscapeForHTML(true)) // GraphQL's names are ASCII
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	_, _ = io.WriteString(w, strings.Replace(graphiqlHTML, "DEFAULT_QUERY", string(literal), 1)) // the client may have left
}

// Examples returns a query for the newest rows of each stream that the API serves.
func (s *Server) Examples(ctx context.Context) (map[string]string, error) {
	e := s.engine
	current, err := e.schemaSince(ctx, time.Now().Add(-catalogAge))
	if err != nil {
		return nil, err
	}
	examples := map[string]string{}
	for _, stream := range e.config.Load().Streams {
		t := current.tables[graphqlName(stream.Table)]
		if t == nil || !stream.GraphQL {
			continue
		}
		order := "[{_height: desc}, {_index: desc}]"
		if stream.State.Present() {
			order = "{_height: desc}"
		}
		var fields []string
		for _, c := range t.columns {
			fields = append(fields, c.name)
		}
		examples[stream.Name] = fmt.Sprintf("{\n  %s(order_by: %s, limit: %d) {\n    %s\n  }\n}",
			t.name, order, min(10, current.limits.MaxRows), strings.Join(fields, "\n    "))
	}
	return examples, nil
}
