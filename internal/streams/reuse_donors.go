package streams

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/store"
)

// A donor is a stored dataset that holds some of a feed's records.
type donor struct {
	store.Donor
	// exact says that the donor holds just the feed's records, so that none need be picked.
	exact bool
	// unproven says that the records are another stream's, and that no seal shows which chain they are from.
	unproven bool
	// addresses is nil if the donor holds every address that the feed wants.
	addresses *source.Children
}

// filter spells in full what the feed asks of the node.
func (f *Feed) filter() string {
	addressed, hasAddresses := f.Feed.(source.Addressed)
	if hasAddresses {
		return addressed.Filter()
	}
	return f.Info.FetchKey
}

// listedAddresses returns nil for a feed that takes every address, or those of a factory.
func (f *Feed) listedAddresses() *source.Children {
	addressed, hasAddresses := f.Feed.(source.Addressed)
	if !hasAddresses {
		return nil
	}
	return fromTheStart(addressed.AddressesOf(addressed.Filter()).Listed)
}

// fromTheStart lets a list of addresses be treated as children that have always been named. It returns nil for no list.
func fromTheStart(addresses []string) *source.Children {
	if len(addresses) == 0 {
		return nil
	}
	children := &source.Children{}
	for _, address := range addresses {
		children.Add(address, 0)
	}
	return children
}

// donorsFor returns those of some datasets that hold records of a feed, in the same order. It asks no node.
func (s *Stream) donorsFor(ctx context.Context, db *store.Store, feed *Feed, stored []store.Donor) ([]*donor, error) {
	var donors []*donor
	for _, d := range stored {
		unproven := d.Evidence.Hash == "" && d.Stream != s.Config.Name
		exact := s.holdsTheSame(feed, d)
		if unproven && (!exact || d.LastEvent < 0) {
			continue
		}
		if exact {
			donors = append(donors, &donor{Donor: d, exact: true, unproven: unproven})
			continue
		}
		wider, err := s.asWiderDonor(ctx, db, feed, d)
		if err != nil {
			return nil, err
		}
		if wider != nil {
			donors = append(donors, wider)
		}
	}
	return donors, nil
}

// holdsTheSame reports whether a dataset holds just a feed's records.
func (s *Stream) holdsTheSame(feed *Feed, d store.Donor) bool {
	// Two sources of the type http or plugin may mean different things by one fetch key. A Picker knows what its keys mean.
	_, picks := feed.Feed.(source.Picker)
	if d.FetchKey != feed.FetchKey || !picks && d.Source != s.Config.Source && d.Stream != s.Config.Name {
		return false
	}
	if feed.Plan.IsState() {
		return d.Start == feed.Plan.Start && d.Final.Height <= s.end()
	}
	// A factory may have named other addresses since.
	return feed.parents == nil
}

// asWiderDonor returns nil unless the feed can pick records out of a dataset.
func (s *Stream) asWiderDonor(ctx context.Context, db *store.Store, feed *Feed, d store.Donor) (*donor, error) {
	picker, picks := feed.Feed.(source.Picker)
	fetchKey, sameType := strings.CutPrefix(d.FetchKey, s.node.cfg.Type+" ")
	filter := cmp.Or(d.Filter, fetchKey)
	if !picks || !sameType || !picker.CoveredBy(filter) {
		return nil, nil
	}
	wider := &donor{Donor: d}
	addressed, hasAddresses := picker.(source.Addressed)
	if !hasAddresses {
		return wider, nil
	}
	held := addressed.AddressesOf(filter)
	wider.addresses = fromTheStart(held.Listed)
	takesAll := feed.parents == nil && addressed.AddressesOf(addressed.Filter()).Listed == nil
	if takesAll && (held.OfFactory || held.Listed != nil) {
		return nil, nil
	}
	var err error
	if held.OfFactory {
		wider.addresses, err = db.Children(ctx, d.ID)
	}
	return wider, err
}

// isOnChain reports whether a node, which has the identity chain, still has the chain that the donor's records are from.
func (d *donor) isOnChain(ctx context.Context, db *store.Store, feed *Feed, chain string) (bool, error) {
	if !source.SameChain(d.Chain, chain) {
		return false, nil
	}
	if d.unproven {
		return d.agreesWithNode(ctx, db, feed)
	}
	verdict, err := feed.verdictOn(ctx, d.Evidence)
	return verdict == source.Stands && err == nil, err
}

// agreesWithNode reads the donor's last events again, for a chain without hashes.
func (d *donor) agreesWithNode(ctx context.Context, db *store.Store, feed *Feed) (bool, error) {
	stored, err := db.DonorEvents(ctx, d.Donor, d.LastEvent, d.LastEvent)
	if errors.Is(err, store.ErrDonorChanged) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	// A node that fails here may be on a shorter chain. If it is at fault, the reading of its heights will say so.
	fresh, err := feed.Feed.(source.Fetcher).Fetch(ctx, source.Request{From: d.LastEvent, To: d.LastEvent})
	return err == nil && slices.EqualFunc(stored.Records, fresh.Records, sameEvent), ctx.Err()
}

// heldFrom returns the donor's first run of heights at or above a height, and whether it has any.
func (d *donor) heldFrom(height int64) (span, bool) {
	for _, held := range d.Held {
		if held.To >= height {
			return span{max(held.From, height), held.To}, true
		}
	}
	return span{}, false
}

// split sorts some of the wanted addresses by whether the donor holds all their wanted records from a height on.
func (d *donor) split(addresses []string, wanted *source.Children, from int64) (held map[string]bool, others []string) {
	if wanted == nil {
		return nil, nil
	}
	held = map[string]bool{}
	for _, address := range addresses {
		since, _ := wanted.Since(address)
		if d.addresses == nil || d.addresses.Has(address, max(from, since)) {
			held[address] = true
		} else {
			others = append(others, address)
		}
	}
	return held, others
}

// firstGain returns the first height at which the donor began to follow any of some addresses, or math.MaxInt64.
func (d *donor) firstGain(addresses []string) int64 {
	first := int64(math.MaxInt64)
	for _, address := range addresses {
		since, follows := d.addresses.Since(address)
		if follows && since <= d.Final.Height {
			first = min(first, since)
		}
	}
	return first
}

// A division says where the records of some heights come from.
type division struct {
	span
	// shares is empty if the node gives everything.
	shares []share
	// missing are the addresses that no share has.
	missing []string
}

// A share is the addresses that one donor gives. They are nil for a feed that takes every address.
type share struct {
	*donor
	taken map[string]bool
}

// divide plans a prefix of some heights. It ends where a donor that is needed begins or ends. wanted is nil for every address.
func divide(donors []*donor, heights span, wanted *source.Children) division {
	plan := division{span: heights}
	if wanted != nil {
		plan.missing = wanted.Through(heights.to)
	}
	beforeNextDonor := int64(math.MaxInt64)
	for _, d := range donors {
		held, holdsAny := d.heldFrom(heights.from)
		if !holdsAny {
			continue
		}
		taken, others := d.split(plan.missing, wanted, held.from)
		beforeNextDonor = min(beforeNextDonor, d.firstGain(others)-1)
		if len(taken) == 0 && len(others) > 0 {
			continue
		}
		if held.from > heights.from {
			beforeNextDonor = min(beforeNextDonor, held.from-1)
			continue
		}
		plan.to = min(plan.to, held.to)
		plan.shares = append(plan.shares, share{d, taken})
		plan.missing = others
		if len(others) == 0 {
			return plan
		}
	}
	plan.to = min(plan.to, beforeNextDonor)
	plan.missing = slices.DeleteFunc(slices.Clone(plan.missing), func(address string) bool { return !wanted.Has(address, plan.to) })
	return plan
}
