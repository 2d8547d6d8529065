package evm

import (
	"encoding/binary"
	"slices"

	"github.com/indexerd/indexerd/internal/source/evm/abi"
)

// A bloom sums up the addresses and topics of a block's logs. It is zero on chains that keep none.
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

// A sieve is a filter as blooms see it. Each of its lists must have a probe that hits.
type sieve [][]probe

func (f filter) sieve() sieve {
	s := make(sieve, 1+len(f.Topics))
	for _, a := range f.Addresses {
		s[0] = append(s[0], probeFor(a[:]))
	}
	for i, choices := range f.Topics {
		for _, topic := range choices {
			s[1+i] = append(s[1+i], probeFor(topic[:]))
		}
	}
	return slices.DeleteFunc(s, func(probes []probe) bool { return len(probes) == 0 })
}

// admits reports whether a block may hold a log that passes the filter. An empty bloom
// counts only beside no gas, and only from a node that has not been seen to leave logs out of one.
func (s sieve) admits(h *header, n *node) bool {
	if h.Bloom == (bloom{}) {
		return n.lacksBlooms.Load() || h.GasUsed == nil || *h.GasUsed > 0
	}
	return !slices.ContainsFunc(s, func(probes []probe) bool { return !slices.ContainsFunc(probes, h.Bloom.has) })
}
