package httpjson

import (
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/indexerd/indexerd/internal/source"
)

// serve returns a toy whose node is some other handler.
func serve(t *testing.T, handler http.HandlerFunc) *toy {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return &toy{t: t, url: server.URL}
}

// readOnce reads height 7 in one attempt, so that a fault costs no retries.
func readOnce(t *testing.T, f *feed) (text string, err error) {
	must(t, f.chain.transport.Try(t.Context(), func(endpoint *source.Endpoint) error {
		var b block
		b, err = f.chain.reader.direct(t.Context(), endpoint)(7)
		if err == nil && !b.skipped() {
			text = string(b.root.text)
		}
		return nil
	}))
	return text, err
}

const unlinked = restHead + "final: 0, block: "

func TestFetchKeysAreThoseOfStoredData(t *testing.T) {
	t.Parallel()
	for keys, want := range map[string]string{
		byREST:  "6c2e235bceb2e4a16b4201b3031a15e5",
		byRange: "0dee5e987d6903f763ee46c867497862",
		byRPC:   "c72745592476b4286cea08349c4dba75",
	} {
		got := newToy(t).open(keys, "events: {records: txs.*, with: {id: txs.*.id}}").Info().FetchKey
		if got != "records txs[*], id txs[*].id, of blocks "+want {
			t.Errorf("%s has the key %s", keys, got)
		}
	}
}

func TestPlaceholders(t *testing.T) {
	parsed, err := parseTemplate(`{from} {to:hex} {until} {count} {blocks{id}} {page} {block.id} {id...F}`, inJSON, heightNames)
	must(t, err)
	got, err := parsed.fill(span{from: 1 << 40, to: 1<<40 + 10}.scope())
	if want := `1099511627776 0x1000000000a 1099511627787 11 {blocks{id}} {page} {block.id} {id...F}`; got != want || err != nil {
		t.Errorf("got %s, %v, want %s", got, err, want)
	}
}

func TestChainDataStaysText(t *testing.T) {
	t.Parallel()
	var id atomic.Pointer[string]
	node := serve(t, func(w http.ResponseWriter, r *http.Request) {
		want := *id.Load()
		if r.URL.Path == "/id/7" {
			_ = json.NewEncoder(w).Encode(want)
			return
		}
		var body []string
		must(t, json.NewDecoder(r.Body).Decode(&body))
		got := fmt.Sprintf("%q", []any{strings.Count(r.URL.EscapedPath(), "/"), r.URL.Path, r.URL.Query(), body})
		if got != fmt.Sprintf("%q", []any{3, "/by/" + want + "/x", map[string][]string{"id": {want}, "n": {"7"}}, []string{want, `"` + want + `\`, want}}) {
			t.Errorf("%q arrived as %s", want, got)
		}
		fmt.Fprint(w, "{}")
	})
	f := node.open(unlinked+`{requests: {id: {get: "/id/{height}"},
		body: {post: "/by/{block.id}/x?id={block.id}&n={height}", body: '["{block.id}", "\"{block.id}\\", {block.id}]'}}}`, "events: {}")
	pieces := []string{`"`, `\`, "/", "../", "?", "&n=8", "#", "%2F", "+", " ", "\r\n", "\x00", "{height}", "{block.id}", "é", "@", ";", `", "`}
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		text := ""
		for range 1 + random.IntN(5) {
			text += pieces[random.IntN(len(pieces))]
		}
		id.Store(&text)
		_, err := readOnce(t, f)
		must(t, err)
	}
	for text, want := range map[string]string{"..": "another URL", ".": "another URL", "": "not empty", strings.Repeat("a", 4097): "the limit is 4096"} {
		id.Store(&text)
		_, err := readOnce(t, f)
		expectError(t, err, want)
	}
}

func TestSeveralRequestsMakeOneSharedBlock(t *testing.T) {
	t.Parallel()
	var calls atomic.Int64
	node := serve(t, func(w http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		fmt.Fprint(w, map[string]string{
			"/id/7": `"h7"`, "/body/h7": `{"n": 7, "txs": ["YQ==", "Yg==", "Yw=="]}`, "/results/7": `{"n": "7", "all": [{"e": [1]}, null, {"e": [2, 3]}]}`,
			"/id/8": `"h8"`, "/body/h8": `{"n": 8, "txs": []}`, "/results/8": `{"n": 9, "all": null}`,
		}[r.URL.Path])
	})
	feeds, err := node.tryOpen(unlinked+`{hash: id, height: [body.n, results.n], lists: {results.all: {count: body.txs}},
		requests: {id: {get: "/id/{height}"}, body: {get: "/body/{block.id}"}, results: {get: "/results/{height}"}}}`,
		"events: {records: results.all.*.e.*, with: {tx: body.txs.*}, decode: {tx: [base64, upper_hex]}}",
		"events: {records: body.txs.0, decode: {data: [base64, sha256]}}")
	must(t, err)
	node.expectRows(feeds[0], 7, `{"data":1,"tx":"61"}`, `{"data":2,"tx":"63"}`, `{"data":3,"tx":"63"}`)
	node.expectRows(feeds[1], 7, `{"data":"0xca978112ca1bbdcafac231b39a23dc4da786eff8147c4e72b9807785afee48bb"}`)
	if got := calls.Swap(0); got != 3 {
		t.Errorf("two streams made %d requests, want 3", got)
	}
	verdict, err := feeds[0].Check(t.Context(), source.Seal{Height: 7, Hash: "h7"})
	if verdict != source.Stands || err != nil || calls.Load() != 1 {
		t.Errorf("a check gave %d, %v with %d requests, want only the one for the hash", verdict, err, calls.Load())
	}
	_, err = feeds[0].Fetch(t.Context(), source.Request{From: 8, To: 8})
	expectError(t, err, "the height 8 at body.n, but 9 at results.n")
}

// elements returns a JSON array of the elements with some ids.
func elements(from, until int) string {
	var all []string
	for id := from; id < until; id++ {
		all = append(all, fmt.Sprintf(`{"id":%d}`, id))
	}
	return "[" + strings.Join(all, ",") + "]"
}

func TestPagesGiveTheWholeList(t *testing.T) {
	t.Parallel()
	const first, size = 100, 3
	var length, calls atomic.Int64
	node := serve(t, func(w http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		number := func(key string) int {
			n, _ := strconv.Atoi(r.FormValue(key))
			return n
		}
		from := max(first, number("start"), number("after")+1, first+number("skip"), first+size*(number("page")-1))
		end := first + int(length.Load())
		until := min(from+size, end)
		if r.Form.Has("limit") {
			until = from + min(size, number("limit")) // it would run into the next block
		}
		fmt.Fprintf(w, `{"count":%d,"first":%d,"last":%d,"in":[{"txs":%s}]}`, end-first, first, end-1, elements(from, until))
	})
	counted := func(n int) int { return max(1, (n+size-1)/size) }
	for _, c := range []struct {
		list, query string
		calls       func(length int) int
	}{
		{"count: count,", "page={page}", counted},
		{"count: count,", "skip={offset}", counted},
		{"first: first, last: last,", "start={offset}&limit={remaining}", counted},
		{"page_size: 3,", "after={last.id}", func(n int) int { return n/size + 1 }},
		{"", "after={last.id}", func(n int) int { return (n+size-1)/size + 1 }},
	} {
		f := node.open(unlinked+`{get: "/{height}", lists: {in.0.txs: {`+c.list+` more: {get: "/{height}?`+c.query+`", path: in.0.txs}}}}`, "events: {}")
		for n := range 11 {
			length.Store(int64(n))
			calls.Store(0)
			got, err := readOnce(t, f)
			want := fmt.Sprintf(`{"count":%d,"first":%d,"last":%d,"in":[{"txs":%s}]}`, n, first, first+n-1, elements(first, first+n))
			if got != want || err != nil || int(calls.Load()) != c.calls(n) {
				t.Errorf("%s %s: %d elements gave %s, %v in %d requests", c.list, c.query, n, got, err, calls.Load())
			}
		}
	}
}

func TestAListThatIsNotWholeIsRefused(t *testing.T) {
	t.Parallel()
	const paged = `more: {get: "/more?page={page}"}`
	for _, c := range []struct{ list, block, page, want string }{
		{"count: n", `{"n": 3, "txs": [1, 2]}`, "", "block 7: the list txs: the node gave 2 elements, but the block states 3"},
		{"count: n", `{"n": "0x1", "txs": [1, 2]}`, "", "gave 2 elements, but the block states 1"},
		{"count: n", `{"n": [1], "txs": null}`, "", "gave 0 elements, but the block states 1"},
		{"count: n", `{"n": null, "txs": [1]}`, "", "gave 1 elements, but the block states 0"},
		{"count: n", `{"n": 1}`, "", "it is not a list"},
		{"count: n", `{"txs": []}`, "", "there is no `count` at n"},
		{"first: a, last: z", `{"a": 5, "txs": []}`, "", "there is no `last` at z"},
		{"count: n, " + paged, `{"n": 3, "txs": [1, 2]}`, "[]", "gave 2 elements, but the block states 3"},
		{"count: n, " + paged, `{"n": 3, "txs": [1, 2]}`, "[3, 4]", "gave 4 elements, but the block states 3"},
		{"count: n, " + paged, `{"n": 4, "txs": [1, 2]}`, "[1, 2]", "page 2 repeats an element of page 1"},
		{paged, `{"txs": [1, 2]}`, "[2, 3]", "page 2 repeats an element of page 1"},
		{paged, `{"txs": [1, 2]}`, "null", "the answer to `more` is not a list"},
		{paged, `{"txs": [1, 2]}`, `{"error": "busy"}`, "the answer to `more` is not a list"},
		{paged, `{"txs": [1, 2]}`, "[3", "page 2, after 2 elements"},
		{paged, `{"txs": [1]}`, "[PAGE]", "more than 1000 pages"},
		{"count: n, " + paged, `{"n": 1000001, "txs": [1]}`, "[PAGE]", "more than 1000000 elements"},
		{paged, `{"txs": [1]}`, "[" + strings.Repeat("2,", mostElements) + "2]", "more than 1000000 elements"},
		{"count: n, " + paged, `{"n": 1, "txs": []}`, strings.Repeat("[", 10_000) + strings.Repeat("]", 10_000), "nested more than 10000 deep"},
		{`count: n, more: {get: "/more?after={last}"}`, `{"n": 1, "txs": []}`, "[1]", "no {last} to go on from"},
	} {
		node := serve(t, func(w http.ResponseWriter, r *http.Request) {
			answer := c.block
			if r.URL.Path == "/more" {
				answer = strings.ReplaceAll(c.page, "PAGE", r.FormValue("page"))
			}
			_, _ = io.WriteString(w, answer)
		})
		_, err := readOnce(t, node.open(unlinked+`{get: "/{height}", lists: {txs: {`+c.list+`}}}`, "events: {}"))
		expectError(t, err, c.want)
	}
}

func TestTheAnswersOfOneBlockHaveALimit(t *testing.T) {
	answer := &node{text: []byte("[1]")}
	must(t, holdPart(t.Context(), source.MaxResponseBytes-3, answer))
	expectError(t, holdPart(t.Context(), source.MaxResponseBytes-2, answer), "pass 256 MiB")
}

func TestMistakesInABlockOfSeveralParts(t *testing.T) {
	t.Parallel()
	const one, two = `get: "/{height}", `, `requests: {a: {get: "/a/{height}"}, b: {get: "/b/{height}"}}, `
	for want, c := range map[string]struct{ block, stream string }{
		"get: belongs in one of the `requests`":          {one + two, ""},
		"{block.b} must name an earlier request":         {`requests: {a: {get: "/{height}"}, b: {get: "/{block.b}"}}`, ""},
		"{a.id} is not one of this request's":            {`requests: {a: {get: "/{height}"}, b: {method: m, params: '[{height}, "{a.id}"]'}}`, ""},
		"say what it wants, with {height}, {block.PATH}": {`requests: {a: {get: "/{height}"}, b: {method: m, params: '["{a}"]'}}`, ""},
		"{block.a[*]} must lead to one value":            {`requests: {a: {get: "/{height}"}, b: {get: "/{block.a[*]}"}}`, ""},
		"takes no :hex":                                  {`requests: {a: {get: "/{height}"}, b: {get: "/{block.a:hex}"}}`, ""},
		"hash: a path in this block begins":              {two + "hash: id", ""},
		"records: a path in this block begins":           {two, "records: txs.*"},
		"with.id: a path in this block begins":           {two, "with: {id: id}"},
		"or with a list whose `count` is that list":      {two, "records: a.*, with: {id: b.*}"},
		"needs `count`, `first` and `last`, or `more`":   {one + "lists: {txs: {}}", ""},
		"by `first` and `last` together":                 {one + "lists: {txs: {first: a}}", ""},
		"page_size: is for a list that has `more`":       {one + "lists: {txs: {count: n, page_size: 5}}", ""},
		"must say which page it wants":                   {one + `lists: {txs: {more: {get: "/{height}"}}}`, ""},
		"{remaining} is not one of":                      {one + `lists: {txs: {more: {get: "/{page}/{remaining}"}}}`, ""},
		"needs one of `code`, `status` and `empty`":      {one + "skipped: {}", ""},
		"give the paths `hash` and `parent`":             {one + "skipped: {status: 404}", ""},
		"status: goes only with `get` and `post`":        {"method: m, params: '[{height}]', skipped: {status: 404}", ""},
	} {
		_, err := newToy(t).tryOpen(unlinked+"{"+c.block+"}", "events: {"+c.stream+"}")
		expectError(t, err, want)
	}
	for keys, want := range map[string]string{
		"follow: latest, block: {" + two + "hash: b.id, parent: b.parent}": "put the request that gives `hash` first",
		`blocks: {get: "/{from}"}`:                                    "height: is required",
		"blocks: {" + two + "height: n}":                              "requests: goes only with `block`",
		`blocks: {get: "/{from}", height: n, skipped: {empty: true}}`: "skipped: goes only with `block`",
	} {
		_, err := newToy(t).tryOpen(restHead+"final: 0, "+keys, "events: {}")
		expectError(t, err, want)
	}
}
