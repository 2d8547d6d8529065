package store

import (
	"bufio"
	"context"
	"io"
	"iter"
)

// copyHeader opens a binary COPY: a signature, no flags and no extensions.
const copyHeader = "PGCOPY\n\xff\r\n\x00\x00\x00\x00\x00\x00\x00\x00\x00"

// copyIn streams binary tuples, in pieces of any size, into a table, and returns how many there were.
func (t *tx) copyIn(ctx context.Context, target string, pieces iter.Seq[[]byte]) (int64, error) {
	if err := t.flush(ctx); err != nil {
		return 0, err
	}
	reader, writer := io.Pipe()
	written := make(chan struct{})
	go func() {
		defer close(written)
		// A failed write shows again in Flush.
		buffered := bufio.NewWriterSize(writer, 60<<10)
		_, _ = buffered.WriteString(copyHeader)
		for piece := range pieces {
			if _, err := buffered.Write(piece); err != nil {
				break
			}
		}
		_ = writer.CloseWithError(buffered.Flush())
	}()
	tag, err := t.conn.PgConn().CopyFrom(ctx, reader, "COPY "+target+" FROM STDIN (FORMAT binary)")
	_ = reader.Close()
	<-written
	return tag.RowsAffected(), err
}
