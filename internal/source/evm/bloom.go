package evm

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/indexerd/indexerd/internal/source/evm/abi"
)

// A bloom sums up the addresses and topics of a block's logs.
type bloom [256]byte

func (b *bloom) UnmarshalJSON(text []byte) error {
	if parseFixed(b[:], text) != nil {
		*b = bloom{}
	}
	return nil
}

// A probe is the bits that one address or topic sets.
type probe [3]uint16

func probeFor(item []byte) (p probe) {
	sum := abi.Keccak(item)
	for i := range p {
		p[i] = binary.BigEndian.Uint16(sum[2*i:]) % 2048
	}
	return p
}

func (b *bloom) has(p probe) bool {
	for _, bit := range p {
		if b[len(b)-1-int(bit/8)]&(1<<(bit%8)) == 0 {
			return false
		}
	}
	return true
}

// isBlank reports whether the bloom tells nothing: chains that keep none send no bits, or all of them.
func (b *bloom) isBlank() bool {
	return (b[0] == 0 || b[0] == 0xff) && bytes.Count(b[:], b[:1]) == len(b)
}

// A sieve is some filters as blooms see them. A filter passes if each of its lists has a probe that hits.
type sieve [][][]probe

func sieveOf(filters []filter) sieve {
	s := make(sieve, len(filters))
	for i, f := range filters {
		s[i] = f.probes()
	}
	return s
}

func (f filter) probes() [][]probe {
	lists := make([][]probe, 1+len(f.Topics))
	for _, a := range f.Addresses {
		lists[0] = append(lists[0], probeFor(a[:]))
	}
	for i, choices := range f.Topics {
		for _, topic := range choices {
			lists[1+i] = append(lists[1+i], probeFor(topic[:]))
		}
	}
	return slices.DeleteFunc(lists, func(probes []probe) bool { return len(probes) == 0 })
}

// passes reports whether a bloom promises logs for one of the filters.
func (s sieve) passes(b *bloom) bool {
	misses := func(probes []probe) bool { return !slices.ContainsFunc(probes, b.has) }
	return slices.ContainsFunc(s, func(lists [][]probe) bool { return !slices.ContainsFunc(lists, misses) })
}

// mayHaveLogs reports whether a block may hold a wanted log. Its bloom rules that out
// only if it is not blank, and the node has not been seen to leave a log out of one.
func (r *reading) mayHaveLogs(h *header) bool { return r.mayPass(h, r.sieve()) }

// mayPass is mayHaveLogs for some of the reading's queries.
func (r *reading) mayPass(h *header, queries sieve) bool {
	poor := r.node.hasPoorBlooms.Load()
	switch {
	case h.vacant:
		return false
	case h.Bloom.isBlank():
		return poor || h.isActive()
	default:
		return poor && h.isActive() || queries.passes(&h.Bloom)
	}
}
