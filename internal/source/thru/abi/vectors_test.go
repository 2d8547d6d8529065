package abi

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/testkit"
	"github.com/indexerd/indexerd/internal/value"
)

func readVectors(t *testing.T, name string, into any) {
	t.Helper()
	text, err := os.ReadFile(testkit.Shared(t, "data/thru/"+name))
	if err == nil {
		err = json.Unmarshal(text, into)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func unhex(t testing.TB, digits string) []byte {
	t.Helper()
	b, err := hex.DecodeString(strings.ReplaceAll(digits, " ", ""))
	if err != nil {
		t.Fatal(err)
	}
	return b
}

var offline = Loader{Read: config.ReadText, Published: func(Import) ([]byte, error) { return nil, errors.New("offline") }}

func load(t testing.TB, path string) *File {
	t.Helper()
	text, err := config.ReadText(path)
	if err != nil {
		t.Fatal(err)
	}
	f, err := Parse(path, text, offline)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func TestDecodingVectors(t *testing.T) {
	for _, name := range []string{"compliance-vectors.json", "program-vectors.json"} {
		var vectors []struct {
			Name, ABI, Type, Hex, Error string
			Size                        int
			Value                       any
		}
		if readVectors(t, name, &vectors); len(vectors) == 0 {
			t.Fatalf("%s is empty", name)
		}
		for _, v := range vectors {
			t.Run(v.Name, func(t *testing.T) {
				decoder, err := load(t, testkit.Shared(t, "data/thru/"+v.ABI)).Compile(v.Type, "")
				if err != nil {
					t.Fatal(err)
				}
				got, _, size, err := decoder.decode(unhex(t, v.Hex))
				if want := map[string]error{"short": ErrShort, "tag": ErrTag, "size": ErrSize}[v.Error]; !errors.Is(err, want) {
					t.Fatalf("got the error %v, want %v", err, want)
				}
				if err == nil && (size != v.Size || !presents(got, v.Value)) {
					t.Errorf("got %d bytes, %s\nwant %d bytes, %v", size, got, v.Size, v.Value)
				}
			})
		}
	}
}

// presents reports whether got is the presentation of a vector's plain value.
func presents(got value.Value, plain any) bool {
	switch want := plain.(type) {
	case float64:
		f, err := got.Float()
		return err == nil && f == want
	case string:
		b, _ := hex.DecodeString(strings.TrimPrefix(want, "0x"))
		return got.String() == want || got.Kind() == value.Text && got.String() == strings.TrimRight(string(b), "\x00")
	case []any:
		same := got.Kind() == value.List && len(got.Items()) == len(want)
		for i := 0; same && i < len(want); i++ {
			same = presents(got.Items()[i], want[i])
		}
		return same
	}
	fields := plain.(map[string]any)
	if variant, ok := fields["variant"].(string); ok {
		return len(got.Names()) > 0 && got.Names()[0] == variant && presents(got.Items()[0], fields["value"])
	}
	if digits, ok := fields["bytes"].(string); ok && got.Kind() == value.Text {
		b, _ := hex.DecodeString(digits[2:])
		if length, cut := fields["length"]; cut {
			return presents(got, cutHex(digits, length))
		}
		return got.String() == digits || got.String() == Address(b)
	}
	same := got.Kind() == value.Struct && len(got.Items()) == len(fields)
	for name, want := range fields {
		if length, cut := fields[name+"_length"]; cut {
			want = cutHex(want.(string), length)
		}
		same = same && presents(got.Field(name), want)
	}
	return same
}

func cutHex(digits string, length any) string {
	var n int
	_, _ = fmt.Sscan(length.(string), &n)
	return digits[:min(len(digits), 2+2*n)]
}

func TestEveryPublishedTypeCompiles(t *testing.T) {
	dir := testkit.Shared(t, "data/thru/abi")
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		f := load(t, dir+"/"+entry.Name())
		for _, name := range f.Types() {
			if _, err := f.Compile(name, ""); err != nil {
				t.Error(err)
			}
		}
	}
}

func TestEncodingVectors(t *testing.T) {
	var vectors struct {
		Addresses, Signatures []struct{ Hex, Text string }
		Bad                   []string `json:"bad_addresses"`
	}
	readVectors(t, "encoding-vectors.json", &vectors)
	for _, v := range vectors.Addresses {
		key, err := ParseAddress(v.Text)
		if got := Address(unhex(t, v.Hex)); got != v.Text || err != nil || hex.EncodeToString(key) != v.Hex {
			t.Errorf("%s gives %s; %s gives %x, %v", v.Hex, got, v.Text, key, err)
		}
	}
	for _, v := range vectors.Signatures {
		if got := string(AppendSignature(nil, unhex(t, v.Hex))); got != v.Text {
			t.Errorf("%s gives %s", v.Hex, got)
		}
	}
	for _, text := range vectors.Bad {
		if _, err := ParseAddress(text); err == nil {
			t.Errorf("%s was accepted", text)
		}
	}
}
