package thru

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	pb "github.com/indexerd/indexerd/api/gen/thruv1"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/thru/abi"
)

const (
	// maxSizes keeps a listing's filter within the length that a node takes.
	maxSizes = 64
	// windowPages is how much of a listing is held at once, by each worker.
	windowPages = 4
)

// A keyRange is the addresses from first to last, inclusive.
type keyRange struct{ first, last string }

func (f *accountFeed) ranges() (ranges []keyRange) {
	for _, key := range f.addresses {
		ranges = append(ranges, keyRange{key, key})
	}
	if ranges != nil {
		return ranges
	}
	parts := min(f.concurrency, 256)
	for i := range parts {
		ranges = append(ranges, keyRange{
			first: string([]byte{byte(256 * i / parts)}) + strings.Repeat("\x00", abi.AddressSize-1),
			last:  string([]byte{byte(256*(i+1)/parts - 1)}) + strings.Repeat("\xff", abi.AddressSize-1),
		})
	}
	return ranges
}

// A reconciliation merges a listing with the replica's keys, both in address order, and reads what differs.
type reconciliation struct {
	*mirror
	// horizon is the last slot whose accounts must be in the listing. Newer ones are the stream's concern.
	horizon int64
	// stored is the slot that a node must have reached to be believed.
	stored int64
}

func (m *mirror) reconcile(ctx context.Context, horizon, stored int64) error {
	r := reconciliation{m, horizon, stored}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(m.concurrency)
	for _, keys := range m.ranges() {
		group.Go(func() error { return r.cover(ctx, keys) })
	}
	return group.Wait()
}

func (r reconciliation) cover(ctx context.Context, keys keyRange) error {
	for {
		listed, more, err := r.list(ctx, keys)
		if err != nil {
			return err
		}
		window := keys
		if more {
			window.last = listed[len(listed)-1].key
		}
		if err := r.merge(ctx, window, listed); err != nil || window.last == keys.last {
			return err
		}
		keys.first = successor(window.last)
	}
}

// list returns the first accounts of a range, without their data. Page tokens belong to one node,
// so each window of a long listing starts afresh, by address.
func (r reconciliation) list(ctx context.Context, keys keyRange) (listed []*account, more bool, err error) {
	request := &pb.ListAccountsRequest{View: pb.AccountView_ACCOUNT_VIEW_META_ONLY, Filter: r.listFilter(keys), Page: &pb.PageRequest{PageSize: &r.pageSize}}
	err = r.try(ctx, func(n *node) error {
		if err := n.hasStored(ctx, r.stored); err != nil {
			return err
		}
		listed = nil
		return eachPage(request.Page, func() (*pb.PageResponse, bool, error) {
			page, err := n.ListAccounts(ctx, request)
			for _, m := range page.GetAccounts() {
				a := fromMessage(m)
				if len(a.key) != abi.AddressSize || a.key < keys.first || a.key > keys.last || len(listed) > 0 && a.key <= listed[len(listed)-1].key {
					return nil, false, errors.New("the node listed accounts out of address order, or against the filter")
				}
				listed = append(listed, a)
			}
			more = page.GetPage().GetNextPageToken() != ""
			return page.GetPage(), len(listed) >= windowPages*int(r.pageSize), err
		})
	})
	return listed, more, err
}

func (f *accountFeed) listFilter(keys keyRange) *pb.Filter {
	expression := fmt.Sprintf("account.meta.owner.value == params.owner_bytes && account.address.value >= %s && account.address.value <= %s",
		bytesLiteral(keys.first), bytesLiteral(keys.last))
	var sizes []string
	for _, size := range f.sizes {
		sizes = append(sizes, fmt.Sprintf("account.meta.data_size == uint(%d)", size))
	}
	if sizes != nil {
		expression += " && (" + strings.Join(sizes, " || ") + ")"
	}
	return filter(expression, map[string][]byte{"owner_bytes": f.program})
}

func bytesLiteral(b string) string {
	literal := []byte(`b"`)
	for i := range len(b) {
		literal = fmt.Appendf(literal, `\x%02x`, b[i])
	}
	return string(literal) + `"`
}

// successor returns the next address, which must exist.
func successor(key string) string {
	next := []byte(key)
	for i := len(next) - 1; ; i-- {
		if next[i]++; next[i] != 0 {
			return string(next)
		}
	}
}

// merge makes the replica agree with all that is listed in a window.
func (r reconciliation) merge(ctx context.Context, window keyRange, listed []*account) error {
	listed = slices.DeleteFunc(listed, func(a *account) bool { return !r.selects(a) })
	// A key's prefix sorts just before it.
	for after := window.first[:abi.AddressSize-1]; after < window.last; {
		stored, err := r.replica.Versions(ctx, after, maxPageSize)
		if err != nil {
			return err
		}
		if after = window.last; len(stored) == maxPageSize {
			after = min(after, stored[len(stored)-1].Key)
		}
		var stale []*account
		for _, s := range stored {
			if s.Key < window.first || s.Key > window.last {
				continue
			}
			for len(listed) > 0 && listed[0].key < s.Key {
				stale, listed = append(stale, listed[0]), listed[1:]
			}
			if len(listed) > 0 && listed[0].key == s.Key {
				if listed[0].version.Compare(s.Position) > 0 {
					stale = append(stale, listed[0])
				}
				listed = listed[1:]
			} else if s.Height <= r.horizon {
				// A delete leaves no trace in a listing, but neither may an archived account. A read tells which.
				stale = append(stale, &account{key: s.Key, version: s.Position})
			}
		}
		if err := r.refresh(ctx, stale); err != nil {
			return err
		}
	}
	return r.refresh(ctx, listed)
}

// refresh stores the accounts as they are now. Reads that come quickly share a commit.
func (r reconciliation) refresh(ctx context.Context, stale []*account) error {
	records, size, due := make([]source.Raw, 0, len(stale)), 0, time.Now().Add(r.poll)
	err := inParts(stale, func(wanted []*account) error {
		found, err := r.read(ctx, wanted, r.stored)
		if err != nil {
			return err
		}
		for i, a := range found {
			if a == nil {
				// At the last known version, so that a node that was wrong is overruled by the next listing.
				records = append(records, tombstone(wanted[i].key, wanted[i].version))
			} else if a.whole() {
				records, size = append(records, r.record(a)), size+a.size
			}
		}
		if size >= source.MaxBatchBytes || time.Now().After(due) {
			err = r.put(ctx, records)
			records, size, due = nil, 0, time.Now().Add(r.poll)
		}
		return err
	})
	if err != nil {
		return err
	}
	return r.put(ctx, records)
}
