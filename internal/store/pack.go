package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/source"
)

// segmentBytes bounds a segment before compression, unless one record is larger.
const segmentBytes = 1 << 20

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

// Compress makes a zstd frame, which Decompress reads.
func Compress(data []byte) []byte {
	p := packers.Get().(*packer)
	defer packers.Put(p)
	return p.encoder.EncodeAll(data, make([]byte, 0, len(data)/4))
}

// Decompress is the inverse of Compress.
func Decompress(frame []byte) ([]byte, error) { return decompressor.DecodeAll(frame, nil) }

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
			packed.pending = append(packed.pending, records[0])
			records = records[1:]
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
	s := segment{Range: Range{records[0].Position, records[len(records)-1].Position}}
	head := make([]byte, 0, 4*binary.MaxVarintLen64)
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
		return nil, pg.Permanent("%w: %w", errCorrupt, err)
	}
	var r source.Raw
	for len(b) > 0 {
		var steps [4]int64
		for i := range steps {
			step, n := binary.Varint(b)
			if n <= 0 {
				return nil, pg.Permanent("%w", errCorrupt)
			}
			steps[i] = step
			b = b[n:]
		}
		if steps[3] < 0 || steps[3] > int64(len(b)) {
			return nil, pg.Permanent("%w", errCorrupt)
		}
		r.Height += steps[0]
		r.Index += steps[1]
		r.Time = time.UnixMicro(r.Time.UnixMicro() + steps[2])
		r.Data = b[:steps[3]:steps[3]]
		b = b[steps[3]:]
		records = append(records, r)
	}
	return records, nil
}

// Add appends later events.
func (p *Packed) Add(later Packed) {
	p.segments = append(p.segments, later.segments...)
	p.pending = append(p.pending, later.pending...)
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
		records, err = s.unpack(records)
		if err != nil {
			return nil, err
		}
	}
	if len(p.pending) > 0 {
		records = append(records, p.pending...)
		slices.SortFunc(records, func(a, b source.Raw) int { return a.Compare(b.Position) })
	}
	return records, nil
}
