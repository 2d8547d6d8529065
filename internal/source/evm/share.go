package evm

import (
	"context"
	"fmt"
	"slices"

	"github.com/indexerd/indexerd/internal/source"
)

// leastWaste is the fewest unwanted logs in an answer that are worth another query.
const leastWaste = 64

var _ source.Sharer = (*feed)(nil)

// ShareKey keeps apart the feeds whose filters would widen each other, since a query is a cross product of its lists.
func (f *feed) ShareKey() string {
	key := "logs of any contract"
	if len(f.addresses) > 0 || f.info.Factory != nil {
		key = "logs of some contracts"
	}
	for i, choices := range f.topics {
		if i == 0 && !f.event.Anonymous {
			key += "; any of their events"
		} else {
			key += fmt.Sprintf("; topic %d is %s", i, spell(choices))
		}
	}
	return key
}

func (f *feed) FetchShared(ctx context.Context, request source.Request, others []source.Peer) (source.Shared, error) {
	own, err := f.filterFor(request.Children, request.To)
	if err != nil {
		return source.Shared{}, err
	}
	members := []member{{f, own}}
	for _, peer := range others {
		// A peer with a bad address finds that out when it asks for itself.
		other, err := memberOf(peer, request.To)
		if err == nil {
			members = append(members, other)
		}
	}
	wanted := scope{own}
	if len(others) > 0 {
		wanted = merge(members)
	}
	r, err := f.read(ctx, question{Request: request, scope: wanted, reusesHeaders: true})
	if err != nil {
		return source.Shared{}, err
	}
	shared := source.Shared{Batch: r.batch()}
	if len(others) == 0 {
		return shared, nil
	}
	divisible := r.isDivisible()
	if divisible {
		noteWaste(members, shared.Records)
	}
	shared.Select = func(peer source.Peer) ([]source.Raw, bool) {
		m, err := memberOf(peer, shared.Seal.Height)
		if err != nil || !divisible || !wanted.covers(m.logFilter) {
			return nil, false
		}
		return m.pick(shared.Records), true
	}
	return shared, nil
}

// A member is one of the feeds that share a query, with the logs that it wants.
type member struct {
	feed *feed
	logFilter
}

func memberOf(peer source.Peer, through int64) (member, error) {
	f := peer.Feed.(*feed)
	wanted, err := f.filterFor(peer.Children, through)
	return member{f, wanted}, err
}

// merge returns few filters that together find the logs of all members. Members with the same contracts always share one.
// Those with other contracts join it too, unless their contracts have proved wasteful, or are too many for one query.
func merge(members []member) scope {
	var merged scope
	var common []member
	room := maxChoices
	for _, group := range groupByContracts(members) {
		joined := union(group)
		isWasteful := slices.ContainsFunc(group, func(m member) bool { return m.feed.wasteful.Load() })
		if isWasteful || len(joined.emitters.listed) > room {
			merged = append(merged, joined)
			continue
		}
		common = append(common, group...)
		room -= len(joined.emitters.listed)
	}
	if len(common) > 0 {
		merged = append(merged, union(common))
	}
	return merged
}

// groupByContracts leaves out the children of a factory that has named no address yet.
func groupByContracts(members []member) (groups [][]member) {
	for _, m := range members {
		i := slices.IndexFunc(groups, func(group []member) bool { return group[0].feed.contracts == m.feed.contracts })
		if i < 0 {
			groups = append(groups, []member{m})
		} else {
			groups[i] = append(groups[i], m)
		}
	}
	return slices.DeleteFunc(groups, func(group []member) bool {
		return !slices.ContainsFunc(group, func(m member) bool { return !m.emitters.isNobody() })
	})
}

// union is the cross product of some members' contracts and events. Their other topics are equal.
func union(members []member) logFilter {
	joined := logFilter{topics: slices.Clone(members[0].topics)}
	var events []hash
	for _, m := range members {
		joined.emitters.listed = append(joined.emitters.listed, m.emitters.listed...)
		if len(m.topics) > 0 {
			events = append(events, m.topics[0]...)
		}
	}
	slices.SortFunc(joined.emitters.listed, compareAddresses)
	joined.emitters.listed = slices.Compact(joined.emitters.listed)
	if len(events) > 0 {
		slices.SortFunc(events, compareHashes)
		joined.topics[0] = slices.Compact(events)
	}
	return joined
}

// covers reports whether a merged scope has all the logs of a filter.
func (s scope) covers(wanted logFilter) bool {
	return wanted.emitters.isNobody() || slices.ContainsFunc(s, func(merged logFilter) bool {
		lacksContract := func(a address) bool { return !merged.emitters.include(a, 0) }
		lacksEvent := func(event hash) bool { return !slices.Contains(merged.topics[0], event) }
		hasEvents := len(wanted.topics) == 0 || !slices.ContainsFunc(wanted.topics[0], lacksEvent)
		return hasEvents && !slices.ContainsFunc(wanted.emitters.listed, lacksContract)
	})
}

// isDivisible reports whether each record shows whose it is, and where it belongs. Otherwise only the node can tell.
func (r *reading) isDivisible() bool {
	isFlawed := func(record source.Raw) bool { return record.Data[0] == flawedForm }
	isUnplaced := func(o origin) bool { return o.unnumbered }
	return !slices.ContainsFunc(r.records, isFlawed) && !r.guessedPlaces && (len(r.scope) < 2 || !slices.ContainsFunc(r.origins, isUnplaced))
}

func (m member) wants(record source.Raw) bool {
	log, _ := splitStored(record.Data) // no record of a divisible reading is flawed
	return m.topics.matches(log.topics) && m.emitters.include(address(log.address), record.Height)
}

func (m member) pick(records []source.Raw) (picked []source.Raw) {
	for _, record := range records {
		if m.wants(record) {
			picked = append(picked, record)
		}
	}
	return picked
}

// noteWaste splits the next queries if the logs that nobody wants outnumber the rest. The contract that gave most of them gets a query of its own.
func noteWaste(members []member, records []source.Raw) {
	wasteOf, waste := map[address]int{}, 0
	var worst address
	for _, record := range records {
		if slices.ContainsFunc(members, func(m member) bool { return m.wants(record) }) {
			continue
		}
		contract := address(record.Data[addressAt:blockAt])
		waste++
		wasteOf[contract]++
		if wasteOf[contract] > wasteOf[worst] {
			worst = contract
		}
	}
	if waste < leastWaste || waste <= len(records)-waste {
		return
	}
	for _, m := range members {
		if slices.Contains(m.emitters.listed, worst) {
			m.feed.wasteful.Store(true)
		}
	}
}
