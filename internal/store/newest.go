package store

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/pg"
)

// Newest returns a stream's newest rows as JSON objects, for display: every value is text, cut short if long.
func (s *Store) Newest(ctx context.Context, stream string, limit int) ([]json.RawMessage, error) {
	return pg.Read(ctx, s.DB, "reading the newest rows of "+stream, func(ctx context.Context, tx *pg.Tx) ([]json.RawMessage, error) {
		st, err := Load(ctx, tx, stream)
		if err != nil || st.Serving.ID == 0 {
			return nil, err
		}
		def := st.Serving.Definition
		newest := "ORDER BY _height DESC, _index DESC LIMIT $1"
		args := []any{limit}
		if def.IsState() {
			// State has no index by height, but the log knows which keys changed last.
			keys, err := pg.Collect(ctx, tx, pgx.RowTo[string], tx.SQL(`SELECT unnest(keys[1:$2]) FROM (
				SELECT keys FROM book.changes WHERE stream = $1 AND keys IS NOT NULL ORDER BY sequence DESC LIMIT $2) AS c`), stream, limit)
			if err != nil {
				return nil, err
			}
			newest = "WHERE " + anyKey(def) + " ORDER BY _height DESC LIMIT $2"
			args = []any{keys, limit}
		}
		texts := pg.Join(def.Names(), ", ", func(name string) string { return fmt.Sprintf("left(%s::text, 300) AS %[1]s", pg.Quote(name)) })
		return pg.Collect(ctx, tx, pgx.RowTo[json.RawMessage],
			"SELECT to_json(_row.*) FROM (SELECT "+texts+" FROM (SELECT * FROM "+st.Table(tx.DB, st.Serving)+" "+newest+") AS _newest) AS _row", args...)
	})
}
