package store

import (
	"context"
	"io"
	"net"
	"strings"
)

// copyHeader opens a binary COPY: a signature, no flags and no extensions.
const copyHeader = "PGCOPY\n\xff\r\n\x00\x00\x00\x00\x00\x00\x00\x00\x00"

// copyIn sends binary tuples, in pieces of any size, into a table, and returns how many there were.
func (t *tx) copyIn(ctx context.Context, target string, pieces net.Buffers) (int64, error) {
	if err := t.flush(ctx); err != nil {
		return 0, err
	}
	tag, err := t.conn.PgConn().CopyFrom(ctx, io.MultiReader(strings.NewReader(copyHeader), &pieces), "COPY "+target+" FROM STDIN (FORMAT binary)")
	return tag.RowsAffected(), err
}
