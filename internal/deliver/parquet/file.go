package parquet

import (
	"bytes"
	"fmt"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress/zstd"
)

const (
	// fileBytes is the size at which a file is full. A file is made in memory, so that it needs no disk and goes up in one request.
	fileBytes = 32 << 20
	// groupBytes and batchBytes are the sizes of a row group and of a batch, before compression.
	groupBytes = 16 << 20
	batchBytes = 128 << 10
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
	content bytes.Buffer
	writer  *parquet.GenericWriter[any]
	// size is as of the last batch for bytes, and exact for rows.
	size

	// batch has the values of each column that the writer is yet to get. Their bytes are in held.
	batch [][]parquet.Value
	held  []byte
	// inBatch and inGroup count bytes.
	inBatch, inGroup int
}

// newFile keeps to the oldest kinds of page and encoding, which every engine reads.
func newFile(c columns) *file {
	options := []parquet.WriterOption{
		c.schema(), parquet.Compression(compression), parquet.DataPageVersion(1), parquet.DefaultEncoding(&parquet.Plain), parquet.DataPageStatistics(false),
	}
	// Bounds let a reader skip by height or time. Those of other columns are of little use, and may be huge.
	for i, name := range c.names {
		kind := c.types[i].node.Type().Kind()
		if kind != parquet.Int32 && kind != parquet.Int64 {
			options = append(options, parquet.SkipPageBounds(name))
		}
	}
	f := &file{types: c.types, batch: make([][]parquet.Value, len(c.types))}
	f.writer = parquet.NewGenericWriter[any](&f.content, options...)
	return f
}

func (f *file) reaches(most size) bool { return f.rows >= most.rows || f.bytes >= most.bytes }

// add copies a row as PostgreSQL sent it.
func (f *file) add(row [][]byte) error {
	const null, present = 0, 1 // Parquet's definition levels
	for i, sent := range row {
		f.inBatch += valueBytes + len(sent)
		if sent == nil {
			f.batch[i] = append(f.batch[i], parquet.NullValue().Level(0, null, i))
			continue
		}
		start := len(f.held)
		f.held = append(f.held, sent...)
		f.batch[i] = append(f.batch[i], f.types[i].value(f.held[start:]).Level(0, present, i))
	}
	f.rows++
	if f.inBatch < batchBytes {
		return nil
	}
	return f.writeBatch()
}

func (f *file) writeBatch() error {
	for i, column := range f.writer.ColumnWriters() {
		if _, err := column.WriteRowValues(f.batch[i]); err != nil {
			return fmt.Errorf("encoding a column: %w", err)
		}
		f.batch[i] = f.batch[i][:0]
	}
	f.held = f.held[:0]
	f.inGroup += f.inBatch
	f.inBatch = 0
	if f.inGroup >= groupBytes {
		f.inGroup = 0
		if err := f.writer.Flush(); err != nil {
			return fmt.Errorf("ending a row group: %w", err)
		}
	}
	f.bytes = f.writer.Size()
	return nil
}

func (f *file) finish() ([]byte, error) {
	if err := f.writeBatch(); err != nil {
		return nil, err
	}
	if err := f.writer.Close(); err != nil {
		return nil, fmt.Errorf("ending a file: %w", err)
	}
	return f.content.Bytes(), nil
}
