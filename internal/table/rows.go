package table

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/value"
)

// An Origin says which record, and which element of its `each`, a row comes from.
type Origin struct {
	source.Position
	Key  string // a state record's
	Item int32
}

// MaxKeyBytes is the longest key of a state record that an index can hold.
const MaxKeyBytes = 2000

// A Row is one tuple in PostgreSQL's binary COPY format.
type Row struct {
	Origin
	Tuple []byte
}

// A Reject is a record or row for the quarantine.
type Reject struct {
	Origin
	Tx, Reason string
}

// Output gathers what records yield.
type Output struct {
	Rows    []Row
	Rejects []Reject
	Skips   int
	// Misfits are the first few of the skips that were a source.Misfit.
	Misfits []Reject
	// Itemless counts the good records whose `each` has no element.
	Itemless int
	// Bytes is the size of the tuples.
	Bytes int

	// free is the unused end of the block that the last tuples share.
	free []byte
}

// Append adds what later records have yielded.
func (out *Output) Append(later Output) {
	out.Rows = append(out.Rows, later.Rows...)
	out.Rejects = append(out.Rejects, later.Rejects...)
	out.Skips += later.Skips
	out.Misfits = append(out.Misfits, later.Misfits...)
	out.Itemless += later.Itemless
	out.Bytes += later.Bytes
}

// Add adds the rows of a record, given what its feed's Decode returned.
func (p *Plan) Add(out *Output, raw source.Raw, record source.Record, err error) {
	if errors.Is(err, source.ErrSkip) {
		out.skip(raw, err)
		return
	}
	origin := Origin{Position: raw.Position, Key: raw.Key}
	if len(raw.Key) > MaxKeyBytes {
		err = fmt.Errorf("its key is longer than %d bytes", MaxKeyBytes)
	}
	items := []value.Value{{}}
	if err == nil && p.each != nil {
		items, err = p.items(record.Value)
	}
	if err != nil {
		out.Rejects = append(out.Rejects, Reject{Origin: origin, Tx: record.Tx, Reason: err.Error()})
		return
	}
	if len(items) == 0 {
		out.Itemless++
	}
	for i, item := range items {
		origin.Item = int32(i)
		tuple, err := p.appendTuple(out.room(), raw, record, origin.Item, item)
		if err != nil {
			out.Rejects = append(out.Rejects, Reject{Origin: origin, Tx: record.Tx, Reason: err.Error()})
			continue
		}
		out.Rows = append(out.Rows, Row{Origin: origin, Tuple: tuple})
		out.Bytes += len(tuple)
		out.free = tuple[len(tuple):]
	}
}

func (out *Output) skip(raw source.Raw, why error) {
	const keptMisfits = 32 // more than it takes to make an empty table a fault
	out.Skips++
	misfit, isMisfit := errors.AsType[source.Misfit](why)
	if isMisfit && len(out.Misfits) < keptMisfits {
		out.Misfits = append(out.Misfits, Reject{Origin: Origin{Position: raw.Position}, Reason: string(misfit)})
	}
}

// room returns space for a tuple. Blocks grow with the output, so that small batches stay small.
func (out *Output) room() []byte {
	if usual := out.Bytes/max(len(out.Rows), 1) + 64; cap(out.free) < usual {
		out.free = make([]byte, 0, max(2*usual, min(out.Bytes, 64<<10)))
	}
	return out.free
}

func (p *Plan) items(record value.Value) ([]value.Value, error) {
	list, err := record.At(p.each)
	if err == nil && list.Kind() != value.List && !list.IsNull() {
		err = fmt.Errorf("each: %s is a %s, not an array", p.each, list.Kind())
	}
	return list.Items(), err
}

func (p *Plan) appendTuple(b []byte, raw source.Raw, record source.Record, position int32, item value.Value) ([]byte, error) {
	b = binary.BigEndian.AppendUint16(b, uint16(p.width))
	var err error
	if p.key != nil {
		if b, err = appendField(b, columnKind(p.key.Kind), p.key.Value(raw.Key)); err != nil {
			return nil, fmt.Errorf("column %s: %w", p.Key, err)
		}
		b = AppendInt64(b, raw.Height)
	} else {
		b = appendTx(appendTime(AppendInt64(AppendInt64(b, raw.Height), raw.Index), raw.Time), record.Tx)
	}
	if p.each != nil {
		b = appendInt32(b, position)
	}
	for i := range p.picks {
		pick, root := &p.picks[i], record.Value
		if pick.fromItem {
			root = item
		}
		if b, err = pick.append(b, root, position); err != nil {
			return nil, fmt.Errorf("column %s: %w", pick.name, err)
		}
	}
	return b, nil
}

func (p *pick) append(b []byte, root value.Value, position int32) ([]byte, error) {
	v, err := root.Open()
	if err == nil {
		v, err = v.At(p.pathAt(position))
	}
	if err != nil {
		return nil, err
	}
	if v.IsNull() {
		v = p.fallback
	}
	if v.IsNull() && p.required {
		return nil, errors.New("it is required, and the record has no value for it")
	}
	return appendField(b, p.kind, v)
}

func (p *pick) pathAt(position int32) value.Path {
	if !p.parallel {
		return p.path
	}
	path := slices.Clone(p.path)
	for i, step := range path {
		if step == value.ItemStep {
			path[i] = value.Step(strconv.Itoa(int(position)))
		}
	}
	return path
}

// KeyText spells a state record's key as PostgreSQL reads the key column.
func (p *Plan) KeyText(key string) string {
	v := p.key.Value(key)
	switch columnKind(p.key.Kind) {
	case value.JSON:
		return string(v.AppendJSON(nil))
	case value.Bytes:
		b, _ := v.Bytes()
		return `\x` + hex.EncodeToString(b)
	}
	return string(v.AppendClean(nil))
}
