package thru

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/thru/abi"
	"github.com/indexerd/indexerd/internal/value"
)

const maxAccountSize = 16 << 20

// An account is one version of an account. The slot comes before the sequence number
// in that version, since an account that is created again counts from 0.
type account struct {
	key     string // the 32 bytes of its address
	version source.Position
	owner   []byte
	size    int
	balance uint64
	seq     uint64
	data    []byte
	deleted bool
	// archived is Thru's "compressed": the account is off the validators, with its state intact.
	archived bool
}

// An accountFeed is the accounts that one program owns.
type accountFeed struct {
	*chain
	layout    layout
	info      source.Info
	names     []string
	program   []byte
	sizes     []int    // sorted; empty for any
	addresses []string // keys, sorted; empty for any
}

func (c *chain) openAccounts(ctx context.Context, selector source.Selector) (source.Feed, error) {
	var s stateSelector
	err := selector.Section.Decode(&s)
	if err != nil {
		return nil, err
	}
	f := &accountFeed{chain: c, sizes: slices.Compact(slices.Sorted(slices.Values(s.Sizes)))}
	if f.program, err = address(selector.Section.Get("program"), s.Program); err != nil {
		return nil, err
	}
	if f.layout, err = c.openLayout(ctx, selector); err != nil {
		return nil, err
	}
	fetchKey := "accounts of " + s.Program
	if n := len(f.sizes); n > 0 {
		if n > maxSizes || f.sizes[0] < 0 || f.sizes[n-1] > maxAccountSize {
			return nil, selector.Section.Get("sizes").Errorf("must be at most %d sizes, each from 0 to %d bytes", maxSizes, maxAccountSize)
		}
		fetchKey += fmt.Sprint(" of size ", f.sizes)
	}
	s.Address = slices.Compact(slices.Sorted(slices.Values(s.Address)))
	for _, text := range s.Address {
		key, err := address(selector.Section.Get("address"), text)
		if err != nil {
			return nil, err
		}
		f.addresses = append(f.addresses, string(key))
	}
	if slices.Sort(f.addresses); len(f.addresses) > 0 {
		fetchKey += fmt.Sprint(" at ", s.Address)
	}
	f.info = f.layout.describe(fetchKey, value.Member("address", value.ID), value.Member("balance", value.Numeric), value.Member("seq", value.Numeric))
	f.info.Key = &source.Key{Name: "address", Kind: value.ID, Value: addressValue}
	f.names = f.info.Shape.Names()
	return f, nil
}

func addressValue(key string) value.Value { return abi.AsAddress.Of([]byte(key)) }

func (f *accountFeed) Info() source.Info { return f.info }

func (f *accountFeed) Decode(raw source.Raw) (source.Record, error) {
	a, err := storedAccount(raw)
	if err != nil {
		return source.Record{}, err
	}
	data, root, err := f.layout.decode(a.data)
	if err != nil {
		return source.Record{}, err
	}
	fields := []value.Value{data, root, addressValue(raw.Key), value.OfUint(a.balance), value.OfUint(a.seq)}
	return source.Record{Value: value.OfStruct(f.names, fields)}, nil
}

// selects reports whether a version of an account belongs in the table.
func (f *accountFeed) selects(a *account) bool {
	return !a.deleted && bytes.Equal(a.owner, f.program) && f.follows(a.key) && (len(f.sizes) == 0 || slices.Contains(f.sizes, a.size))
}

func (f *accountFeed) follows(key string) bool {
	_, named := slices.BinarySearch(f.addresses, key)
	return named || len(f.addresses) == 0 && len(key) == abi.AddressSize
}

// A raw account is this, its balance and sequence number as varints, and its data.
const accountForm = 0

// record is the raw form of an account, which is a delete if it is not selected.
func (f *accountFeed) record(a *account) source.Raw {
	if !f.selects(a) {
		return tombstone(a.key, a.version)
	}
	b := make([]byte, 0, 1+2*binary.MaxVarintLen64+len(a.data))
	b = binary.AppendUvarint(binary.AppendUvarint(append(b, accountForm), a.balance), a.seq)
	return source.Raw{Position: a.version, Key: a.key, Data: append(b, a.data...)}
}

func tombstone(key string, version source.Position) source.Raw {
	return source.Raw{Position: version, Key: key, Deleted: true}
}

func storedAccount(raw source.Raw) (account, error) {
	r := reader{rest: raw.Data}
	if r.number() != accountForm {
		return account{}, errDamaged
	}
	a := account{key: raw.Key, version: raw.Position, balance: r.number(), seq: r.number()}
	a.data, a.size = r.rest, len(r.rest)
	return a, r.err
}
