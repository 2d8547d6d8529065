package xl1

import (
	"errors"
	"math/big"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/indexerd/indexerd/internal/value"
)

type transaction struct {
	listing
	envelope envelope
	// elevated holds the hashes of the payloads that it puts on chain.
	elevated map[string]bool
}

// An envelope is what each record keeps of its transaction. With the list of payloads, the records of a
// transaction would grow with the square of its size.
type envelope struct {
	Hash  string `json:"hash"`
	From  string `json:"from"`
	Chain string `json:"chain"`
	Nbf   int64  `json:"nbf"`
	Exp   int64  `json:"exp"`
	Fees  *fees  `json:"fees"`
}

type fees struct {
	Base     string `json:"base"`
	GasLimit string `json:"gasLimit"`
	GasPrice string `json:"gasPrice"`
	Priority string `json:"priority"`
}

// isTransaction tells a transaction, whose sender the node has checked, from a bound witness of another kind.
func isTransaction(witness []byte) bool {
	var has struct {
		From  jsontext.Value `json:"from"`
		Chain jsontext.Value `json:"chain"`
		Fees  jsontext.Value `json:"fees"`
		Nbf   jsontext.Value `json:"nbf"`
		Exp   jsontext.Value `json:"exp"`
	}
	return json.Unmarshal(witness, &has, lenient) == nil && has.From != nil && has.Chain != nil && has.Fees != nil && has.Nbf != nil && has.Exp != nil
}

func readTransaction(hash string, body []byte) (*transaction, error) {
	var wire struct {
		listing
		envelope
		Script []string `json:"script"`
		// Hash hides a field of that name, which a sender is free to add.
		Hash jsontext.Value `json:"hash"`
	}
	if err := json.Unmarshal(body, &wire, lenient); err != nil {
		return nil, err
	}
	if wire.From == "" || wire.Fees == nil || len(wire.Hashes) != len(wire.Schemas) {
		return nil, errors.New("it lacks its sender, its fees, or a schema for each payload")
	}
	tx := &transaction{listing: wire.listing, envelope: wire.envelope, elevated: map[string]bool{}}
	tx.envelope.Hash = hash
	for _, step := range wire.Script {
		arguments, ok := strings.CutPrefix(step, "elevate|")
		if ok {
			for elevated := range strings.SplitSeq(arguments, "|") {
				tx.elevated[elevated] = true
			}
		}
	}
	return tx, nil
}

var (
	feesType = value.StructOf(
		value.Member("base", value.Numeric), value.Member("gasLimit", value.Numeric),
		value.Member("gasPrice", value.Numeric), value.Member("priority", value.Numeric),
	)
	transactionType = value.StructOf(
		value.Member("hash", value.ID), value.Member("from", value.ID), value.Member("chain", value.ID),
		value.Member("nbf", value.Bigint), value.Member("exp", value.Bigint), value.Field{Name: "fees", Type: feesType},
	)
	feesNames, transactionNames = feesType.Names(), transactionType.Names()
)

func (e *envelope) value() value.Value {
	if e == nil || e.Fees == nil {
		return value.Value{}
	}
	offer := []value.Value{amount(e.Fees.Base), amount(e.Fees.GasLimit), amount(e.Fees.GasPrice), amount(e.Fees.Priority)}
	return value.OfStruct(transactionNames, []value.Value{
		value.OfText(e.Hash), value.OfText(e.From), value.OfText(e.Chain),
		value.OfInt(e.Nbf), value.OfInt(e.Exp), value.OfStruct(feesNames, offer),
	})
}

// amount reads hex in any spelling that the node counts, and gives null for other text.
func amount(text string) value.Value {
	// Far above the supply, and short enough to convert quickly.
	const mostDigits = 1 << 14
	digits, ok := hexDigits(text)
	if !ok || digits == "" || len(strings.TrimLeft(digits, "0")) > mostDigits {
		return value.Value{}
	}
	n, _ := new(big.Int).SetString(digits, 16)
	return value.OfBig(n)
}
