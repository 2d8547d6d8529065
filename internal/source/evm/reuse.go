package evm

import (
	"fmt"
	"slices"
	"strings"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/evm/abi"
)

var _ source.Addressed = (*feed)(nil)

// Filter is the fetch key with long lists in full.
func (f *feed) Filter() string {
	addresses := spellInFull(f.addresses)
	if f.info.Factory != nil {
		addresses = f.contracts
	}
	filter := "logs of " + addresses
	for i, choices := range f.topics {
		filter += fmt.Sprintf("; topic %d is %s", i, spellInFull(choices))
	}
	return filter
}

func spellInFull[T fmt.Stringer](list []T) string {
	if len(list) == 0 {
		return "any"
	}
	return strings.Join(texts(list), " or ")
}

func texts[T fmt.Stringer](list []T) []string {
	all := make([]string, len(list))
	for i, item := range list {
		all[i] = item.String()
	}
	return all
}

// A storedFilter is what Filter spells. A position of topics that takes any has no choices.
type storedFilter struct {
	addresses source.Addresses
	topics    [][]string
}

// parseFilter fails for a fetch key that gives a list by its digest.
func parseFilter(text string) (filter storedFilter, ok bool) {
	parts := strings.Split(text, "; ")
	addresses, ok := strings.CutPrefix(parts[0], "logs of ")
	if !ok {
		return filter, false
	}
	filter.addresses.OfFactory = strings.HasPrefix(addresses, childrenPrefix)
	if !filter.addresses.OfFactory {
		filter.addresses.Listed, ok = parseChoices(addresses, abi.AddressSize)
	}
	for i, part := range parts[1:] {
		choices, parsed := parseChoices(strings.TrimPrefix(part, fmt.Sprintf("topic %d is ", i)), abi.WordSize)
		filter.topics = append(filter.topics, choices)
		ok = ok && parsed
	}
	return filter, ok
}

func parseChoices(text string, size int) (choices []string, ok bool) {
	if text == "any" {
		return nil, true
	}
	choices = strings.Split(text, " or ")
	scratch := make([]byte, size)
	return choices, !slices.ContainsFunc(choices, func(choice string) bool { return abi.ParseHex(scratch, choice) != nil })
}

func (f *feed) CoveredBy(text string) bool {
	filter, ok := parseFilter(text)
	if !ok || len(filter.topics) > len(f.topics) {
		return false
	}
	for i, choices := range filter.topics {
		own := texts(f.topics[i])
		isOther := func(topic string) bool { return !slices.Contains(choices, topic) }
		if choices != nil && (len(own) == 0 || slices.ContainsFunc(own, isOther)) {
			return false
		}
	}
	return true
}

// Picks fails for a log that the node spelled wrongly, which is stored without its topics.
func (f *feed) Picks(stored source.Raw) (bool, error) {
	log, err := splitStored(stored.Data)
	return err == nil && f.topics.matches(log.topics), err
}

func (f *feed) AddressesOf(text string) source.Addresses {
	filter, _ := parseFilter(text)
	return filter.addresses
}

func (f *feed) Address(stored source.Raw) string {
	return abi.Hex(stored.Data[addressAt:blockAt])
}

func (f *feed) Only(addresses []string) source.Fetcher {
	only := &feed{chain: f.chain, event: f.event, lookalikes: f.lookalikes, addresses: among(f.addresses, addresses), topics: f.topics}
	only.describe()
	return only
}

// among returns the listed addresses that are wanted.
func among(listed []address, wanted []string) []address {
	sorted := slices.Sorted(slices.Values(wanted))
	return slices.DeleteFunc(slices.Clone(listed), func(a address) bool {
		_, isWanted := slices.BinarySearch(sorted, a.String())
		return !isWanted
	})
}
