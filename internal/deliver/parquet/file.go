package parquet

import (
	"bytes"
	"fmt"
	"runtime"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress/zstd"

	"github.com/indexerd/indexerd/internal/source"
)

const (
	// fileBytes is the size at which a file is full. A file is made in memory, so that it needs no disk and goes up in one request.
	fileBytes = 32 << 20
	// groupBytes and batchBytes are the sizes of a row group and of a batch, before compression.
	groupBytes = 16 << 20
	batchBytes = 512 << 10
	// dictionaryBytes is where a column's dictionary gives way to plain values, as in Parquet's own writer.
	dictionaryBytes = 1 << 20
	// valueBytes is what any value counts for beyond its length, so that NULLs fill a batch too.
	valueBytes = 8
)

var compression = &zstd.Codec{Level: zstd.SpeedFastest}

// A size is a limit on a file.
type size struct{ rows, bytes int64 }

// withSlack returns the limit for a file that has been full before, so that a few late rows do not split off a tiny file.
func (s size) withSlack() size { return size{rows: s.rows + s.rows/2, bytes: s.bytes + s.bytes/2} }

// A file is the content of a Parquet file that is being made.
type file struct {
	types   []columnType
	content pieces
	writer  *parquet.GenericWriter[any]
	// size is as of the last batch for bytes, and exact for rows.
	size

	// One batch is filled while the other is encoded. Until that is done, it alone uses the writer and inGroup.
	filling, spare *batch
	encoding       source.Group
	// inGroup counts the bytes of the last row group.
	inGroup int
}

// pieces are the bytes of a file. One buffer would be copied each time it grew, and take twice the memory.
type pieces [][]byte

func (p *pieces) Write(piece []byte) (int, error) {
	*p = append(*p, bytes.Clone(piece))
	return len(piece), nil
}

// A batch has the values of each column that the writer is yet to get. Their bytes are in held.
type batch struct {
	columns [][]parquet.Value
	held    []byte
	bytes   int
}

func newBatch(columns int) *batch { return &batch{columns: make([][]parquet.Value, columns)} }

// newFile keeps to the kinds of page and encoding that other writers use by default, which every engine reads.
func newFile(c columns) *file {
	options := []parquet.WriterOption{
		c.schema(), parquet.Compression(compression), parquet.DataPageVersion(1), parquet.DataPageStatistics(false),
		parquet.DefaultEncoding(&parquet.Plain), parquet.DefaultEncodingFor(parquet.ByteArray, &parquet.RLEDictionary), parquet.DictionaryMaxBytes(dictionaryBytes),
	}
	// Bounds let a reader skip by height or time. Those of other columns are of little use, and may be huge.
	for i, name := range c.names {
		kind := c.types[i].node.Type().Kind()
		if kind != parquet.Int32 && kind != parquet.Int64 {
			options = append(options, parquet.SkipPageBounds(name))
		}
	}
	f := &file{types: c.types, filling: newBatch(len(c.types)), spare: newBatch(len(c.types))}
	f.writer = parquet.NewGenericWriter[any](&f.content, options...)
	return f
}

func (f *file) reaches(most size) bool { return f.rows >= most.rows || f.bytes >= most.bytes }

// add copies a row as PostgreSQL sent it.
func (f *file) add(row [][]byte) error {
	const null, present = 0, 1 // Parquet's definition levels
	b := f.filling
	for i, sent := range row {
		b.bytes += valueBytes + len(sent)
		if sent == nil {
			b.columns[i] = append(b.columns[i], parquet.NullValue().Level(0, null, i))
			continue
		}
		start := len(b.held)
		b.held = append(b.held, sent...)
		b.columns[i] = append(b.columns[i], f.types[i].value(b.held[start:]).Level(0, present, i))
	}
	f.rows++
	if b.bytes < batchBytes {
		return nil
	}
	return f.turn()
}

// turn begins to encode the batch that has been filled, once the one before it is done.
func (f *file) turn() error {
	if err := f.encoding.Wait(); err != nil {
		return err
	}
	full := f.filling
	f.bytes = f.writer.Size() + int64(full.bytes)
	f.filling, f.spare = f.spare, full
	f.encoding.Go(func() error { return f.encode(full) })
	return nil
}

// encode empties a batch into the writer.
func (f *file) encode(b *batch) error {
	var columns source.Group
	columns.SetLimit(runtime.GOMAXPROCS(0))
	for i, column := range f.writer.ColumnWriters() {
		columns.Go(func() error {
			_, err := column.WriteRowValues(b.columns[i])
			b.columns[i] = b.columns[i][:0]
			return err
		})
	}
	if err := columns.Wait(); err != nil {
		return fmt.Errorf("encoding a column: %w", err)
	}
	f.inGroup += b.bytes
	b.held = b.held[:0]
	b.bytes = 0
	if f.inGroup < groupBytes {
		return nil
	}
	f.inGroup = 0
	if err := f.writer.Flush(); err != nil {
		return fmt.Errorf("ending a row group: %w", err)
	}
	return nil
}

func (f *file) finish() (pieces, error) {
	if err := f.turn(); err != nil {
		return nil, err
	}
	if err := f.encoding.Wait(); err != nil {
		return nil, err
	}
	if err := f.writer.Close(); err != nil {
		return nil, fmt.Errorf("ending a file: %w", err)
	}
	return f.content, nil
}
