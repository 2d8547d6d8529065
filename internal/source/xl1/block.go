package xl1

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/indexerd/indexerd/internal/source/xl1/canonical"
)

const (
	witnessSchema  = "network.xyo.boundwitness"
	timeSchema     = "network.xyo.time"
	transferSchema = "network.xyo.transfer"
)

// lenient reads and writes all that JavaScript does, such as lone surrogates.
var lenient = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true), jsontext.PreserveRawStrings(true))

// A wireBlock is the node's pair of a header and its payloads.
type wireBlock struct {
	head     jsontext.Value
	payloads []jsontext.Value
}

var errNoBlock = errors.New("a block is a pair of a header and its payloads")

func (w *wireBlock) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	token, err := dec.ReadToken()
	if err != nil || token.Kind() != '[' {
		return cmp.Or(err, errNoBlock)
	}
	if err := json.UnmarshalDecode(dec, &w.head); err != nil {
		return err
	}
	if err := json.UnmarshalDecode(dec, &w.payloads); err != nil {
		return err
	}
	token, err = dec.ReadToken()
	if err != nil || token.Kind() != ']' {
		return cmp.Or(err, errNoBlock)
	}
	return nil
}

// A listing is how headers and transactions name their payloads.
type listing struct {
	Hashes  []string `json:"payload_hashes"`
	Schemas []string `json:"payload_schemas"`
}

type header struct {
	listing
	Hash     string `json:"_hash"`
	Number   int64  `json:"block"`
	Previous string `json:"previous"`
	Chain    string `json:"chain"`
	Epoch    int64  `json:"$epoch"`
}

// header returns the header, once it matches its hash.
func (w wireBlock) header() (header, error) {
	h := header{Number: -1}
	if err := json.Unmarshal(w.head, &h); err != nil {
		return header{}, fmt.Errorf("unreadable header: %w", err)
	}
	text, err := canonical.Root.Text(w.head)
	switch {
	case err != nil || canonical.Hash(text) != h.Hash:
		return header{}, errors.New("the header does not match its hash")
	case h.Number < 0 || len(h.Hashes) != len(h.Schemas):
		return header{}, errors.New("the header lacks its number, or a schema for each payload")
	}
	return h, nil
}

func (w wireBlock) headerAt(height int64) (header, error) {
	h, err := w.header()
	if err == nil && h.Number != height {
		return header{}, fmt.Errorf("the node gave block %d in place of %d", h.Number, height)
	}
	return h, err
}

// A block holds only what its hash vouches for. Streams share it, so it never changes.
type block struct {
	height       int64
	hash, parent string
	time         time.Time
	payloads     []payload // in the header's order, each once
	bodies       map[string][]byte
	size         int
}

// A payload is one that the header lists.
type payload struct {
	place        int // in the header's list
	hash, schema string
	// tx is set if the payload is a transaction, or else unreadable if it looks like one.
	tx         *transaction
	unreadable error
	// origin is the first transaction that put the payload on chain, if one did, and position its place there.
	origin   *transaction
	position int
}

func (w wireBlock) verify(height int64) (block, error) {
	h, err := w.headerAt(height)
	if err != nil {
		return block{}, err
	}
	b := block{height: height, hash: h.Hash, parent: h.Previous, size: len(w.head)}
	b.bodies, err = prove(w.payloads, h.Hashes)
	if err != nil {
		return block{}, err
	}
	seen := make(map[string]bool, len(h.Hashes))
	for place, hash := range h.Hashes {
		if seen[hash] { // listed twice, it still counts once
			continue
		}
		seen[hash] = true
		p := payload{place: place, hash: hash, schema: h.Schemas[place]}
		if p.schema == witnessSchema && isTransaction(b.bodies[hash]) {
			p.tx, p.unreadable = readTransaction(hash, b.bodies[hash])
		}
		b.payloads = append(b.payloads, p)
		b.size += 2 * len(b.bodies[hash]) // as text, and parsed
	}
	b.attribute()
	for _, p := range b.payloads {
		// Senders can put a witness of any shape on chain, and none of those may stop a stream.
		if p.unreadable != nil && p.origin == nil {
			return block{}, fmt.Errorf("transaction %s: %w", p.hash, p.unreadable)
		}
	}
	b.time = b.producedAt(h.Epoch)
	return b, nil
}

// prove returns the canonical text behind each hash. The order of the payloads, and the hashes that they claim, count for nothing.
func prove(payloads []jsontext.Value, hashes []string) (map[string][]byte, error) {
	bodies := make(map[string][]byte, len(hashes))
	for _, hash := range hashes {
		bodies[hash] = nil
	}
	missing := len(bodies)
	for _, form := range canonical.Forms {
		for _, p := range payloads {
			text, err := form.Text(p)
			if err != nil {
				return nil, err
			}
			hash := canonical.Hash(text)
			known, listed := bodies[hash]
			if listed && known == nil {
				bodies[hash] = text
				missing--
			}
		}
		if missing == 0 {
			return bodies, nil
		}
	}
	return nil, fmt.Errorf("%d of its payloads are missing or do not match their hashes", missing)
}

// attribute finds each payload's origin.
func (b *block) attribute() {
	orphans := make(map[string]*payload, len(b.payloads))
	for i, p := range b.payloads {
		orphans[p.hash] = &b.payloads[i]
	}
	for _, p := range b.payloads {
		if p.tx == nil {
			continue
		}
		for position, hash := range p.tx.Hashes {
			orphan := orphans[hash]
			if orphan != nil && p.tx.elevated[hash] {
				orphan.origin, orphan.position = p.tx, position
				delete(orphans, hash)
			}
		}
	}
}

// producedAt prefers the producer's time payload, which is signed, to the header's $epoch. Senders can add time payloads too.
func (b *block) producedAt(epoch int64) time.Time {
	for _, p := range b.payloads {
		var signed struct {
			Epoch int64 `json:"epoch"`
		}
		if p.schema == timeSchema && p.origin == nil && json.Unmarshal(b.bodies[p.hash], &signed, lenient) == nil && signed.Epoch > 0 {
			return time.UnixMilli(signed.Epoch)
		}
	}
	if epoch > 0 {
		return time.UnixMilli(epoch)
	}
	return time.Time{}
}
