package thru

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/indexerd/indexerd/internal/source"
)

// A window is a run of addresses that ends at last, and the cursor that the node had shown before it listed them.
type window struct {
	last string
	asOf cursor
}

// A reconciliation compares the node's accounts with the replica's, both in address order, and reads what differs.
type reconciliation struct {
	*mirror
	shared *listing
	// stored is the slot that a node must have reached to be believed.
	stored int64
	// until is the address at which it may stop.
	until   string
	windows []window
	// withoutArchive says that the node would not list its archived accounts.
	withoutArchive bool

	mu sync.Mutex // guards unlisted
	// unlisted has the stored accounts that the node has not listed. A delete leaves no trace in a listing, but neither may an archived account.
	unlisted map[string]unlistedAccount
}

type unlistedAccount struct {
	version source.Position
	// horizon is the last slot whose accounts had to be in the listing. Newer ones are the stream's concern.
	horizon int64
}

func (m *mirror) reconcile(ctx context.Context, stored int64, until string) (*reconciliation, error) {
	shared, leave := m.listings.join(m.info.FetchKey)
	defer leave()
	r := &reconciliation{mirror: m, shared: shared, stored: stored, until: until, unlisted: map[string]unlistedAccount{}}
	steps := []func(context.Context) error{r.coverLive, r.coverArchived, r.coverUnlisted}
	if m.isNamed() {
		steps = []func(context.Context) error{r.coverNamed, r.coverUnlisted}
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	r.shared = nil
	return r, nil
}

// coverLive walks the listing, while earlier pages are merged.
func (r *reconciliation) coverLive(ctx context.Context) error {
	group, ctx := source.NewGroup(ctx)
	group.SetLimit(1 + r.concurrency)
	group.Go(func() error {
		w := walk{feed: r.accountFeed, shared: r.shared, state: liveAccounts, stored: r.stored}
		for covered := ""; covered < r.until; {
			page, err := w.next(ctx)
			if err != nil {
				return err
			}
			// After a move to another node, the listing begins again.
			after, listed := covered, page.accounts
			for len(listed) > 0 && listed[0].key <= after {
				listed = listed[1:]
			}
			switch {
			case w.done:
				covered = lastKey
			case len(listed) > 0:
				covered = listed[len(listed)-1].key
			}
			// Each page from before the node is known to have passed the gap must be listed again, so learn of that early.
			gap := r.current().gap
			if gap != openEnded && page.asOf.complete < gap {
				if _, err := r.recentCursor(ctx); err != nil {
					return err
				}
			}
			within := window{covered, page.asOf}
			r.windows = append(r.windows, within)
			if covered > after {
				group.Go(func() error { return r.merge(ctx, after, within, listed, len(listed) == len(page.accounts)) })
			}
		}
		return nil
	})
	return group.Wait()
}

// coverNamed reads the metadata of the accounts that the selector names, in place of a listing.
func (r *reconciliation) coverNamed(ctx context.Context) error {
	keys := r.addresses
	if r.children != nil {
		keys = r.children.sorted()
	}
	asOf := cursor{stored: r.stored}
	after := ""
	for chunk := range slices.Chunk(keys, int(r.pageSize)) {
		listed, err := r.readSelected(ctx, chunk, r.stored)
		if err != nil {
			return err
		}
		last := chunk[len(chunk)-1]
		if err := r.merge(ctx, after, window{last, asOf}, listed, false); err != nil {
			return err
		}
		after = last
	}
	return r.merge(ctx, after, window{lastKey, asOf}, nil, false)
}

// readSelected returns the metadata of those accounts that belong in the table.
func (m *mirror) readSelected(ctx context.Context, keys []string, stored int64) ([]*account, error) {
	found, err := m.readMeta(ctx, keys, stored)
	return slices.DeleteFunc(found, func(a *account) bool { return !m.selects(a) }), err
}

// merge reads the listed accounts of a window that are newer than the stored ones, and notes the stored ones that are not listed.
// wholePage says that other streams may have been given the same list.
func (r *reconciliation) merge(ctx context.Context, after string, within window, listed []*account, wholePage bool) error {
	stored, err := r.storedVersions(ctx, after, within.last)
	if err != nil {
		return err
	}
	isCurrent := func(a *account) bool {
		version, known := stored[a.key]
		return known && version.Compare(a.version) >= 0
	}
	err = inParts(listed, func(part []*account) error {
		stale := slices.DeleteFunc(slices.Clone(part), isCurrent)
		if !wholePage || 2*len(stale) <= len(part) {
			return r.refresh(ctx, stale, within.asOf.stored)
		}
		// The whole part costs the same one request, whose answer then serves the other streams too.
		found, err := r.shared.reads.Get(ctx, part[0], func() ([]*account, int, error) {
			found, err := r.read(ctx, part, within.asOf.stored)
			return found, sizeOf(part), err
		})
		if err != nil {
			return err
		}
		return r.storeReads(ctx, part, found)
	})
	if err != nil {
		return err
	}
	for _, a := range listed {
		delete(stored, a.key)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for key, version := range stored {
		r.unlisted[key] = unlistedAccount{version, within.asOf.stored}
	}
	return nil
}

func sizeOf(accounts []*account) (bytes int) {
	for _, a := range accounts {
		bytes += accountOverhead + a.size
	}
	return bytes
}

// storedVersions returns the replica's keys above one address and through another.
func (r *reconciliation) storedVersions(ctx context.Context, after, last string) (map[string]source.Position, error) {
	const pageSize = maxPageSize + 100 // a listed page's keys, and a few more
	versions := map[string]source.Position{}
	for {
		page, err := r.replica.Versions(ctx, after, pageSize)
		if err != nil {
			return nil, fmt.Errorf("reading stored versions: %w", err)
		}
		for _, raw := range page {
			if raw.Key > last {
				return versions, nil
			}
			versions[raw.Key], after = raw.Position, raw.Key
		}
		if len(page) < pageSize {
			return versions, nil
		}
	}
}

// coverArchived walks the archived accounts. A node may find that too costly, and the table then says what it lacks.
func (r *reconciliation) coverArchived(ctx context.Context) error {
	const topic = "archive"
	w := walk{feed: r.accountFeed, shared: r.shared, state: archivedAccounts, stored: r.stored}
	for !w.done {
		page, err := w.next(ctx)
		if refusesArchive(err) {
			r.withoutArchive = true
			r.warnings.set(topic, fmt.Sprintf("the node does not list compressed accounts (%s), so one that was compressed before it was first read has no row", err))
			return nil
		}
		if err != nil {
			return err
		}
		r.windows = append(r.windows, window{lastKey, page.asOf})
		var stale []*account
		for _, a := range page.accounts {
			stored, known := r.unlisted[a.key]
			delete(r.unlisted, a.key)
			if a.key <= r.until && (!known || stored.version.Compare(a.version) < 0) {
				stale = append(stale, a)
			}
		}
		if err := r.refresh(ctx, stale, page.asOf.stored); err != nil {
			return err
		}
	}
	r.warnings.clear(topic)
	return nil
}

// refusesArchive reports whether the node, or the proxy before it, has given up on a page of archived accounts.
func refusesArchive(err error) bool {
	answer := status.Convert(err)
	switch answer.Code() {
	case codes.InvalidArgument, codes.Unimplemented, codes.DeadlineExceeded, codes.Internal:
		return true
	case codes.Unavailable:
		return strings.Contains(answer.Message(), "upstream request timeout")
	}
	return source.Classify(err).Refused || errors.Is(err, source.ErrTimeout)
}

// coverUnlisted reads each stored account that no listing has named, since only a read tells a deleted one from an archived one.
func (r *reconciliation) coverUnlisted(ctx context.Context) error {
	var keys []string
	var unfollowed []source.Raw
	seen := r.stored
	for _, key := range slices.Sorted(maps.Keys(r.unlisted)) {
		u := r.unlisted[key]
		switch {
		case !r.follows(key):
			unfollowed = append(unfollowed, tombstone(key, u.version))
		case u.version.Height <= u.horizon:
			keys, seen = append(keys, key), max(seen, u.horizon)
		}
	}
	if err := r.put(ctx, unfollowed); err != nil {
		return err
	}
	// Their sizes are not known, so few are taken at a time.
	const chunkSize = 250
	for chunk := range slices.Chunk(keys, chunkSize) {
		stored, err := r.storedAccounts(ctx, chunk)
		if err != nil {
			return err
		}
		// The stream may have stored a newer version by now.
		maps.DeleteFunc(stored, func(_ string, a *account) bool { return a.version.Height > seen })
		err = inParts(slices.Collect(maps.Values(stored)), func(part []*account) error {
			found, err := r.read(ctx, part, seen)
			if err != nil {
				return err
			}
			doubts := make([]doubt, len(part))
			for i, a := range part {
				doubts[i] = doubt{key: a.key, stored: a, read: found[i]}
			}
			return r.storeDoubts(ctx, doubts)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// refresh stores listed accounts as they are now.
func (m *mirror) refresh(ctx context.Context, listed []*account, seen int64) error {
	return inParts(listed, func(part []*account) error {
		found, err := m.read(ctx, part, seen)
		if err != nil {
			return err
		}
		return m.storeReads(ctx, part, found)
	})
}

// storeReads stores what was found for each listed account.
func (m *mirror) storeReads(ctx context.Context, listed, found []*account) error {
	records := make([]source.Raw, 0, len(listed))
	var doubts []doubt
	for i, a := range listed {
		if found[i].reaches(a.version) {
			records = append(records, m.record(found[i]))
		} else {
			doubts = append(doubts, doubt{key: a.key, told: a, read: found[i]})
		}
	}
	// The network may have been reset since the listing began. Only a first fill has no rows that this could spoil.
	if len(records) > 0 && (m.resumed || m.reachedSlot() >= 0) {
		if err := m.confirmChain(ctx); err != nil {
			return err
		}
	}
	if err := m.put(ctx, records); err != nil {
		return err
	}
	if err := m.addStored(ctx, doubts); err != nil {
		return err
	}
	return m.storeDoubts(ctx, doubts)
}

// addStored fills in the replica's version of each doubtful account.
func (m *mirror) addStored(ctx context.Context, doubts []doubt) error {
	keys := make([]string, len(doubts))
	for i, d := range doubts {
		keys[i] = d.key
	}
	stored, err := m.storedAccounts(ctx, keys)
	for i := range doubts {
		doubts[i].stored = stored[doubts[i].key]
	}
	return err
}

func (m *mirror) storeDoubts(ctx context.Context, doubts []doubt) error {
	var records []source.Raw
	for _, d := range doubts {
		heard, ok := m.archived.Load(d.key)
		if ok && d.read == nil {
			d.told = newest(d.told, heard.(*account))
		}
		records = append(records, m.resolve(d)...)
	}
	// A network that was reset has lost its accounts too, and that deletes nothing.
	if slices.ContainsFunc(records, func(r source.Raw) bool { return r.Deleted }) {
		if err := m.confirmChain(ctx); err != nil {
			return err
		}
	}
	return m.put(ctx, records)
}
