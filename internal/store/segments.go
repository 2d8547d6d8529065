package store

import (
	"context"
	"encoding/binary"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/table"
)

func scanSegment(row pgx.CollectableRow) (s segment, err error) {
	err = row.Scan(&s.From.Height, &s.From.Index, &s.To.Height, &s.To.Index, &s.size, &s.data)
	return s, err
}

// insertSegments goes by COPY, which streams the segments, where a statement's parameters would be copied whole.
func insertSegments(ctx context.Context, tx *pg.Tx, dataset int64, segments []segment) error {
	if len(segments) == 0 {
		return nil
	}
	const columns = 7
	var pieces [][]byte
	for _, s := range segments {
		head := binary.BigEndian.AppendUint16(nil, columns)
		for _, n := range [...]int64{dataset, s.From.Height, s.From.Index, s.To.Height, s.To.Index, int64(s.size)} {
			head = table.AppendInt64(head, n)
		}
		pieces = append(pieces, table.AppendLength(head, len(s.data)), s.data)
	}
	if _, err := tx.CopyIn(ctx, tx.SQL("book.segments"), pieces); err != nil {
		return fmt.Errorf("storing raw records: %w", err)
	}
	return nil
}

// cutSegments removes the events of a range, and keeps the rest of the segments at its two ends.
func cutSegments(ctx context.Context, tx *pg.Tx, dataset int64, r Range) error {
	args := append(r.args(), dataset)
	tx.Queue(tx.SQL(`DELETE FROM book.segments WHERE dataset = $5
		AND (last_height, last_index) >= ($1, $2) AND (last_height, last_index) <= ($3, $4) AND (first_height, first_index) >= ($1, $2)`), args...)
	ends, err := pg.Collect(ctx, tx, scanSegment, tx.SQL(`DELETE FROM book.segments WHERE dataset = $5 AND (first_height, first_index) <= ($3, $4)
		AND ctid = ANY (ARRAY(SELECT ctid FROM book.segments WHERE dataset = $5 AND (last_height, last_index) >= ($1, $2) ORDER BY last_height, last_index LIMIT 2))
		RETURNING first_height, first_index, last_height, last_index, size, data`), args...)
	if err != nil {
		return fmt.Errorf("removing raw records: %w", err)
	}
	for _, end := range ends {
		records, err := end.unpack(nil)
		if err != nil {
			return err
		}
		from, to := r.Within(records)
		kept := append(Pack(records[:from]).segments, Pack(records[to:]).segments...)
		if err := insertSegments(ctx, tx, dataset, kept); err != nil {
			return err
		}
	}
	return nil
}

// Events reads a dataset's raw events as a source.Fetcher would: all those of a prefix of the range, pending ones included.
func (s *Store) Events(ctx context.Context, dataset, from, to int64) (source.Batch, error) {
	var packed Packed
	err := s.DB.InTx(ctx, "reading raw records", func(ctx context.Context, tx *pg.Tx) (err error) {
		packed, to, err = readPacked(ctx, tx, dataset, from, to)
		return err
	})
	if err != nil {
		return source.Batch{}, err
	}
	// The connection is free again while the records are unpacked.
	batch, err := packed.batch(from, to)
	return batch, pg.Blame("reading raw records", err)
}

func readEvents(ctx context.Context, tx *pg.Tx, dataset, from, to int64) (source.Batch, error) {
	packed, to, err := readPacked(ctx, tx, dataset, from, to)
	if err != nil {
		return source.Batch{}, fmt.Errorf("reading raw records: %w", err)
	}
	return packed.batch(from, to)
}

// readPacked returns the segments and pending records of a prefix of a range, and the prefix's last height.
func readPacked(ctx context.Context, tx *pg.Tx, dataset, from, to int64) (packed Packed, through int64, err error) {
	// The prefix ends before the height in which the segments pass the size of a batch.
	err = tx.Scan(ctx, tx.SQL(`SELECT coalesce(min(greatest(first_height - 1, $2)) FILTER (WHERE before >= $4 OR n = 4096), $3) FROM (
			SELECT first_height, sum(size) OVER w - size AS before, row_number() OVER w AS n FROM book.segments
			WHERE dataset = $1 AND last_height >= $2 WINDOW w AS (ORDER BY last_height, last_index) ORDER BY last_height, last_index LIMIT 4096
		) AS s WHERE first_height <= $3`), []any{dataset, from, to, source.MaxBatchBytes}, &through)
	if err != nil {
		return packed, 0, err
	}
	pg.Gather(tx.Queue(tx.SQL(`SELECT first_height, first_index, last_height, last_index, size, data FROM book.segments
		WHERE dataset = $1 AND first_height <= $3 AND last_height >= $2
		AND last_height <= coalesce((SELECT min(last_height) FROM book.segments WHERE dataset = $1 AND last_height > $3), $3)
		ORDER BY last_height, last_index`), dataset, from, through), &packed.segments, scanSegment)
	packed.pending, err = pendingIn(ctx, tx, dataset, Heights(from, through))
	return packed, through, err
}

// batch unpacks the events of some heights.
func (p Packed) batch(from, to int64) (source.Batch, error) {
	records, err := p.Unpack()
	first, end := Heights(from, to).Within(records)
	return source.Batch{From: from, Seal: source.Seal{Height: to}, Records: records[first:end]}, err
}
