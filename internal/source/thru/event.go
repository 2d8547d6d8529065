package thru

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/indexerd/indexerd/api/gen/thruv1"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/thru/abi"
)

// An event is what a listed and a streamed event have in common.
type event struct {
	slot                         int64
	offset, call, number         uint64 // the transaction's place in its block, and the event's in that
	time                         time.Time
	signature, feePayer, payload []byte
	// program is set in a listed event, and is not stored.
	program []byte
	// oddID is the node's id, unless the coordinates spell it.
	oddID   string
	regular bool
}

// usualIDLength has room for nearly every id.
const usualIDLength = abi.SignatureLength + 48

func listed(e *pb.Event) event {
	v := event{
		slot: signed(e.GetSlot()), offset: uint64(e.GetBlockOffset()), call: uint64(e.GetCallIdx()), time: blockTime(e.GetTimestamp()),
		signature: e.GetTransactionSignature().GetValue(), feePayer: e.GetFeePayer().GetValue(), payload: e.GetPayload(),
	}
	v.readID(e.GetEventId())
	return v
}

func streamed(e *pb.StreamEventsResponse) event {
	v := event{
		slot: signed(e.GetSlot()), offset: uint64(e.GetBlockOffset()), call: uint64(e.GetCallIdx()), time: blockTime(e.GetBlockTimestamp()),
		signature: e.GetSignature().GetValue(), feePayer: e.GetFeePayer().GetValue(), payload: e.GetPayload(),
	}
	v.readID(e.GetEventId())
	return v
}

func blockTime(t *timestamppb.Timestamp) time.Time {
	if !t.IsValid() {
		return time.Time{}
	}
	return t.AsTime().Truncate(time.Microsecond)
}

// readID takes from <signature>:<slot>:<offset>:<call>:<number> what no field may give.
func (e *event) readID(id string) {
	var parts [5]string
	rest := id
	for i := range parts {
		parts[i], rest, _ = strings.Cut(rest, ":")
	}
	if parts[3] != "" {
		e.slot = cmp.Or(e.slot, int64(coordinate(parts[1], 63)))
		e.offset = cmp.Or(e.offset, coordinate(parts[2], 32))
		e.call = cmp.Or(e.call, coordinate(parts[3], 32))
		e.number = coordinate(parts[4], 32)
	}
	var room [usualIDLength]byte
	if e.regular = string(e.appendCoordinates(e.appendTx(room[:0]))) == id; !e.regular {
		e.oddID = id
	}
}

// coordinate is 0 for a part of an id that is no such number.
func coordinate(part string, bits int) uint64 {
	n, err := strconv.ParseUint(part, 10, bits)
	if err != nil {
		return 0
	}
	return n
}

func (e *event) appendTx(text []byte) []byte {
	if len(e.signature) != abi.SignatureSize {
		return text
	}
	return abi.AppendSignature(text, e.signature)
}

func (e *event) appendCoordinates(text []byte) []byte {
	for _, n := range [...]uint64{uint64(e.slot), e.offset, e.call, e.number} {
		text = strconv.AppendUint(append(text, ':'), n, 10)
	}
	return text
}

func compareEvents(a, b event) int {
	if order := cmp.Or(cmp.Compare(a.slot, b.slot), cmp.Compare(a.offset, b.offset), cmp.Compare(a.call, b.call), cmp.Compare(a.number, b.number)); order != 0 {
		return order
	}
	return cmp.Or(strings.Compare(a.oddID, b.oddID), bytes.Compare(a.signature, b.signature), bytes.Compare(a.payload, b.payload))
}

// appendRecords sorts whole slots of events, whose order from the node is not fixed, and drops repeats.
func appendRecords(raws []source.Raw, events []event) []source.Raw {
	slices.SortFunc(events, compareEvents)
	size := 0
	for i := range events {
		size += events[i].size()
	}
	data := make([]byte, 0, size)
	raws = slices.Grow(raws, len(events))
	for i := range events {
		e := &events[i]
		position := source.Position{Height: e.slot, Index: e.index()}
		if i > 0 && events[i-1].slot == e.slot {
			// An odd id may be cut short, so that twins are not repeats.
			if e.regular && compareEvents(events[i-1], *e) == 0 {
				continue
			}
			position.Index = max(position.Index, raws[len(raws)-1].Index+1)
		}
		start := len(data)
		data = e.append(data)
		raws = append(raws, source.Raw{Position: position, Time: e.time, Data: data[start:len(data):len(data)]})
	}
	return raws
}

// index packs the coordinates. Where two events would share an index, appendRecords gives the second the next one.
func (e *event) index() int64 {
	return int64(min(e.offset, math.MaxInt32-1)<<32 | min(e.call, math.MaxUint16)<<16 | min(e.number, math.MaxUint16))
}

// A raw event is one of these, three coordinates as varints, then with their lengths
// the signature, the fee payer and the odd id, and last the payload.
const (
	regularEvent = iota
	oddEvent
)

func (e event) height() int64 { return e.slot }

func (e event) size() int {
	return 16 + len(e.signature) + len(e.feePayer) + len(e.oddID) + len(e.payload)
}

func (e *event) append(b []byte) []byte {
	form := uint64(oddEvent)
	if e.regular {
		form = regularEvent
	}
	for _, n := range [...]uint64{form, e.offset, e.call, e.number} {
		b = binary.AppendUvarint(b, n)
	}
	for _, part := range [...][]byte{e.signature, e.feePayer, []byte(e.oddID)} {
		b = append(binary.AppendUvarint(b, uint64(len(part))), part...)
	}
	return append(b, e.payload...)
}

func storedEvent(raw source.Raw) (event, error) {
	r := reader{rest: raw.Data}
	e := event{slot: raw.Height, regular: r.number() == regularEvent, offset: r.number(), call: r.number(), number: r.number()}
	e.signature, e.feePayer, e.oddID = r.bytes(), r.bytes(), string(r.bytes())
	e.payload = r.rest
	return e, r.err
}

// A reader takes a raw record apart.
type reader struct {
	rest []byte
	err  error
}

var errDamaged = errors.New("the raw record is damaged")

func (r *reader) number() uint64 {
	n, size := binary.Uvarint(r.rest)
	if size <= 0 {
		r.err = errDamaged
		return 0
	}
	r.rest = r.rest[size:]
	return n
}

func (r *reader) bytes() (b []byte) {
	if n := r.number(); n > uint64(len(r.rest)) {
		r.err = errDamaged
	} else {
		b, r.rest = r.rest[:n], r.rest[n:]
	}
	return b
}
