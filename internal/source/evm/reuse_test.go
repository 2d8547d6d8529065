package evm

import (
	"slices"
	"testing"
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
