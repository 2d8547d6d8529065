package aleo

import (
	"cmp"
	"slices"
)

// lastWrites finds a write that the call list hid. A value at the head that is not the last one seen in a block
// shows a later write, and the walk must come to that write before it reaches the height of the reading.
type lastWrites struct {
	// written is the height of the last write seen, and expected where another must lie. Both are by key_id.
	written  map[string]int64
	expected map[string]span
	// covered holds what was walked, ascending, with gaps between the spans.
	covered []span
}

func newLastWrites() lastWrites {
	return lastWrites{written: map[string]int64{}, expected: map[string]span{}}
}

func (w *lastWrites) noteWrites(b *block) {
	for _, c := range b.Transactions {
		for _, operation := range c.Finalize {
			key := operation.KeyID
			w.written[key] = max(w.written[key], b.height())
			if w.written[key] >= w.expected[key].from {
				delete(w.expected, key)
			}
		}
	}
}

func (w *lastWrites) expectWrite(keyID string, within span) {
	if within.length() > 0 && w.written[keyID] < within.from {
		w.expected[keyID] = within
	}
}

func (w *lastWrites) cover(walked span) {
	spans := append(w.covered, walked)
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.from, b.from) })
	w.covered = nil
	for _, s := range spans {
		last := len(w.covered) - 1
		if last >= 0 && s.from <= w.covered[last].to+1 {
			w.covered[last].to = max(w.covered[last].to, s.to)
		} else {
			w.covered = append(w.covered, s)
		}
	}
}

// missedWrite returns heights that were all walked without the write that must be among them.
func (w *lastWrites) missedWrite() (within span, missed bool) {
	for _, within := range w.expected {
		if slices.ContainsFunc(w.covered, func(s span) bool { return s.from <= within.from && within.to <= s.to }) {
			return within, true
		}
	}
	return span{}, false
}
