package evm

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"math/big"
	"slices"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/evm/abi"
	"github.com/indexerd/indexerd/internal/value"
)

// A message is a transaction, or a call at any depth of one.
type message struct {
	envelope
	tx     hash
	index  int64
	class  messageClass
	depth  uint16
	failed bool
}

// A messageClass is stored, so new ones go at the end.
type messageClass uint8

const (
	plainCall messageClass = iota
	staticCall
	creation
	selfDestruction
)

var classNames = []string{plainCall: "call", staticCall: "staticcall", creation: "create", selfDestruction: "selfdestruct"}

// In a message's stored form the address is the receiver. The sender, value, depth, class, flags and input follow the transaction's hash.
const (
	senderAt = topicsAt
	valueAt  = senderAt + abi.AddressSize
	depthAt  = valueAt + abi.WordSize
	classAt  = depthAt + 2
	flagsAt  = classAt + 1
	inputAt  = flagsAt + 1
)

const (
	failedFlag = 1 << iota
	noReceiverFlag
)

func (m *message) stored(form byte, block hash) []byte {
	var flags byte
	if m.failed {
		flags |= failedFlag
	}
	if !m.To.known {
		flags |= noReceiverFlag
	}
	depth := binary.BigEndian.AppendUint16(nil, m.depth)
	return slices.Concat(storedPrefix(form, m.To.value, block, m.tx), m.From.value[:], m.Value[:], depth, []byte{byte(m.class), flags}, m.Input)
}

// sizeOfMessages is about the memory that the blocks' messages take.
func sizeOfMessages(blocks []*scannedBlock) (size int) {
	for _, b := range blocks {
		for _, m := range b.messages {
			size += inputAt + len(m.Input)
		}
	}
	return size
}

// selectMessages sets up a feed of transactions or calls.
func (f *blockFeed) selectMessages(section config.Section, s selection) (err error) {
	if hasKey(section, "from") {
		if source.NamesFactory(section.Get("from")) {
			return section.Get("from").Errorf("must be an address or a list of them; only `address` can name a factory")
		}
		f.senders, err = parseAddresses(section.Get("from"))
		if err != nil {
			return err
		}
	}
	if hasKey(section, "signature") || hasKey(section, "abi") || hasKey(section, "name") {
		f.function, err = selectFunction(section, s)
		if err != nil {
			return err
		}
	}
	f.describeMessages()
	return nil
}

func selectFunction(section config.Section, s selection) (*abi.Function, error) {
	switch {
	case s.Signature != "" && s.ABI == "" && s.Name == "":
		function, err := abi.ParseFunction(s.Signature)
		if err != nil {
			return nil, section.Get("signature").Errorf("%v", err)
		}
		return function, nil
	case s.Signature == "" && s.ABI != "" && s.Name != "":
		file, err := section.Get("abi").ReadFile()
		if err != nil {
			return nil, err
		}
		function, err := abi.FindFunction(file, s.Name)
		if err != nil {
			return nil, section.Get("name").Errorf("%s: %v", s.ABI, err)
		}
		return function, nil
	}
	return nil, section.Errorf("give either abi and name, or signature; to take any input, leave all three out")
}

func (f *blockFeed) describeMessages() {
	id, text := value.Type{Kind: value.ID}, value.Type{Kind: value.Text}
	prefix := "tx_"
	if f.kind == callKind {
		prefix = "call_"
	}
	fields := []value.Field{
		value.Always(prefix+"from", id),
		value.Member(prefix+"to", value.ID),
		value.Always(prefix+"value", value.Type{Kind: value.Numeric}),
		value.Always("status", text),
		value.Always("input", value.Type{Kind: value.Bytes}),
		value.Member("address", value.ID),
		value.Always("block_hash", id),
	}
	if f.kind == callKind {
		fields = append(fields, value.Always("call_type", text), value.Always("call_depth", value.Type{Kind: value.Integer}))
	}
	f.addColumn(prefix + "from")
	f.addColumn(prefix + "to")
	f.addColumn(prefix + "value")

	f.info.FetchKey = f.spellMessages(spell)
	f.info.DecodeKey = "any input"
	if f.function != nil {
		fields = append(fields, value.Always("data", f.function.InputShape()))
		f.info.DecodeKey = f.function.InputSpelling()
	}
	// Failed messages are always stored, so asking for them later reads no history.
	if f.keepsFailed {
		f.addColumn("status")
		f.info.DecodeKey += ", failed too"
	}
	f.info.Shape = value.StructOf(fields...)
	f.info.AlwaysTx = true
}

func (f *blockFeed) messageForm() byte {
	if f.kind == callKind {
		return callForm
	}
	return transactionForm
}

// wants reports whether a message is to one of the feed's addresses or from one of its senders, and calls its function.
func (t *taker) wants(m *message, height int64) bool {
	f := t.feed
	if f.function != nil && (m.class == creation || !bytes.HasPrefix(m.Input, f.function.Selector[:])) {
		return false
	}
	if !f.hasAddresses() && len(f.senders) == 0 {
		return true
	}
	_, isFromSender := slices.BinarySearchFunc(f.senders, m.From.value, compareAddresses)
	return isFromSender || f.hasAddresses() && m.To.known && t.include(m.To.value, height)
}

func (t *taker) takeMessages(b *scannedBlock) {
	for _, m := range b.messages {
		// A child that was named during the scan may want a transaction whose receipt was not read. serves rules that answer out.
		if t.wants(m, b.height()) {
			t.add(b, m.index, m.stored(t.feed.messageForm(), b.Hash))
		}
	}
}

// readMessages gives the blocks their transactions or their calls, whichever the takers are of.
func (n *node) readMessages(ctx context.Context, blocks []*scannedBlock, takers []*taker, final bool) error {
	if !slices.ContainsFunc(takers, func(t *taker) bool { return !t.wantsNothing() }) {
		return nil
	}
	var busy []*scannedBlock
	for _, b := range blocks {
		if b.lacksBody() {
			return errLacks(final, fmt.Errorf("the node gives block %d without its transactions", b.height()))
		}
		if len(b.transactions) > 0 {
			busy = append(busy, b)
		}
	}
	if takers[0].feed.kind == callKind {
		return n.readCalls(ctx, busy, final)
	}
	return n.readTransactions(ctx, busy, takers)
}

// errLacks is for history that a node does not have. Above the final height the node may only be late, or on another fork.
func errLacks(final bool, what error) error {
	if !final {
		return what
	}
	return source.Permanent(fmt.Errorf("%w; give the source the url of an archive node, or give the stream a later start", what))
}

func (f *blockFeed) isStoredMessage(stored []byte) bool {
	return len(stored) >= inputAt && stored[0] == f.messageForm() && int(stored[classAt]) < len(classNames)
}

func (f *blockFeed) decodeMessage(stored []byte) (source.Record, error) {
	if !f.isStoredMessage(stored) {
		return source.Record{}, f.errOtherForm()
	}
	record := source.Record{Tx: abi.Hex(stored[txAt:topicsAt])}
	flags, input := stored[flagsAt], stored[inputAt:]
	status := "succeeded"
	if flags&failedFlag != 0 {
		if !f.keepsFailed {
			return record, source.ErrSkip
		}
		status = "failed"
	}
	var receiver value.Value
	if flags&noReceiverFlag == 0 {
		receiver = abi.InHex.Of(stored[addressAt:blockAt])
	}
	fields := []value.Value{
		abi.InHex.Of(stored[senderAt:valueAt]),
		receiver,
		value.OfBig(new(big.Int).SetBytes(stored[valueAt:depthAt])),
		value.OfText(status),
		value.OfBytes(input),
		receiver,
		abi.InHex.Of(stored[blockAt:txAt]),
	}
	if f.kind == callKind {
		depth := binary.BigEndian.Uint16(stored[depthAt:])
		fields = append(fields, value.OfText(classNames[stored[classAt]]), value.OfSmall(int64(depth)))
	}
	if f.function != nil {
		arguments, err := f.function.DecodeInput(input)
		if err != nil {
			return record, err
		}
		fields = append(fields, arguments)
	}
	record.Value = value.OfStruct(f.fields, fields)
	return record, nil
}
