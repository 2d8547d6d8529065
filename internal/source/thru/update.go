package thru

import (
	"math"
	"slices"

	pb "github.com/indexerd/indexerd/api/gen/thruv1"
	"github.com/indexerd/indexerd/internal/source"
)

const accountPageSize = 4096

// An update is a streamed change: an account's new metadata, with one page of it as data, or none.
// A transaction that changes several pages sends one update for each, all of one version.
type update struct {
	*account
	offset int // of the page
	// opaque says that the update tells only that something changed.
	opaque bool
	// needsRead says that the bytes before it are not stored.
	needsRead bool
}

func fromUpdate(m *pb.AccountUpdate) update {
	a := fromMeta(m.GetAddress().GetValue(), m.GetSlot(), m.GetMeta())
	a.version.Index = max(a.version.Index, signed(m.GetSeq()))
	a.deleted = a.deleted || m.GetDelete() && !a.archived
	a.data = m.GetPage().GetPageData()
	u := update{account: a, offset: int(m.GetPage().GetPageIdx()) * accountPageSize}
	u.opaque = a.owner == nil || a.archived || m.GetPage().GetCompressionAlgorithm() != "" ||
		m.GetPage() != nil && (u.offset >= a.size || len(a.data) < min(accountPageSize, a.size-u.offset))
	return u
}

// settles reports whether an update gives the whole new state of its account, whatever was there before.
func (f *accountFeed) settles(u update) bool {
	if u.isBlank() {
		return false
	}
	return u.deleted || u.owner != nil && (u.size == 0 || !f.selects(u.account)) || !u.opaque && u.offset == 0 && len(u.data) >= u.size
}

// A history is the updates of one account that are not stored yet, in order.
type history []update

func (f *accountFeed) extend(h history, u update) history {
	n := len(h)
	if n > 0 && u.version.Height == h[n-1].version.Height {
		// A delete may come without a sequence number, which within a slot only rises.
		u.version.Index = max(u.version.Index, h[n-1].version.Index)
	}
	if f.settles(u) {
		u.data = u.data[:min(len(u.data), u.size)]
		h = nil
	}
	return append(h, u)
}

// replay applies updates to an account's bytes, which may be unknown. It stops before the first transaction
// that needs bytes which it lacks, and returns the version that it reached, if any, and the rest of the history.
func (f *accountFeed) replay(base *account, h history) (*account, history) {
	now := base
	if len(h) > 0 && f.settles(h[0]) {
		now, h = h[0].account, h[1:]
	} else if base != nil {
		h = h.after(base.version)
	}
	for len(h) > 0 && now != nil && !now.deleted && !now.archived && now.whole() {
		rest := h.after(h[0].version)
		pages := h[:len(h)-len(rest)]
		if slices.ContainsFunc(pages, func(u update) bool { return u.opaque || u.size > now.size }) {
			break
		}
		next := *pages[len(pages)-1].account
		next.data = now.data[:next.size]
		for _, page := range pages {
			copy(next.data[min(page.offset, next.size):], page.data)
		}
		now, h = &next, rest
	}
	return now, h
}

// after drops the updates that a version already includes.
func (h history) after(version source.Position) history {
	for len(h) > 0 && h[0].version.Compare(version) <= 0 {
		h = h[1:]
	}
	return h
}

// through returns the updates of the slots through one.
func (h history) through(slot int64) history {
	return h[:len(h)-len(h.after(source.Position{Height: slot, Index: math.MaxInt64}))]
}

// lastChange returns the version of the last update that did more than archive the account.
func (h history) lastChange() source.Position {
	for _, u := range slices.Backward(h) {
		if !u.archived || u.data != nil {
			return u.version
		}
	}
	return source.Position{}
}

func (h history) size() (bytes int) {
	for _, u := range h {
		bytes += accountOverhead + len(u.data)
	}
	return bytes
}
