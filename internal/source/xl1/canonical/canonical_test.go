package canonical_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/indexerd/indexerd/internal/source/xl1/canonical"
	"github.com/indexerd/indexerd/internal/testkit"
)

var cases = map[string]struct{ payload, want string }{
	"sorted outside arrays only": {`{"b":[{"z":1,"y":{"q":1,"p":2}}], "a":{"z":1,"y":2}}`, `{"a":{"y":2,"z":1},"b":[{"z":1,"y":{"q":1,"p":2}}]}`},
	"metadata":                   {`{"_hash":1,"\u005fx":2,"$v":3,"a":{"_b":4}}`, `{"$v":3,"a":{"_b":4}}`},
	"index keys":                 {`{"a":[{"x":0,"11":0,"02":0,"\u0032":0}],"4294967295":0,"5":0}`, `{"5":0,"4294967295":0,"a":[{"2":0,"11":0,"x":0,"02":0}]}`},
	"repeated keys":              {`{"a":[{"k":1,"j":2,"\u006b":3}]}`, `{"a":[{"k":3,"j":2}]}`},
	"UTF-16 order":               {`{"\uffff":1,"𐀀":2,"\udbff":3}`, "{\"𐀀\":2,\"\\udbff\":3,\"\uffff\":1}"},
	"numbers":                    {`{"a":[-0.0,2.50,1E21,-1e999,1e-999,9007199254740993]}`, `{"a":[0,2.5,1e+21,null,0,9007199254740992]}`},
	"strings":                    {`{"a":"\/\u000A\u0001\uD83D\uDE00\uDE00<"}`, `{"a":"/\n\u0001😀\ude00<"}`},
}

func text(t *testing.T, form canonical.Form, payload string) []byte {
	t.Helper()
	out, err := form.Text([]byte(payload))
	if err != nil {
		t.Fatalf("%s: %v", payload, err)
	}
	return out
}

func TestText(t *testing.T) {
	for name, c := range cases {
		if got := text(t, canonical.Root, c.payload); string(got) != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestRefusesAllButOneObject(t *testing.T) {
	deep := strings.Repeat(`{"a":`, 20000) + "1" + strings.Repeat("}", 20000)
	for _, payload := range []string{"", "null", "[]", "{} {}", `{"a":`, `{"a"}`, `{"a":[}]`, "{\"a\":\"\xff\"}", `{"a":"\x"}`, deep} {
		if got, err := canonical.Root.Text([]byte(payload)); err == nil {
			t.Errorf("%.40q gave %.40s", payload, got)
		}
	}
}

func TestProveKeepsOnlyWhatTheHashCovers(t *testing.T) {
	payload := []byte(`{"_hash":"x","l":[{"b":1,"a":2}],"$v":1,"9":0,"10":0}`)
	for _, want := range []string{
		`{"9":0,"10":0,"$v":1,"l":[{"b":1,"a":2}]}`,
		`{"9":0,"10":0,"l":[{"b":1,"a":2}]}`,
		`{"$v":1,"10":0,"9":0,"l":[{"a":2,"b":1}]}`,
		`{"10":0,"9":0,"l":[{"a":2,"b":1}]}`,
	} {
		if got := canonical.Prove(payload, canonical.Hash([]byte(want))); string(got) != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	if got := canonical.Prove(payload, "x"); got != nil {
		t.Errorf("believed the payload's own _hash: %s", got)
	}
}

func TestVectorsOfTheSDK(t *testing.T) {
	file, err := os.ReadFile(testkit.Shared(t, "data/xl1/hash-vectors.json"))
	if err != nil {
		t.Fatal(err)
	}
	var vectors []struct{ Name, JSON, Canonical, RootHash, DataHash string }
	if err := json.Unmarshal(file, &vectors); err != nil || len(vectors) == 0 {
		t.Fatalf("%d vectors: %v", len(vectors), err)
	}
	for _, v := range vectors {
		root, data := text(t, canonical.Root, v.JSON), text(t, canonical.Data, v.JSON)
		if string(root) != v.Canonical || canonical.Hash(root) != v.RootHash || canonical.Hash(data) != v.DataHash {
			t.Errorf("%s: got %s and %s, want %s", v.Name, root, data, v.Canonical)
		}
	}
}

const inJavaScript = `
const sort = (v) => {
  if (v === null || typeof v !== 'object' || Array.isArray(v)) return v
  const sorted = {}
  for (const key of Object.keys(v).sort()) if (key !== '__proto__') sorted[key] = sort(v[key])
  return sorted
}
for (const line of require('fs').readFileSync(0, 'utf8').split('\n')) {
  const payload = sort(JSON.parse(line))
  for (const key of Object.keys(payload)) if (key[0] === '_') delete payload[key]
  console.log(JSON.stringify(payload))
}`

func TestAgreesWithJavaScript(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	payloads := make([]string, 3000)
	for i := range payloads {
		payloads[i] = randomObject(random, 3)
	}
	node := exec.Command(testkit.Tool(t, "node"), "-e", inJavaScript)
	node.Stdin = strings.NewReader(strings.Join(payloads, "\n"))
	out, err := node.Output()
	if err != nil {
		t.Fatal(err)
	}
	want := strings.Split(string(out), "\n")
	for i, payload := range payloads {
		if got := text(t, canonical.Root, payload); string(got) != want[i] {
			t.Fatalf("%s\n got %s\nwant %s", payload, got, want[i])
		}
	}
}

func randomString(random *rand.Rand) string {
	pieces := []string{
		"a", "B", "_", "$", "0", "1", "9", "429496729", "4", "5", "-", "__proto__", "é", "😀", "～", "\u2028", "\x7f", "\ufffd",
		`\u0061`, `\u0031`, `\ud83d`, `\uDE00`, `\u0000`, `\u001F`, `\u0080`, `\n`, `\"`, `\\`, `\/`, `\b`,
	}
	s := `"`
	for range random.IntN(3) {
		s += pieces[random.IntN(len(pieces))]
	}
	return s + `"`
}

func randomObject(random *rand.Rand, depth int) string {
	members := make([]string, random.IntN(7))
	for i := range members {
		members[i] = randomString(random) + ": " + randomValue(random, depth-1)
	}
	return "{" + strings.Join(members, ",") + "}"
}

func randomValue(random *rand.Rand, depth int) string {
	switch pick := random.IntN(7); {
	case pick < 2 && depth > 0:
		return randomObject(random, depth)
	case pick == 2 && depth > 0:
		return "[" + randomValue(random, depth-1) + " ," + randomValue(random, depth-1) + "]"
	case pick == 3:
		return fmt.Sprintf("%de%d", random.Int64()>>random.IntN(64)-5, random.IntN(60)-35)
	case pick == 4:
		return fmt.Sprint(math.Float64frombits(random.Uint64() >> 2))
	}
	return randomString(random)
}

func FuzzText(f *testing.F) {
	for _, c := range cases {
		f.Add([]byte(c.payload))
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		for _, form := range canonical.Forms {
			once, err := form.Text(payload)
			if err != nil {
				return
			}
			if twice, err := form.Text(once); err != nil || !json.Valid(payload) || !bytes.Equal(once, twice) {
				t.Fatalf("%q gave %q, and that %q (%v)", payload, once, twice, err)
			}
		}
	})
}
