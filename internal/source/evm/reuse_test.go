package evm

import (
	"slices"
	"testing"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/evm/abi"
)

func TestAFilterCoversNarrowerTopics(t *testing.T) {
	of := func(topics ...[]hash) *feed { return &feed{topics: topics} }
	a, b, c := hash{1}, hash{2}, hash{3}
	for name, test := range map[string]struct {
		stored, wanted *feed
		covers         bool
	}{
		"the same":         {of([]hash{a}), of([]hash{a}), true},
		"another event":    {of([]hash{a}), of([]hash{b}), false},
		"no topics":        {of(), of([]hash{a}), true},
		"a match is added": {of([]hash{a}), of([]hash{a}, nil, []hash{b}), true},
		"fewer values":     {of([]hash{a}, []hash{b, c}), of([]hash{a}, []hash{c}), true},
		"more values":      {of([]hash{a}, []hash{c}), of([]hash{a}, []hash{b, c}), false},
		"a match is gone":  {of([]hash{a}, []hash{b}), of([]hash{a}), false},
		"another input":    {of([]hash{a}, []hash{b}), of([]hash{a}, nil, []hash{b}), false},
	} {
		if got := test.wanted.CoveredBy(test.stored.Filter()); got != test.covers {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestAFilterIsNeverReadFromADigest(t *testing.T) {
	f := &feed{addresses: []address{{1}, {2}, {3}, {4}, {5}}}
	if f.CoveredBy("logs of " + spell(f.addresses)) {
		t.Error("a digest of addresses covers the feed")
	}
	if got := f.AddressesOf(f.Filter()).Listed; !slices.Equal(got, texts(f.addresses)) {
		t.Errorf("the filter has the addresses %q", got)
	}
}

// Whenever a filter is said to cover a feed, picking from its records must give all that the node would.
func TestAFilterThatCoversMessagesHoldsThemAll(t *testing.T) {
	lists := [][]address{nil, {{1}}, {{2}}, {{1}, {2}}, {{}, {1}, {2}, {3}, {4}}}
	var feeds []*blockFeed
	for _, function := range []*abi.Function{nil, {Selector: [4]byte{1}}, {Selector: [4]byte{2}}} {
		for _, receivers := range lists {
			for _, senders := range lists {
				feeds = append(feeds, &blockFeed{kind: callKind, addresses: receivers, senders: senders, function: function})
			}
		}
	}
	var messages []*message
	for n := range 6 * 7 * 3 {
		m := &message{}
		m.From.value = address{byte(n % 6)}
		m.To = optionalAddress{value: address{byte(n / 6 % 7 % 6)}, known: n/6%7 < 6}
		m.Input = []byte{byte(n / 42), 0, 0, 0}
		messages = append(messages, m)
	}
	wants := func(f *blockFeed, m *message) bool {
		return (&taker{feed: f, emitters: emitters{listed: f.addresses}}).wants(m, 0)
	}
	for _, wanted := range feeds {
		for _, stored := range feeds {
			isLost := func(m *message) bool { return wants(wanted, m) && !wants(stored, m) }
			covers := !slices.ContainsFunc(messages, isLost)
			if wanted.CoveredBy(stored.Filter()) != covers {
				t.Errorf("%q covers %q: want %t", stored.Filter(), wanted.Filter(), covers)
			}
		}
		for _, m := range messages {
			picked, err := wanted.Picks(source.Raw{Data: m.stored(callForm, hash{})})
			if picked != wants(wanted, m) || err != nil {
				t.Errorf("%q picks %+v: %t, %v", wanted.Filter(), m, picked, err)
			}
		}
	}
}

func TestBlocksAreCoveredByAnIntervalThatDividesTheirs(t *testing.T) {
	f := &blockFeed{kind: blockKind, every: 300, addresses: []address{{1}}}
	for stored, covers := range map[string]bool{
		f.spellHeights(100):    true,
		f.spellHeights(200):    false,
		f.spellHeights(600):    false,
		"a block in every 100": false,
		"calls":                false,
	} {
		if f.CoveredBy(stored) != covers {
			t.Errorf("%s: want %t", stored, covers)
		}
	}
}
