package xl1

import (
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/value"
)

// An entry is a raw record, stored as JSON.
type entry struct {
	Hash string `json:"hash"`
	// Position is the payload's place in its transaction, or without one in the header.
	Position int       `json:"position"`
	Tx       *envelope `json:"transaction,omitzero"`
	// Body is the canonical text behind Hash. Of a transfer it is only the context.
	Body     jsontext.Value `json:"body,omitzero"`
	Transfer *transfer      `json:"transfer,omitzero"`
	// Fault says why the record can never be decoded.
	Fault string `json:"fault,omitzero"`
}

// A transfer is one recipient's share of a transfer payload, in its sender's spelling.
type transfer struct {
	From   string `json:"from"`
	To     string `json:"to"`
	Amount string `json:"amount"`
}

// A located entry is one on its way into a batch.
type located struct {
	entry
	raw source.Raw
}

// placesPerPayload spaces the indexes of a header's payloads. The node's limit of 1 MiB on a
// transaction keeps its payloads, and a transfer's recipients, far below it.
const placesPerPayload = 1_000_000

func (b *block) locate(p payload, within int, e entry) located {
	at := source.Position{Height: b.height, Index: int64(p.place)*placesPerPayload + int64(within)}
	return located{entry: e, raw: source.Raw{Position: at, Time: b.time}}
}

func (e entry) pending() bool { return e.Body == nil && e.Transfer == nil && e.Fault == "" }

func (l located) encode() (source.Raw, error) {
	var err error
	l.raw.Data, err = json.Marshal(l.entry, lenient)
	l.raw.Pending = l.pending()
	return l.raw, err
}

// sender is who signed the payload, or whom a transfer debits. It is empty for a producer's payload.
func (e entry) sender() string {
	switch {
	case e.Transfer != nil:
		return address(e.Transfer.From)
	case e.Tx != nil:
		return e.Tx.From
	}
	return ""
}

// references returns the payloads of a schema that the block's transactions list, and those that the block alone does.
func (b *block) references(schema string) []located {
	var found []located
	for _, p := range b.payloads {
		if p.schema == schema && p.origin == nil {
			own := entry{Hash: p.hash, Position: p.place, Body: b.bodies[p.hash]}
			if p.tx != nil {
				own.Tx = &p.tx.envelope
			}
			found = append(found, b.locate(p, 0, own))
		}
		if p.tx == nil {
			continue
		}
		for i, hash := range p.tx.Hashes {
			if p.tx.Schemas[i] == schema {
				found = append(found, b.locate(p, 1+i, entry{Hash: hash, Position: i, Tx: &p.tx.envelope, Body: b.bodies[hash]}))
			}
		}
	}
	return found
}

// transfers returns what moves value: the transfers that the header lists, and none that only a transaction does.
func (b *block) transfers() []located {
	var found []located
	for _, p := range b.payloads {
		if p.schema != transferSchema {
			continue
		}
		e := entry{Hash: p.hash, Position: p.place}
		if p.origin != nil {
			e.Tx, e.Position = &p.origin.envelope, p.position
		}
		for i, share := range splitTransfer(e, b.bodies[p.hash]) {
			found = append(found, b.locate(p, i, share))
		}
	}
	return found
}

// maxContextBytes bounds the copies of one transfer's context, of which each recipient has one.
const maxContextBytes = 16 << 20

func splitTransfer(e entry, body []byte) []entry {
	var wire struct {
		From      string         `json:"from"`
		Transfers jsontext.Value `json:"transfers"`
		Context   jsontext.Value `json:"context"`
	}
	err := json.Unmarshal(body, &wire, lenient)
	amounts, _ := value.ParseJSON(wire.Transfers) // null unless it is there
	if err != nil || amounts.Kind() != value.Struct {
		e.Body, e.Fault = body, "the transfer lacks its sender or its recipients"
		return []entry{e}
	}
	if len(wire.Context)*len(amounts.Items()) <= maxContextBytes {
		e.Body = wire.Context
	}
	shares := make([]entry, len(amounts.Items()))
	for i, sum := range amounts.Items() {
		shares[i] = e
		shares[i].Transfer = &transfer{From: wire.From, To: amounts.Names()[i], Amount: sum.String()}
		if sum.Kind() != value.Text {
			shares[i].Fault = "the amount is not a string of hex digits"
		}
	}
	return shares
}

var (
	transferType  = value.StructOf(value.Member("from", value.ID), value.Member("to", value.ID), value.Member("amount", value.Numeric))
	transferNames = transferType.Names()
)

func (t *transfer) value() (value.Value, error) {
	from, to, sum := address(t.From), address(t.To), amount(t.Amount)
	switch {
	case from == "" || to == "":
		return value.Value{}, errors.New("the transfer's sender or recipient is not an address")
	case sum.IsNull():
		return value.Value{}, fmt.Errorf("the amount %.80q is not a number in hex", t.Amount)
	}
	return value.OfStruct(transferNames, []value.Value{value.OfText(from), value.OfText(to), sum}), nil
}

// address spells an address as the node's balances do, and is empty for other text.
func address(text string) string {
	digits, ok := hexDigits(text)
	if !ok || text == "" {
		return ""
	}
	missing := max(addressDigits-len(digits), len(digits)%2)
	if missing > 0 {
		return strings.Repeat("0", missing) + digits
	}
	return digits
}
