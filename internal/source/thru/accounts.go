package thru

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/thru/abi"
	"github.com/indexerd/indexerd/internal/value"
)

const (
	maxAccountSize = 16 << 20
	// maxSizes keeps a listing's filter within the length that a node takes.
	maxSizes = 64
)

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
	// children stands in for addresses in the mirror of a factory's child.
	children *children
	// exactSize, unless negative, is the size of a type that cannot tell its accounts from those of other kinds.
	exactSize int
	warnings  *warnings
}

func (c *chain) openAccounts(ctx context.Context, selector source.Selector) (source.Feed, error) {
	var s stateSelector
	err := selector.Section.Decode(&s)
	if err != nil {
		return nil, err
	}
	f := &accountFeed{chain: c, exactSize: -1, warnings: &warnings{}}
	f.program, err = address(selector.Section.Get("program"), s.Program)
	if err != nil {
		return nil, err
	}
	f.layout, err = c.openLayout(ctx, selector, accountRoot)
	if err != nil {
		return nil, err
	}
	f.info = f.layout.describe("accounts of "+s.Program, value.Member("address", value.ID), value.Member("balance", value.Numeric), value.Member("seq", value.Numeric))
	f.info.Key = &source.Key{Name: "address", Kind: value.ID, Value: addressValue}
	f.names = f.info.Shape.Names()
	anySize := strings.EqualFold(s.Sizes.Text(), "any")
	if !anySize {
		if err := f.selectSizes(s.Sizes); err != nil {
			return nil, err
		}
	}
	if err := f.selectAddresses(s.Address); err != nil {
		return nil, err
	}
	if f.layout.custom && !f.layout.decoder.BySize && !anySize && f.sizes == nil && !f.isNamed() {
		return f, f.selectByType(selector.Section.Get("type"))
	}
	return f, nil
}

func (f *accountFeed) selectSizes(section config.Section) error {
	var sizes []int
	err := section.Decode(&sizes)
	if err != nil || len(sizes) == 0 {
		return err
	}
	slices.Sort(sizes)
	f.sizes = slices.Compact(sizes)
	if len(f.sizes) > maxSizes || f.sizes[0] < 0 || slices.Max(f.sizes) > maxAccountSize {
		return section.Errorf("must be at most %d sizes, each from 0 to %d bytes", maxSizes, maxAccountSize)
	}
	f.info.FetchKey += fmt.Sprint(" of size ", f.sizes)
	return nil
}

func (f *accountFeed) selectAddresses(section config.Section) error {
	if source.NamesFactory(section) {
		factory, err := source.DecodeFactory(section)
		f.info.Factory = factory
		f.info.FetchKey += " at the addresses"
		return err
	}
	var texts []string
	err := section.Decode(&texts)
	if err != nil || len(texts) == 0 {
		return err
	}
	slices.Sort(texts)
	texts = slices.Compact(texts)
	for _, text := range texts {
		key, err := address(section, text)
		if err != nil {
			return err
		}
		f.addresses = append(f.addresses, string(key))
	}
	slices.Sort(f.addresses)
	f.info.FetchKey += fmt.Sprint(" at ", texts)
	return nil
}

// selectByType keeps a type from decoding the program's other kinds of account, which it would, since bytes may follow a value.
func (f *accountFeed) selectByType(at config.Section) error {
	f.exactSize = f.layout.decoder.Size
	if f.exactSize < 0 {
		return at.Errorf("%s varies in size, so it would also decode the program's other kinds of account. Which accounts are of this type? "+
			"Give their `sizes`, their `address`, or `address: {stream, column}` for those that an event names. If all are, write `sizes: any`", at.Text())
	}
	f.info.DecodeKey += " of its own size"
	return nil
}

// isNamed reports whether the accounts are given by address, and so need no listing.
func (f *accountFeed) isNamed() bool { return f.addresses != nil || f.info.Factory != nil }

func addressValue(key string) value.Value { return abi.AsAddress.Of([]byte(key)) }

func (f *accountFeed) Info() source.Info {
	info := f.info
	info.Warnings = f.warnings.all()
	return info
}

func (f *accountFeed) Decode(raw source.Raw) (source.Record, error) {
	a, err := storedAccount(raw)
	if err != nil {
		return source.Record{}, err
	}
	if f.exactSize >= 0 && a.size != f.exactSize {
		return source.Record{}, source.ErrSkip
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
	if f.children != nil {
		return f.children.has(key)
	}
	_, named := slices.BinarySearch(f.addresses, key)
	return named || len(f.addresses) == 0 && len(key) == abi.AddressSize
}

// A raw account is one of these, its balance and sequence number as varints, and its data.
const (
	liveAccount = iota
	archivedAccount
)

// record is the raw form of an account, which is a delete if it is not selected.
func (f *accountFeed) record(a *account) source.Raw {
	if !f.selects(a) {
		return tombstone(a.key, a.version)
	}
	form := byte(liveAccount)
	if a.archived {
		form = archivedAccount
	}
	b := make([]byte, 0, 1+2*binary.MaxVarintLen64+len(a.data))
	b = binary.AppendUvarint(binary.AppendUvarint(append(b, form), a.balance), a.seq)
	return source.Raw{Position: a.version, Key: a.key, Data: append(b, a.data...)}
}

func tombstone(key string, version source.Position) source.Raw {
	return source.Raw{Position: version, Key: key, Deleted: true}
}

func storedAccount(raw source.Raw) (account, error) {
	r := reader{rest: raw.Data}
	form := r.number()
	if form > archivedAccount {
		return account{}, errDamaged
	}
	a := account{key: raw.Key, version: raw.Position, balance: r.number(), seq: r.number(), archived: form == archivedAccount}
	a.data, a.size = r.rest, len(r.rest)
	return a, r.err
}
