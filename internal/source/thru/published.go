package thru

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/indexerd/indexerd/internal/source/thru/abi"
)

// knownManagers own the published ABIs: the later one, and that of release 0.3.7. Nothing tells which a network runs.
var knownManagers = []string{"taABII8WXcPaPIt47cXjOBbyoBUGBDXznAMHorVMeok3mw", "taAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAACrG7"}

var errUnpublished = errors.New("no published ABI")

// published reads the text of an ABI from the account that holds it.
func (c *chain) published(ctx context.Context, i abi.Import) ([]byte, error) {
	candidates, err := c.abiAccounts(ctx, i)
	if err != nil {
		return nil, err
	}
	var tried []string
	for _, key := range candidates {
		held, err := c.readWhole(ctx, key)
		if err != nil {
			return nil, err
		}
		if held == nil {
			tried = append(tried, abi.Address(key))
			continue
		}
		text, ok := abiText(held.data)
		if ok {
			return text, nil
		}
		tried = append(tried, abi.Address(key)+" (which holds something else)")
	}
	return nil, fmt.Errorf("%w is at %s", errUnpublished, strings.Join(tried, " or "))
}

// abiAccounts returns the addresses at which an import's text may be.
func (c *chain) abiAccounts(ctx context.Context, i abi.Import) (keys [][]byte, err error) {
	key, err := abi.ParseAddress(i.Address)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errUnpublished, err)
	}
	switch i.Target {
	case "abi":
		return [][]byte{key}, nil
	case "", "program":
		const official = 0
		for _, manager := range c.managers {
			keys = append(keys, abiAddress(manager, official, slices.Concat(key, make([]byte, 64))))
		}
		return keys, nil
	case "abi-meta":
		const size, kindAt, bodyAt = 100, 1, 4
		meta, err := c.readWhole(ctx, key)
		if err != nil {
			return nil, err
		}
		if meta == nil || len(meta.data) != size {
			return nil, fmt.Errorf("%w is described at %s", errUnpublished, i.Address)
		}
		return [][]byte{abiAddress(meta.owner, meta.data[kindAt], meta.data[bodyAt:])}, nil
	}
	return nil, fmt.Errorf("%w can be found through the target %q", errUnpublished, i.Target)
}

// abiAddress derives the account that holds an ABI, from the kind and body of its meta account.
func abiAddress(manager []byte, kind byte, body []byte) []byte {
	seed := sha256.Sum256(slices.Concat([]byte{kind}, body, []byte("_abi_account")))
	key := sha256.Sum256(slices.Concat(manager, []byte{0}, seed[:]))
	return key[:]
}

// abiText strips an ABI account's header: a meta account, a revision, a state and the text's length, after a type byte on later networks.
// One old account in 256 begins with that byte too, so the header is the one whose length and state fit.
func abiText(data []byte) (text []byte, ok bool) {
	const header, contentType, finalState = abi.AddressSize + 8 + 1 + 4, 2, 1
	fits := func(b []byte) bool {
		return len(b) >= header && b[header-5] <= finalState && int(binary.LittleEndian.Uint32(b[header-4:])) == len(b)-header
	}
	switch {
	case len(data) > 0 && data[0] == contentType && fits(data[1:]):
		return data[1+header:], true
	case fits(data):
		return data[header:], true
	}
	return nil, false
}

// readWhole returns nil unless the node gives an account with all its bytes.
func (c *chain) readWhole(ctx context.Context, key []byte) (held *account, err error) {
	err = c.try(ctx, func(n *node) error {
		held, err = n.readOne(ctx, string(key), fullView)
		return err
	})
	if err != nil || held == nil || held.deleted || !held.whole() {
		return nil, err
	}
	return held, nil
}
