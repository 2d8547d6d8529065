package evm

import (
	"encoding/binary"
	"fmt"
	"math/big"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/evm/abi"
	"github.com/indexerd/indexerd/internal/value"
)

// headerShape is the data of a block's record: the fields that all nodes give alike. They are stored in this order.
var headerShape = value.StructOf(
	value.Always("number", value.Type{Kind: value.Bigint}),
	value.Always("hash", value.Type{Kind: value.ID}),
	value.Member("parentHash", value.ID),
	value.Member("timestamp", value.Bigint),
	value.Member("miner", value.ID),
	value.Member("gasLimit", value.Numeric),
	value.Member("gasUsed", value.Numeric),
	value.Member("baseFeePerGas", value.Numeric),
	value.Member("blobGasUsed", value.Numeric),
	value.Member("excessBlobGas", value.Numeric),
	value.Member("difficulty", value.Numeric),
	value.Member("mixHash", value.ID),
	value.Member("stateRoot", value.ID),
	value.Member("transactionsRoot", value.ID),
	value.Member("receiptsRoot", value.ID),
	value.Member("extraData", value.Bytes),
)

var headerNames = headerShape.Names()

// selectHeights sets up a feed of blocks.
func (f *blockFeed) selectHeights(section config.Section, s selection) error {
	if hasKey(section, "every") {
		if s.Every < 1 {
			return section.Get("every").Errorf("must be a number of blocks, at least 1")
		}
		f.every = s.Every
	}
	id := value.Type{Kind: value.ID}
	fields := []value.Field{value.Always("data", headerShape), value.Always("block_hash", id)}
	f.info.FetchKey = f.spellHeights(f.every)
	if f.hasAddresses() {
		fields = append(fields, value.Always("address", id))
	}
	if f.hasAddresses() && len(f.addresses) != 1 {
		f.addColumn("address")
	}
	f.info.Shape = value.StructOf(fields...)
	f.info.DecodeKey = "header"
	f.info.OmitsData = true
	return nil
}

const intervalFormat = "a block in every %d"

// spellHeights returns the fetch key that the feed would have with an interval.
func (f *blockFeed) spellHeights(every int64) string {
	text := fmt.Sprintf(intervalFormat, every)
	if f.hasAddresses() {
		text += " for " + spellContracts(f.addresses, f.info.Factory)
	}
	return text
}

// takeHeader adds a block's records, if its height is due. A record's index is its address's rank among the block's.
func (t *taker) takeHeader(b *scannedBlock) {
	if b.vacant || b.height()%t.feed.every != 0 {
		return
	}
	stored := b.storedHeader()
	for rank, a := range t.addressesAt(b.height()) {
		t.add(b, int64(rank), append(storedPrefix(blockForm, a, b.Hash, hash{}), stored...))
	}
}

// addressesAt returns the sorted addresses that have a record at a height. A feed without addresses has one record.
func (t *taker) addressesAt(height int64) []address {
	switch {
	case !t.feed.hasAddresses():
		return []address{{}}
	case t.children == nil:
		return t.listed
	}
	named := min(len(t.children.Through(height)), len(t.listed))
	return slices.SortedFunc(slices.Values(t.listed[:named]), compareAddresses)
}

// storedHeader spells each field as its length plus one, and its bytes. A field that the block lacks is a zero.
func (b *scannedBlock) storedHeader() (stored []byte) {
	for _, field := range headerShape.Fields {
		content, given := parseHeaderField(field.Type.Kind, b.fields[field.Name])
		if !given {
			stored = append(stored, 0)
			continue
		}
		stored = binary.AppendUvarint(stored, uint64(len(content)+1))
		stored = append(stored, content...)
	}
	return stored
}

// parseHeaderField takes a field that cannot be read for one that the chain lacks.
func parseHeaderField(kind value.Kind, text jsontext.Value) (content []byte, given bool) {
	if text == nil || text.Kind() == 'n' {
		return nil, false
	}
	if kind == value.ID || kind == value.Bytes {
		content, err := appendBytes(nil, text)
		return content, err == nil && (kind == value.Bytes || len(content) > 0)
	}
	var number amount
	if number.UnmarshalJSON(text) != nil {
		return nil, false
	}
	return new(big.Int).SetBytes(number[:]).Bytes(), true
}

func (f *blockFeed) decodeBlock(stored []byte) (source.Record, error) {
	if len(stored) < topicsAt || stored[0] != blockForm {
		return source.Record{}, f.errOtherForm()
	}
	rest := stored[topicsAt:]
	header := make([]value.Value, len(headerNames))
	for i, field := range headerShape.Fields {
		size, width := binary.Uvarint(rest)
		if width <= 0 || size > uint64(len(rest)-width+1) {
			return source.Record{}, f.errOtherForm()
		}
		rest = rest[width:]
		if size > 0 {
			header[i] = headerValue(field.Type.Kind, rest[:size-1])
			rest = rest[size-1:]
		}
	}
	fields := []value.Value{value.OfStruct(headerNames, header), abi.InHex.Of(stored[blockAt:txAt])}
	if f.hasAddresses() {
		fields = append(fields, abi.InHex.Of(stored[addressAt:blockAt]))
	}
	return source.Record{Value: value.OfStruct(f.fields, fields)}, nil
}

func headerValue(kind value.Kind, content []byte) value.Value {
	switch kind {
	case value.ID:
		return abi.InHex.Of(content)
	case value.Bytes:
		return value.OfBytes(content)
	default:
		return value.OfBig(new(big.Int).SetBytes(content))
	}
}
