package thru

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/indexerd/indexerd/internal/source/thru/abi"
)

var errUnpublished = errors.New("no published ABI")

// published reads the text of an ABI from the account that holds it.
func (c *chain) published(ctx context.Context, i abi.Import) ([]byte, error) {
	key, err := abi.ParseAddress(i.Address)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w: %w", errUnpublished, err)
	case i.Target == "" || i.Target == "program":
		key = officialABI(c.manager, key)
	case i.Target != "abi":
		return nil, fmt.Errorf("%w can be found through the target %q", errUnpublished, i.Target)
	}
	var held *account
	if err := c.try(ctx, func(n *node) error {
		held, err = n.readOne(ctx, string(key))
		return err
	}); err != nil {
		return nil, err
	}
	// Before the text stand a meta account, a revision, a state and the text's length.
	const header = abi.AddressSize + 8 + 1 + 4
	if held != nil && !held.deleted && len(held.data) >= header {
		if length := int(binary.LittleEndian.Uint32(held.data[header-4:])); length <= len(held.data)-header {
			return held.data[header : header+length], nil
		}
	}
	return nil, fmt.Errorf("%w is at %s", errUnpublished, abi.Address(key))
}

// officialABI derives the address at which a program's owner publishes its ABI.
func officialABI(manager, program []byte) []byte {
	seed := sha256.Sum256(slices.Concat([]byte{0}, program, make([]byte, 64), []byte("_abi_account")))
	key := sha256.Sum256(slices.Concat(manager, []byte{0}, seed[:]))
	return key[:]
}
