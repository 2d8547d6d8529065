package store

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/klauspost/compress/zstd"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/table"
)

// segmentBytes bounds a segment before compression, unless one record is larger.
const segmentBytes = 1 << 20

// A Range is an inclusive range of positions.
type Range struct{ From, To source.Position }

// Heights returns the range of all positions in some heights.
func Heights(from, to int64) Range {
	return Range{source.Position{Height: from}, source.Position{Height: to, Index: math.MaxInt64}}
}

// Has reports whether a position is in the range.
func (r Range) Has(p source.Position) bool { return r.From.Compare(p) <= 0 && p.Compare(r.To) <= 0 }

func (r Range) args() []any { return []any{r.From.Height, r.From.Index, r.To.Height, r.To.Index} }

// A segment is a zstd frame of consecutive events. Each event is four varints (the steps in
// height, index and Unix microseconds from the one before, and a length) and then its data.
type segment struct {
	Range
	size int
	data []byte
}

// A packer compresses one segment at a time. Only as many exist as are in use at once.
type packer struct {
	encoder *zstd.Encoder
	output  bytes.Buffer
}

var (
	packers = sync.Pool{New: func() any {
		return &packer{encoder: must(zstd.NewWriter(nil,
			zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(segmentBytes), zstd.WithLowerEncoderMem(true), zstd.WithEncoderConcurrency(1)))}
	}}
	decompressor = must(zstd.NewReader(nil, zstd.WithDecoderConcurrency(0)))
)

func must[T any](made T, err error) T {
	if err != nil {
		panic(err)
	}
	return made
}

// Packed is raw events, ready to be stored.
type Packed struct {
	segments []segment
	pending  []source.Raw
}

// Pack compresses events. A pending one falls between two segments, so that it can arrive without moving its neighbours.
func Pack(records []source.Raw) Packed {
	var packed Packed
	for len(records) > 0 {
		n, size := 0, 0
		for ; n < len(records) && !records[n].Pending && (n == 0 || size+len(records[n].Data) <= segmentBytes); n++ {
			size += len(records[n].Data) + 4
		}
		if n == 0 {
			packed.pending, records = append(packed.pending, records[0]), records[1:]
			continue
		}
		packed.segments, records = append(packed.segments, packSegment(records[:n])), records[n:]
	}
	return packed
}

func packSegment(records []source.Raw) segment {
	p := packers.Get().(*packer)
	defer packers.Put(p)
	p.output.Reset()
	p.encoder.Reset(&p.output)
	s, head := segment{Range: Range{records[0].Position, records[len(records)-1].Position}}, make([]byte, 0, 4*binary.MaxVarintLen64)
	last := new(source.Raw)
	for i := range records {
		r := &records[i]
		head = head[:0]
		for _, n := range [...]int64{r.Height - last.Height, r.Index - last.Index, r.Time.UnixMicro() - last.Time.UnixMicro(), int64(len(r.Data))} {
			head = binary.AppendVarint(head, n)
		}
		s.size += must(p.encoder.Write(head)) + must(p.encoder.Write(r.Data)) // a buffer takes everything
		last = r
	}
	must(0, p.encoder.Close())
	s.data = bytes.Clone(p.output.Bytes())
	return s
}

var errCorrupt = errors.New("a raw segment is damaged; `indexerd checkpoint delete` fetches the stream again")

func (s segment) unpack(records []source.Raw) ([]source.Raw, error) {
	b, err := decompressor.DecodeAll(s.data, make([]byte, 0, min(uint(s.size), 2*segmentBytes)))
	if err != nil {
		return nil, permanent("%w: %w", errCorrupt, err)
	}
	var r source.Raw
	for len(b) > 0 {
		var steps [4]int64
		for i := range steps {
			var n int
			if steps[i], n = binary.Varint(b); n <= 0 {
				return nil, permanent("%w", errCorrupt)
			}
			b = b[n:]
		}
		if steps[3] < 0 || steps[3] > int64(len(b)) {
			return nil, permanent("%w", errCorrupt)
		}
		r.Height, r.Index, r.Time = r.Height+steps[0], r.Index+steps[1], time.UnixMicro(r.Time.UnixMicro()+steps[2])
		r.Data, b = b[:steps[3]:steps[3]], b[steps[3]:]
		records = append(records, r)
	}
	return records, nil
}

// Add appends later events.
func (p *Packed) Add(later Packed) {
	p.segments, p.pending = append(p.segments, later.segments...), append(p.pending, later.pending...)
}

// Bytes is the memory that p holds.
func (p Packed) Bytes() int {
	total := 256 * len(p.pending)
	for _, s := range p.segments {
		total += len(s.data)
	}
	return total
}

// Unpack is the inverse of Pack.
func (p Packed) Unpack() (records []source.Raw, err error) {
	for _, s := range p.segments {
		if records, err = s.unpack(records); err != nil {
			return nil, err
		}
	}
	if len(p.pending) > 0 {
		records = append(records, p.pending...)
		slices.SortFunc(records, func(a, b source.Raw) int { return a.Compare(b.Position) })
	}
	return records, nil
}

func scanSegment(row pgx.CollectableRow) (s segment, err error) {
	err = row.Scan(&s.From.Height, &s.From.Index, &s.To.Height, &s.To.Index, &s.size, &s.data)
	return s, err
}

// insertSegments goes by COPY, which streams them, where a statement's parameters would be copied whole.
func (t *tx) insertSegments(ctx context.Context, dataset int64, segments []segment) error {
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
	_, err := t.copyIn(ctx, t.sql("book.segments"), pieces)
	return err
}

// cutSegments removes the events of a range, and keeps the rest of the segments at its two ends.
func (t *tx) cutSegments(ctx context.Context, dataset int64, r Range) error {
	args := append(r.args(), dataset)
	t.queue(t.sql(`DELETE FROM book.segments WHERE dataset = $5
		AND (last_height, last_index) >= ($1, $2) AND (last_height, last_index) <= ($3, $4) AND (first_height, first_index) >= ($1, $2)`), args...)
	ends, err := collect(ctx, t, scanSegment, t.sql(`DELETE FROM book.segments WHERE dataset = $5 AND (first_height, first_index) <= ($3, $4)
		AND ctid = ANY (ARRAY(SELECT ctid FROM book.segments WHERE dataset = $5 AND (last_height, last_index) >= ($1, $2) ORDER BY last_height, last_index LIMIT 2))
		RETURNING first_height, first_index, last_height, last_index, size, data`), args...)
	if err != nil {
		return err
	}
	for _, end := range ends {
		records, err := end.unpack(nil)
		if err != nil {
			return err
		}
		from, to := r.Within(records)
		if err := t.insertSegments(ctx, dataset, append(Pack(records[:from]).segments, Pack(records[to:]).segments...)); err != nil {
			return err
		}
	}
	return nil
}

// Within returns the bounds of the part of sorted events that lies in the range.
func (r Range) Within(records []source.Raw) (from, to int) {
	compare := func(record source.Raw, p source.Position) int { return record.Compare(p) }
	from, _ = slices.BinarySearchFunc(records, r.From, compare)
	to, found := slices.BinarySearchFunc(records, r.To, compare)
	if found {
		to++
	}
	return from, to
}

// Events reads a dataset's raw events as a source.Fetcher would: all those of a prefix of the range, pending ones included.
func (s *Store) Events(ctx context.Context, dataset, from, to int64) (source.Batch, error) {
	var packed Packed
	err := s.inTx(ctx, "", func(ctx context.Context, t *tx) (err error) {
		// The prefix ends before the height in which the segments pass the size of a batch.
		err = t.scan(ctx, t.sql(`SELECT coalesce(min(greatest(first_height - 1, $2)) FILTER (WHERE before >= $4 OR n = 4096), $3) FROM (
				SELECT first_height, sum(size) OVER w - size AS before, row_number() OVER w AS n FROM book.segments
				WHERE dataset = $1 AND last_height >= $2 WINDOW w AS (ORDER BY last_height, last_index) ORDER BY last_height, last_index LIMIT 4096
			) AS s WHERE first_height <= $3`), []any{dataset, from, to, source.MaxBatchBytes}, &to)
		if err != nil {
			return err
		}
		packed.segments, err = collect(ctx, t, scanSegment, t.sql(`SELECT first_height, first_index, last_height, last_index, size, data FROM book.segments
			WHERE dataset = $1 AND first_height <= $3 AND last_height >= $2
			AND last_height <= coalesce((SELECT min(last_height) FROM book.segments WHERE dataset = $1 AND last_height > $3), $3)
			ORDER BY last_height, last_index`), dataset, from, to)
		if err != nil {
			return err
		}
		packed.pending, err = t.pendingIn(ctx, dataset, Heights(from, to))
		return err
	})
	if err != nil {
		return source.Batch{}, err
	}
	records, err := packed.Unpack()
	first, end := Heights(from, to).Within(records)
	return source.Batch{From: from, Seal: source.Seal{Height: to}, Records: records[first:end]}, err
}
