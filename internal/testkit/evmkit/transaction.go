package evmkit

import (
	"fmt"
	"math/big"
	"strings"

	"golang.org/x/crypto/sha3"
)

const wordDigits = 64

// A Transaction is also the message of an eth_call.
type Transaction struct {
	From  string `json:"from,omitempty"`
	To    string `json:"to,omitempty"`
	Data  string `json:"data"`
	Gas   string `json:"gas,omitempty"`
	Value string `json:"value,omitempty"`
}

// Invoke spells a call of a function, such as `mint(address,uint256)`.
// An argument is an integer, an address, or other text for a `string`. An integer can stand for an address too.
func Invoke(contract, function string, args ...any) Transaction {
	return Transaction{To: contract, Data: fmt.Sprintf("%.10s%s", keccak(function), encode(args)), Gas: "0x500000"}
}

func encode(args []any) string {
	var head, tail strings.Builder
	for _, arg := range args {
		text, isText := arg.(string)
		switch {
		case !isText:
			fmt.Fprintf(&head, "%064x", arg)
		case strings.HasPrefix(text, "0x"):
			fmt.Fprintf(&head, "%064s", text[2:])
		default:
			fmt.Fprintf(&head, "%064x", (len(args)*wordDigits+tail.Len())/2)
			fmt.Fprintf(&tail, "%064x%x", len(text), text)
			tail.WriteString(strings.Repeat("0", (wordDigits-tail.Len()%wordDigits)%wordDigits))
		}
	}
	return head.String() + tail.String()
}

func keccak(text string) string {
	hash := sha3.NewLegacyKeccak256()
	hash.Write([]byte(text))
	return fmt.Sprintf("%#x", hash.Sum(nil))
}

// Number reads hex as a signed word.
func Number(text string) *big.Int {
	n, _ := new(big.Int).SetString(text, 0)
	if n.BitLen() == 256 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), 256))
	}
	return n
}

// Words reads a log's data or a call's result as signed words.
func Words(data string) []*big.Int {
	var words []*big.Int
	for rest := data[len("0x"):]; rest != ""; rest = rest[wordDigits:] {
		words = append(words, Number("0x"+rest[:wordDigits]))
	}
	return words
}

// Address spells a word as tables spell an address.
func Address(word *big.Int) string { return fmt.Sprintf("0x%040x", word) }
