package evm

import "sync"

// maxKnownHeaders bounds the headers that are kept of one node.
const maxKnownHeaders = 2048

// knownHeaders holds the headers that a node has lately given, so that all streams and queries read each once.
type knownHeaders struct {
	mu       sync.Mutex // guards the rest
	byHeight map[int64]knownHeader
	// polled is the block that the last poll gave, or nil.
	polled *header
}

// A knownHeader that was not final when it was read counts only where it links to a fresh header.
type knownHeader struct {
	*header
	final bool
}

func (k *knownHeaders) note(h *header, final bool) {
	if h.vacant {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.byHeight == nil || len(k.byHeight) >= maxKnownHeaders {
		k.byHeight = map[int64]knownHeader{}
	}
	k.byHeight[h.height()] = knownHeader{h, final}
}

func (k *knownHeaders) notePoll(h *header) {
	k.note(h, false)
	k.mu.Lock()
	defer k.mu.Unlock()
	k.polled = h
}

// forget is for when the node may be on another fork or chain.
func (k *knownHeaders) forget() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.byHeight, k.polled = nil, nil
}

// forgetPoll is for when the last poll may be out of date.
func (k *knownHeaders) forgetPoll() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.polled = nil
}

// at has no header for a height that is not known.
func (k *knownHeaders) at(height int64) knownHeader {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.byHeight[height]
}

// onPolledChain returns the header at a height if it is the last poll's block or a known ancestor of that, and otherwise nil.
func (k *knownHeaders) onPolledChain(height int64) *header {
	k.mu.Lock()
	defer k.mu.Unlock()
	for h := k.polled; h != nil && h.height() >= height; {
		if h.height() == height {
			return h
		}
		parent := k.byHeight[h.height()-1].header
		if parent == nil || parent.Hash != h.Parent {
			break
		}
		h = parent
	}
	return nil
}

// reuseHeaders gives a reading the headers of its range that need not be read again.
func (r *reading) reuseHeaders() {
	known := &r.node.known
	for _, height := range r.heightsBeforeLast() {
		// Above the final height all headers of a range are linked to its last.
		h := known.at(height)
		if h.header != nil && (h.final || !r.final) {
			r.headers[height] = h.header
		}
	}
	// The poll's header can stand in for the one that guards a query, where blooms can show what a lagging backend leaves out.
	readsAllHeaders := !r.final || r.to-r.from <= 1
	isSound := !r.node.lags.Load() && !r.node.hasPoorBlooms.Load()
	finalized := r.node.polled.Load().finalized
	isSettled := !r.final || finalized != nil && r.to <= finalized.height()
	last := known.onPolledChain(r.to)
	if last != nil && readsAllHeaders && isSound && isSettled {
		r.headers[r.to] = last
		r.unguarded = true
	}
	r.reusedHeaders = len(r.headers) > 0
}

// keepHeaders leaves the headers of a verified reading to later ones.
func (r *reading) keepHeaders() {
	for _, h := range r.headers {
		r.node.known.note(h, r.final)
	}
}
