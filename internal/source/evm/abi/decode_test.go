package abi_test

import (
	"bytes"
	"fmt"
	"math/big"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/indexerd/indexerd/internal/source/evm/abi"
	"github.com/indexerd/indexerd/internal/testkit"
	"github.com/indexerd/indexerd/internal/value"
)

func TestLogsThatSolidityEmitted(t *testing.T) {
	text, err := os.ReadFile(testkit.Shared(t, "data/evm/abi-vectors.json"))
	if err != nil {
		t.Fatal(err)
	}
	var vectors struct {
		Logs []struct {
			Topics []string `json:"topics"`
			Data   string   `json:"data"`
		} `json:"logs"`
	}
	declarations, err := abi.Parse(text)
	if err != nil || json.Unmarshal(text, &vectors) != nil {
		t.Fatal("the vectors do not parse:", err)
	}
	hashOf := func(content []byte) string { sum := abi.Keccak(content); return abi.Hex(sum[:]) }
	for i, c := range []struct{ name, want string }{
		{"Transfer", fmt.Sprintf("0xf39fd6e51aad88f6f4ce6ab8827279cfffb92266 0x%040x %d", 2, new(big.Int).SetBytes(bytes.Repeat([]byte{0xff}, 32)))},
		{"Idx", hashOf([]byte("abc")) + " " + hashOf(words(t, "1 2")) + " " + hashOf(words(t, "3 4"))},
		{"Anon", "1 2 3 4"},
		{"Mix", fmt.Sprintf("-2 0xdeadbeef a\x00b {\"who\":\"0x%040x\",\"amt\":\"4\"} -1", 3)},
		{"Dyn", `{"k":7,"s":"hi"} [8,9] ["0xaa","0x"]`},
		{"Empty", ""},
	} {
		event, err := declarations[slices.IndexFunc(declarations, func(d abi.Declaration) bool { return d.Name == c.name })].Compile()
		if err != nil {
			t.Fatal(err)
		}
		data, _ := value.OfText(vectors.Logs[i].Data).Bytes()
		inputs, err := event.Decode(words(t, strings.ReplaceAll(strings.Join(vectors.Logs[i].Topics, " "), "0x", "")), data)
		var got []string
		for _, input := range inputs.Items() {
			got = append(got, input.String())
		}
		if err != nil || strings.Join(got, " ") != c.want {
			t.Errorf("%s = %q, %v; want %q", c.name, got, err, c.want)
		}
	}
}

// A generator makes values of one type, each as its encoding and its JSON.
type generator struct {
	name    string
	dynamic bool
	next    func() (encoded []byte, text string)
}

func word(n int) []byte { return big.NewInt(int64(n)).FillBytes(make([]byte, abi.WordSize)) }

func randomBytes(r *rand.Rand, n int) []byte {
	b := make([]byte, n)
	for i := range b {
		b[i] = byte(r.Uint32())
	}
	return b
}

func padded(b []byte) []byte { return slices.Concat(b, make([]byte, -len(b)&(abi.WordSize-1))) }

func randomNumber(r *rand.Rand) generator {
	bits, signed, decimals := 8+8*r.IntN(32), r.IntN(2) == 0, r.IntN(4)/3*(1+r.IntN(80))
	name := fmt.Sprintf("int%d", bits)
	if decimals > 0 {
		name = fmt.Sprintf("fixed%dx%d", bits, decimals)
	}
	if !signed {
		name = "u" + name
	}
	return generator{name: name, next: func() ([]byte, string) {
		power := func(n int) *big.Int { return new(big.Int).Lsh(big.NewInt(1), uint(n)) }
		choices := []*big.Int{new(big.Int), power(bits - 1), new(big.Int).Sub(power(bits), power(0)), new(big.Int).SetBytes(randomBytes(r, 1+r.IntN(bits/8)))}
		n := choices[r.IntN(len(choices))]
		if signed {
			n.Sub(n, power(bits-1))
		}
		text := new(big.Rat).SetFrac(n, new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(decimals)), nil)).FloatString(decimals)
		if decimals > 0 || bits > 32 || bits == 32 && !signed {
			text = strconv.Quote(text)
		}
		return n.Mod(n, power(256)).FillBytes(make([]byte, abi.WordSize)), text
	}}
}

func encodeSequence(parts []generator) (encoded []byte, texts []string) {
	values, size := make([][]byte, len(parts)), 0
	for i, part := range parts {
		var text string
		values[i], text = part.next()
		if texts = append(texts, text); part.dynamic {
			size += abi.WordSize
		} else {
			size += len(values[i])
		}
	}
	var tails []byte
	for i, part := range parts {
		if part.dynamic {
			encoded, tails = append(encoded, word(size+len(tails))...), append(tails, values[i]...)
		} else {
			encoded = append(encoded, values[i]...)
		}
	}
	return append(encoded, tails...), texts
}

func randomTuple(r *rand.Rand, depth int) generator {
	var g generator
	members, names := make([]generator, 1+r.IntN(4)), []string{}
	for i := range members {
		members[i] = randomType(r, depth+1)
		names, g.dynamic = append(names, members[i].name), g.dynamic || members[i].dynamic
	}
	g.name = "(" + strings.Join(names, ",") + ")"
	g.next = func() ([]byte, string) {
		encoded, texts := encodeSequence(members)
		for i := range texts {
			texts[i] = fmt.Sprintf(`"arg%d":%s`, i, texts[i])
		}
		return encoded, "{" + strings.Join(texts, ",") + "}"
	}
	return g
}

func randomArray(r *rand.Rand, depth int) generator {
	elem, size := randomType(r, depth+1), r.IntN(2)*(1+r.IntN(3))
	return generator{strings.ReplaceAll(fmt.Sprintf("%s[%d]", elem.name, size), "[0]", "[]"), size == 0 || elem.dynamic, func() ([]byte, string) {
		count, prefix := size, []byte(nil)
		if size == 0 {
			count = r.IntN(4)
			prefix = word(count)
		}
		encoded, texts := encodeSequence(slices.Repeat([]generator{elem}, count))
		return append(prefix, encoded...), "[" + strings.Join(texts, ",") + "]"
	}}
}

func randomType(r *rand.Rand, depth int) generator {
	switch size := 1 + r.IntN(32); r.IntN(max(11-2*depth, 5)) {
	case 0:
		return generator{"address", false, func() ([]byte, string) {
			b := randomBytes(r, 20)
			return append(make([]byte, 12), b...), fmt.Sprintf(`"0x%x"`, b)
		}}
	case 1:
		return generator{fmt.Sprintf("bytes%d", size), false, func() ([]byte, string) {
			b := randomBytes(r, size)
			return padded(b), fmt.Sprintf(`"0x%x"`, b)
		}}
	case 2:
		return generator{"bytes", true, func() ([]byte, string) {
			b := randomBytes(r, r.IntN(70))
			return append(word(len(b)), padded(b)...), fmt.Sprintf(`"0x%x"`, b)
		}}
	case 3, 4:
		return randomNumber(r)
	case 5, 7:
		return randomArray(r, depth)
	}
	return randomTuple(r, depth)
}

func TestRandomValuesSurviveEncoding(t *testing.T) {
	for seed := range uint64(3000) {
		inputs := randomTuple(rand.New(rand.NewPCG(seed, 0)), 0)
		event := mustCompile(t, "E"+inputs.name)
		data, want := inputs.next()
		got, err := event.Decode(event.Topic[:], data)
		if err != nil || got.String() != want || event.Signature != "E"+inputs.name {
			t.Fatalf("seed %d, %s:\n got %s, %v\nwant %s", seed, event.Signature, got, err, want)
		}
	}
}

// weight counts a value's parts and bytes.
func weight(v value.Value) int {
	if v.Kind() == value.Text || v.Kind() == value.Bytes {
		return 1 + len(v.String())
	}
	total := 1
	for _, item := range v.Items() {
		total += weight(item)
	}
	return total
}

func FuzzDecode(f *testing.F) {
	for seed := range uint64(30) {
		inputs := randomTuple(rand.New(rand.NewPCG(seed, 0)), 0)
		data, _ := inputs.next()
		f.Add("E"+inputs.name, []byte{}, data)
	}
	f.Add("E(string indexed, bool indexed, string[][])", words(f, "1 1"), words(f, "20 2 40 40 2 40 40 1 0"))
	f.Fuzz(func(t *testing.T, signature string, topics, data []byte) {
		_, _ = abi.Parse([]byte(signature))
		event, err := compile(signature)
		if err != nil {
			return
		}
		if !event.Anonymous {
			topics = append(event.Topic[:], topics...)
		}
		if inputs, err := event.Decode(topics, data); err == nil && weight(inputs) > 20*(len(topics)+len(data))+1 {
			t.Errorf("%d bytes decode to a weight of %d", len(topics)+len(data), weight(inputs))
		}
	})
}
