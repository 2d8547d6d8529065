package value_test

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/indexerd/indexerd/internal/value"
)

func parse(t *testing.T, text string) value.Value {
	t.Helper()
	v, err := value.ParseJSON([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func TestPaths(t *testing.T) {
	record := parse(t, `{"data": {"pool": {"reserves": [1, 2, 3]}, "a.b": 4, "7": 5, "twice": 1, "twice": 2}}`)
	for text, want := range map[string]string{
		"data.pool.reserves[0]":  "1",
		"data.pool.reserves.1":   "2",
		"data.pool.reserves[-1]": "3",
		"data.pool.reserves[3]":  "",
		"data.pool.reserves[-4]": "",
		`data["a.b"]`:            "4",
		"data.7":                 "5",
		"data.twice":             "2",
		"data.pool.nothing.more": "",
	} {
		path, err := value.ParsePath(text)
		if err != nil {
			t.Fatal(err)
		}
		again, _ := value.ParsePath(path.String())
		if got, _ := record.At(again); got.String() != want {
			t.Errorf("%s gives %q, want %q", text, got, want)
		}
	}
	for _, text := range []string{"", "data.", "data..a", "data[", "data[x]", "a b", `a["b]`} {
		if _, err := value.ParsePath(text); err == nil {
			t.Errorf("%q parses", text)
		}
	}
}

func TestEncodedTextIsParsedOnlyWhereAPathReachesIt(t *testing.T) {
	broken := errors.New("broken")
	record := value.OfStruct([]string{"good", "bad"}, []value.Value{
		value.OfEncoded(`{"n": 1}`, func(text string) (value.Value, error) { return value.ParseJSON([]byte(text)) }),
		value.OfEncoded("?", func(string) (value.Value, error) { return value.Value{}, broken }),
	})
	if got, err := record.At(value.Path{"good", "n"}); err != nil || got.String() != "1" {
		t.Errorf("got %q, %v", got, err)
	}
	if _, err := record.At(value.Path{"bad"}); !errors.Is(err, broken) {
		t.Errorf("got %v", err)
	}
	if got, want := record.String(), `{"good":"{\"n\": 1}","bad":"?"}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestJSONKeepsNumbersExactAndTextStorable(t *testing.T) {
	list := value.OfList([]value.Value{
		value.OfSmall(math.MaxUint32), value.OfInt(1), value.OfUint(math.MaxUint64), value.OfFloat(math.Inf(1)), value.OfFloat(0.5),
		value.OfText("a\x00\xff"), value.OfBytes([]byte{0, 255}), {}, parse(t, "18446744073709551617.10"),
	})
	if got, want := list.String(), `[4294967295,"1","18446744073709551615","+Inf",0.5,"a�00�FF","0x00ff",null,18446744073709551617.10]`; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestDecimalsAgreeWithBigRationals(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	digits := func(n int) (s string) {
		for range n {
			s += strconv.Itoa(random.IntN(10))
		}
		return s
	}
	for range 2000 {
		text := []string{"", "-"}[random.IntN(2)] + digits(1+random.IntN(40)) + "." + digits(1+random.IntN(9)) + "e" + strconv.Itoa(random.IntN(120)-60)
		d, err := value.OfText(text).Decimal()
		want, _ := new(big.Rat).SetString(text)
		if got, _ := new(big.Rat).SetString(d.String()); err != nil || got.Cmp(want) != 0 {
			t.Fatalf("%s gives %s, %v", text, d, err)
		}
	}
}

func TestIntegersAreNeverRounded(t *testing.T) {
	for text, want := range map[string]int64{"9223372036854775807": math.MaxInt64, "-9223372036854775808": math.MinInt64, "0xff": 255, "1e3": 1000, "7.00": 7} {
		if got, err := value.OfText(text).Int(); err != nil || got != want {
			t.Errorf("%s gives %d, %v", text, got, err)
		}
	}
	for _, text := range []string{"9223372036854775808", "1.5", "1e-1", "", "-", "0x", "0x-1", "1e999999", "1 ", "NaN", strings.Repeat("9", 200000)} {
		if got, err := value.OfText(text).Int(); err == nil {
			t.Errorf("%.20q gives %d", text, got)
		}
	}
}

func TestSpelledBytesAreTheirText(t *testing.T) {
	inHex := value.Spelling(func(text, b []byte) []byte { return hex.AppendEncode(append(text, "0x"...), b) })
	uses := func(v value.Value) string {
		b, bytesErr := v.Bytes()
		d, decimalErr := v.Decimal()
		converted, convertErr := value.Type{Kind: value.ID}.Convert(v)
		return fmt.Sprintf("%s %s %s %s %x %v %s %v %s %v\n", v.Kind(), v, v.AppendClean([]byte("> ")), v.AppendJSON(nil), b, bytesErr, d, decimalErr, converted, convertErr)
	}
	for _, b := range [][]byte{nil, {0}, {0xff, 0, 0x80}} {
		if got, want := uses(inHex.Of(b)), uses(value.OfText("0x"+hex.EncodeToString(b))); got != want {
			t.Errorf("got %swant %s", got, want)
		}
	}
}

// A number is held where other kinds hold their length.
func TestOnlyStructsAndListsHaveParts(t *testing.T) {
	for _, v := range []value.Value{
		{}, value.OfInt(1 << 40), value.OfFloat(1.5), value.OfBool(true), value.OfTime(time.Unix(9, 0)),
		value.OfText("abc"), value.OfBytes([]byte("abc")), value.OfDecimal("123"), parse(t, "123"),
	} {
		if opened, err := v.Open(); err != nil || opened != v || v.Items() != nil || v.Names() != nil || !v.Field("a").IsNull() {
			t.Errorf("the %s %s has parts", v.Kind(), v)
		}
	}
	if list := parse(t, "[1, 2]"); list.Names() != nil || len(list.Items()) != 2 {
		t.Errorf("a list has the names %q and the items %s", list.Names(), list.Items())
	}
}

func TestJSONStringsAgreeWithTheStandardLibrary(t *testing.T) {
	pieces := []string{"a", "é", " ", "\xff", "\xe2\x82", `\n`, `\"`, `\\`, `\u00e9`, `\ud83d`, `\ude00`}
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		quoted := `"`
		for range random.IntN(4) {
			quoted += pieces[random.IntN(len(pieces))]
		}
		quoted += `"`
		var want string
		if err := json.Unmarshal([]byte(quoted), &want); err != nil {
			t.Fatal(err)
		}
		if strings.Contains(want, "\uFFFD") {
			continue // the standard library has mended the string
		}
		input := []byte(" { " + quoted + " :\n" + quoted + " } ")
		got, err := value.ParseJSON(input)
		if err != nil || got.Names()[0] != want || got.Items()[0].String() != want {
			t.Fatalf("%q gives %s, %v; want %q", quoted, got, err, want)
		}
	}
	for _, text := range []string{`{1: 2}`, `{"a"}`, `{"a": }`, `["a`, `[1,]`, `-`, `{{}: 1}`} {
		if v, err := value.ParseJSON([]byte(text)); err == nil {
			t.Errorf("%s gives %s", text, v)
		}
	}
}
