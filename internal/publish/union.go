package publish

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/pg"
)

// selectOf returns a view's statement. For a union it reports false until the tables of all members are in the schema.
//
// A union has the columns that all its tables have, and takes them by name: the tables are rebuilt one by one,
// so the same position can hold different columns.
func selectOf(ctx context.Context, tx *pg.Tx, schema string, view config.View) (statement string, complete bool, err error) {
	if len(view.Members) == 0 {
		return view.SQL, true, nil
	}
	tables := pg.Array(view.Members, func(member config.Stream) string { return pg.Quote(schema, member.Table) })
	columns, err := pg.Collect(ctx, tx, pgx.RowTo[[]string], `SELECT ARRAY(
			SELECT attname::text FROM pg_attribute WHERE attrelid = to_regclass(name) AND attnum > 0 AND NOT attisdropped ORDER BY attnum)
		FROM unnest($1::text[]) WITH ORDINALITY AS member (name, position) ORDER BY position`, tables)
	if err != nil {
		return "", false, fmt.Errorf("listing the columns of the tables of %s: %w", view.Name, err)
	}
	common := columns[0]
	for _, own := range columns[1:] {
		common = slices.DeleteFunc(common, func(name string) bool { return !slices.Contains(own, name) })
	}
	return view.UnionOf(pg.QuoteAll(common)), len(common) > 0, nil // every table has _height
}
