package httpjson

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/conformance"
)

const sparseKeys = restHead + `final: 0, block: {get: "/{height}", skipped: {status: 404}, hash: hash, parent: parent}`

// A sparse chain has a letter for each height. A dot is a skipped height, and a capital is a block that the node has lost.
// A block's hash is the chain up to it.
type sparse string

func (s sparse) seal(height int) string {
	hash := strings.TrimRight(strings.ToLower(string(s[:height+1])), ".")
	if hash == "" {
		return noParent
	}
	return hash
}

func (s sparse) serves(height int) bool { return height < len(s) && s[height] >= 'a' }

type sparseNode struct {
	*toy
	chain atomic.Pointer[sparse]
	calls atomic.Int64
}

// serveSparse answers for a future height as it does for a skipped one.
func serveSparse(t *testing.T, chain sparse) *sparseNode {
	n := &sparseNode{}
	n.chain.Store(&chain)
	n.toy = serve(t, func(w http.ResponseWriter, r *http.Request) {
		s := *n.chain.Load()
		height, err := strconv.Atoi(r.URL.Path[1:])
		if err != nil {
			fmt.Fprintf(w, `{"height": %d}`, len(s)-1)
			return
		}
		n.calls.Add(1)
		if !s.serves(height) {
			http.NotFound(w, r)
			return
		}
		fmt.Fprintf(w, `{"hash": %q, "parent": %q}`, s.seal(height), s.seal(height-1))
	})
	return n
}

func randomSparse(random *rand.Rand, length int) (s sparse) {
	for range length - 1 {
		s += sparse("ab.."[random.IntN(4)])
	}
	return s + "a"
}

func TestConformanceWithSkippedHeights(t *testing.T) {
	t.Parallel()
	node := serveSparse(t, "..a.bb...a.ab....b.a..")
	conformance.Test(t, Driver, node.config(sparseKeys, "events: {}"))
}

func TestSealsHoldAcrossSkippedHeightsAndForks(t *testing.T) {
	t.Parallel()
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		chain := randomSparse(random, 12)
		node := serveSparse(t, chain)
		f := node.open(sparseKeys, "events: {}")
		_, err := f.chain.Head(t.Context())
		must(t, err)
		for _, height := range random.Perm(len(chain)) {
			batch := node.fetch(f, source.Request{From: int64(height), To: int64(height), Final: true})
			if batch.Seal.Hash != chain.seal(height) || batch.Parent != chain.seal(height-1) || (len(batch.Records) == 1) != chain.serves(height) {
				t.Fatalf("%s, height %d: %+v", chain, height, batch)
			}
		}
		if got := node.calls.Load(); got != int64(len(chain)) {
			t.Errorf("%s took %d requests, want one for each height", chain, got)
		}

		fork := chain[:random.IntN(len(chain))]
		fork += randomSparse(random, 14-len(fork))
		node.chain.Store(&fork)
		for height := range len(chain) {
			want := source.Forked
			if fork.seal(height) == chain.seal(height) {
				want = source.Stands
			}
			got, err := f.Check(t.Context(), source.Seal{Height: int64(height), Hash: chain.seal(height)})
			if got != want || err != nil {
				t.Fatalf("%s became %s: the verdict on height %d is %d, %v", chain, fork, height, got, err)
			}
		}
	}
}

func TestALostBlockIsNeitherSkippedNorAFork(t *testing.T) {
	t.Parallel()
	for chain, want := range map[sparse]string{
		"a.B.a": "calls the heights 1 to 3 skipped, but block 4 does not name block 0 as its parent",
		"AB.Ba": "calls all heights below 4 skipped",
	} {
		t.Run(string(chain), func(t *testing.T) {
			t.Parallel()
			f := serveSparse(t, chain).open(sparseKeys, "events: {}")
			_, err := f.Fetch(t.Context(), source.Request{From: 2, To: 2})
			expectError(t, err, want)
			verdict, _ := f.Check(t.Context(), source.Seal{Height: 2, Hash: chain.seal(2)})
			if verdict != source.Unknown {
				t.Errorf("the verdict is %d", verdict)
			}
		})
	}
}

func TestALostBlockComesFromAnotherURL(t *testing.T) {
	t.Parallel()
	holed := serveSparse(t, "a.B.a")
	holed.url += ", " + serveSparse(t, "a.b.a").url
	holed.expectRows(holed.open(sparseKeys, "events: {}"), 2, `{"data":{"hash":"a.b","parent":"a"}}`)
}

func TestTheHeadEndsOnABlock(t *testing.T) {
	t.Parallel()
	node := serveSparse(t, "a.b..")
	for keys, want := range map[string]source.Head{sparseKeys: {Latest: 4, Final: 2}, sparseKeys + ", follow: latest": {Latest: 2, Final: 2}} {
		got, err := node.open(keys, "events: {}").chain.Head(t.Context())
		if got != want || err != nil {
			t.Errorf("the head is %+v, %v, want %+v", got, err, want)
		}
	}
	verdict, err := node.open(sparseKeys, "events: {}").Check(t.Context(), source.Seal{Height: 3, Hash: "a.bb"})
	if verdict != source.Unknown || err != nil {
		t.Errorf("the verdict is %d, %v, though no block shows that height 3 is skipped", verdict, err)
	}
}

func TestTheLongestGap(t *testing.T) {
	const before = 50_000
	for length, want := range map[int64]string{longestGap: "<nil>", longestGap + 1: "more than 10000 heights in a row", 3 * longestGap: "more than 10000"} {
		read := func(height int64) (block, error) {
			if height > before && height <= before+length {
				return block{height: height}, nil
			}
			return block{height: height, hash: "h", parent: "h", root: &node{}}, nil
		}
		for _, height := range []int64{before + 1, before + length/2, before + length} {
			_, err := findGap(height, 1<<20, read)
			expectError(t, err, want)
		}
	}
}

func TestOnlyTheStatedAnswerSkips(t *testing.T) {
	t.Parallel()
	const (
		byMethod = "method: m, params: '[{height}]', "
		byGet    = `get: "/{height}", path: result, `
		skip     = `{"result": null, "error": {"code": -32007, "message": "skipped"}}`
		other    = `{"result": null, "error": {"code": -32004, "message": "skipped"}}`
	)
	for _, c := range []struct {
		block  string
		status int
		answer string
		skips  bool
	}{
		{byMethod + "skipped: {code: -32007}", 200, skip, true},
		{byMethod + "skipped: {code: -32007}", 200, other, false},
		{byMethod + "skipped: {code: -32007}", 200, `{"result": null}`, false},
		{byMethod + "skipped: {code: -32007}", 404, "", false},
		{byMethod + "skipped: {empty: true}", 200, `{"result": null}`, true},
		{byMethod + "skipped: {empty: true}", 200, other, false},
		{byMethod + "skipped: {empty: true}", 200, `{}`, false},
		{byGet + "skipped: {code: -32007}", 200, skip, true},
		{byGet + "skipped: {code: -32007}", 200, other, false},
		{byGet + "skipped: {empty: true}", 200, `{"result": null}`, true},
		{byGet + "skipped: {empty: true}", 200, other, false},
		{byGet + "skipped: {empty: true}", 200, `{}`, false},
		{byGet + "skipped: {status: 404}", 404, "", true},
		{byGet + "skipped: {status: 404}", 410, "", false},
	} {
		node := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(c.status)
			fmt.Fprint(w, c.answer)
		})
		text, err := readOnce(t, node.open(unlinked+"{hash: h, parent: p, "+c.block+"}", "events: {}"))
		if text != "" || (err == nil) != c.skips {
			t.Errorf("%+v gave %q, %v", c, text, err)
		}
	}
}
