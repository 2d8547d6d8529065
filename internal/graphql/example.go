package graphql

import (
	"context"
	"fmt"
	"strings"
	"time"
)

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
