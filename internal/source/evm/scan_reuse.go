package evm

import (
	"fmt"
	"slices"
	"strings"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/evm/abi"
)

var _ source.Addressed = (*blockFeed)(nil)

// spellMessages names the feed's transactions or calls, given a way to spell lists.
func (f *blockFeed) spellMessages(spellList func([]address) string) string {
	text := string(f.kind) + "s"
	switch {
	case f.info.Factory != nil:
		text += "; to " + spellContracts(nil, f.info.Factory)
	case len(f.addresses) > 0:
		text += "; to " + spellList(f.addresses)
	}
	if len(f.senders) > 0 {
		text += "; from " + spellList(f.senders)
	}
	if f.function != nil {
		text += "; selector " + abi.Hex(f.function.Selector[:])
	}
	return text
}

// Filter is the fetch key, with a message's lists in full.
func (f *blockFeed) Filter() string {
	if f.kind == blockKind {
		return f.info.FetchKey
	}
	return f.spellMessages(spellInFull)
}

// A messageFilter is what spellMessages spells.
type messageFilter struct {
	receivers source.Addresses
	senders   []string
	selector  string
}

// parseMessageFilter fails for another kind, and for a fetch key that gives a list by its digest.
func parseMessageFilter(text string, k kind) (filter messageFilter, ok bool) {
	parts := strings.Split(text, "; ")
	ok = parts[0] == string(k)+"s"
	for _, part := range parts[1:] {
		key, rest, _ := strings.Cut(part, " ")
		parsed := true
		switch {
		case key == "to" && strings.HasPrefix(rest, childrenPrefix):
			filter.receivers.OfFactory = true
		case key == "to":
			filter.receivers.Listed, parsed = parseChoices(rest, abi.AddressSize)
		case key == "from":
			filter.senders, parsed = parseChoices(rest, abi.AddressSize)
		case key == "selector":
			filter.selector = rest
		default:
			parsed = false
		}
		ok = ok && parsed
	}
	return filter, ok
}

func (m messageFilter) takesEveryone() bool {
	return !m.receivers.OfFactory && m.receivers.Listed == nil && m.senders == nil
}

// CoveredBy refuses a list that lacks any of the feed's addresses, since one address costs the same blocks as all of them.
func (f *blockFeed) CoveredBy(text string) bool {
	if f.kind == blockKind {
		return f.heightsAreCoveredBy(text)
	}
	stored, ok := parseMessageFilter(text, f.kind)
	own, _ := parseMessageFilter(f.Filter(), f.kind)
	switch {
	case !ok, stored.selector != "" && stored.selector != own.selector:
		return false
	// Records are divided among donors by their receiver, which would leave out the messages of the senders.
	case own.receivers.OfFactory && own.senders != nil:
		return false
	case stored.takesEveryone():
		return true
	case own.takesEveryone(), !hasAll(stored.senders, own.senders):
		return false
	case own.receivers.OfFactory:
		return stored.receivers.OfFactory || stored.receivers.Listed != nil
	case stored.receivers.OfFactory && own.senders == nil:
		return true
	}
	return hasAll(stored.receivers.Listed, own.receivers.Listed)
}

// hasAll takes a sorted list.
func hasAll(list, wanted []string) bool {
	return !slices.ContainsFunc(wanted, func(item string) bool {
		_, found := slices.BinarySearch(list, item)
		return !found
	})
}

// heightsAreCoveredBy requires the same addresses, since a record's index is the rank of its address among them.
func (f *blockFeed) heightsAreCoveredBy(text string) bool {
	var every int64
	_, err := fmt.Sscanf(text, intervalFormat, &every)
	return err == nil && every > 0 && f.every%every == 0 && f.info.Factory == nil && text == f.spellHeights(every)
}

func (f *blockFeed) Picks(stored source.Raw) (bool, error) {
	if f.kind == blockKind {
		return stored.Height%f.every == 0, nil
	}
	if !f.isStoredMessage(stored.Data) {
		return false, f.errOtherForm()
	}
	m := &message{class: messageClass(stored.Data[classAt])}
	m.From.value = address(stored.Data[senderAt:])
	m.To = optionalAddress{value: address(stored.Data[addressAt:]), known: stored.Data[flagsAt]&noReceiverFlag == 0}
	m.Input = stored.Data[inputAt:]
	// A taker without children takes any receiver for one. The caller knows which the children are.
	t := taker{feed: f, emitters: emitters{listed: f.addresses}}
	return t.wants(m, stored.Height), nil
}

// AddressesOf gives none unless the receiver alone decides whether the feed takes a record. CoveredBy and Picks then see to all.
func (f *blockFeed) AddressesOf(text string) source.Addresses {
	if f.kind == blockKind || len(f.senders) > 0 {
		return source.Addresses{}
	}
	filter, _ := parseMessageFilter(text, f.kind)
	return filter.receivers
}

func (f *blockFeed) Address(stored source.Raw) string {
	return abi.Hex(stored.Data[addressAt:blockAt])
}

func (f *blockFeed) Only(addresses []string) source.Fetcher {
	only := &blockFeed{chain: f.chain, info: f.info, kind: f.kind, addresses: among(f.addresses, addresses), every: f.every, function: f.function}
	only.blocks.Guess(firstScan)
	return only
}
