package thru

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/indexerd/indexerd/api/gen/thruv1"
	"github.com/indexerd/indexerd/internal/backoff"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/thru/abi"
)

const (
	liveAccounts     = pb.AccountStateFilter_ACCOUNT_STATE_FILTER_LIVE
	archivedAccounts = pb.AccountStateFilter_ACCOUNT_STATE_FILTER_COMPRESSED

	// accountOverhead is about what an account takes in memory beside its data.
	accountOverhead = 256
	// admissionTries is how often a page is sent to a node that is busy with the listings of others.
	admissionTries = 32
)

// lastKey sorts after every other address.
var lastKey = strings.Repeat("\xff", abi.AddressSize)

// listings holds those that are under way, by fetch key.
type listings struct {
	// budget is how many bytes of a listing's pages, and of its reads, are kept for a stream that is behind another.
	budget int

	mu    sync.Mutex // guards byKey, and each listing's users
	byKey map[string]*listing
}

// A listing is the pages and reads that the streams of one fetch key share, for as long as one of them is listing.
type listing struct {
	users int
	pages *source.Cache[pageKey, *accountPage]
	// reads are keyed by the first account of a part of a page.
	reads *source.Cache[*account, []*account]
}

func (l *listings) join(fetchKey string) (shared *listing, leave func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byKey == nil {
		l.byKey = map[string]*listing{}
	}
	if l.byKey[fetchKey] == nil {
		l.byKey[fetchKey] = &listing{pages: source.NewCache[pageKey, *accountPage](l.budget), reads: source.NewCache[*account, []*account](l.budget)}
	}
	shared = l.byKey[fetchKey]
	shared.users++
	return shared, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		shared.users--
		if shared.users == 0 {
			delete(l.byKey, fetchKey)
		}
	}
}

type pageKey struct {
	endpoint *source.Endpoint
	state    pb.AccountStateFilter
	token    string
	// reloads counts the earlier copies of the page, which were too old for some stream.
	reloads int
}

// An accountPage has accounts in address order, without their data. Nobody changes it.
type accountPage struct {
	accounts []*account
	next     string
	// asOf is the cursor that the node had shown before it was asked.
	asOf cursor
}

// A walk goes through a listing, one page after another. A node filters a page only
// after scanning for it, so a listing that was split by address would cost more, not less.
type walk struct {
	feed   *accountFeed
	shared *listing
	state  pb.AccountStateFilter
	// stored is the slot that a node must have reached to be believed.
	stored int64

	// The token belongs to the endpoint. Any other starts from the first page.
	endpoint *source.Endpoint
	token    string
	done     bool
}

// next returns the next page, and waits while the node admits no listing.
func (w *walk) next(ctx context.Context) (page *accountPage, err error) {
	pauses := backoff.Doubling(w.feed.poll, 4*time.Second)
	for try := uint64(0); ; try++ {
		err = w.feed.try(ctx, func(n *node) (err error) {
			page, err = w.nextFrom(ctx, n)
			return err
		})
		if !strings.Contains(status.Convert(err).Message(), "listing capacity") || try == admissionTries {
			return page, err
		}
		pause, _ := pauses(try)
		if err := source.Sleep(ctx, pause); err != nil {
			return nil, err
		}
	}
}

func (w *walk) nextFrom(ctx context.Context, n *node) (*accountPage, error) {
	key := pageKey{endpoint: n.endpoint, state: w.state}
	if n.endpoint == w.endpoint {
		key.token = w.token
	}
	for ; ; key.reloads++ {
		page, err := w.shared.pages.Get(ctx, key, func() (*accountPage, int, error) {
			page, err := w.load(ctx, n, key.token)
			if err != nil {
				return nil, 0, err
			}
			return page, len(page.accounts) * accountOverhead, nil
		})
		if err != nil {
			return nil, err
		}
		if page.asOf.stored >= w.stored {
			w.endpoint, w.token, w.done = n.endpoint, page.next, page.next == ""
			return page, nil
		}
	}
}

func (w *walk) load(ctx context.Context, n *node, token string) (*accountPage, error) {
	if err := n.hasShown(ctx, w.stored); err != nil {
		return nil, err
	}
	page := &accountPage{asOf: n.lastCursor()}
	request := &pb.ListAccountsRequest{View: metaView, State: w.state, Filter: w.feed.listFilter(), Page: &pb.PageRequest{PageSize: &w.feed.pageSize}}
	if token != "" {
		request.Page.PageToken = &token
	}
	if w.state == archivedAccounts {
		select {
		case w.feed.archiveTurn <- struct{}{}:
			defer func() { <-w.feed.archiveTurn }()
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	response, err := n.ListAccounts(ctx, request)
	switch {
	case tooLarge(err), status.Code(err) == codes.InvalidArgument && token != "":
		// The node is busy, or over its budget, or has forgotten its token. None says that it is down, or needs a person.
		return nil, source.Refused(err)
	case err != nil:
		return nil, err
	}
	page.next = response.GetPage().GetNextPageToken()
	if page.next != "" && page.next == token {
		return nil, errSameToken
	}
	previous := ""
	for _, m := range response.GetAccounts() {
		a := fromMessage(m)
		if len(a.key) != abi.AddressSize || a.key <= previous {
			return nil, errors.New("the node listed accounts out of address order")
		}
		previous = a.key
		if w.state == archivedAccounts && !a.archived {
			return &accountPage{asOf: page.asOf}, nil // This node lists live accounts, whichever are asked for.
		}
		if w.feed.selects(a) {
			page.accounts = append(page.accounts, a)
		}
	}
	return page, nil
}

func (f *accountFeed) listFilter() *pb.Filter {
	expression := "account.meta.owner.value == params.owner_bytes"
	var sizes []string
	for _, size := range f.sizes {
		sizes = append(sizes, fmt.Sprintf("account.meta.data_size == uint(%d)", size))
	}
	if sizes != nil {
		expression += " && (" + strings.Join(sizes, " || ") + ")"
	}
	return filter(expression, map[string][]byte{"owner_bytes": f.program})
}
