package aleo_test

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/aleo/syntax"
	"github.com/indexerd/indexerd/internal/testkit"
	"github.com/indexerd/indexerd/internal/value"
)

// decodeRecorded returns the records that a selector finds in a page of blocks. Each must have the feed's shape.
func decodeRecorded(t *testing.T, page string, to int64, selector string) (records []value.Value) {
	c := connectTo(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, page) }))
	feed := c.open("start: 0, events: " + selector)
	for _, raw := range must(fetch(t, feed, 0, to))(t).Records {
		if record, err := feed.Decode(raw); !errors.Is(err, source.ErrSkip) {
			records = append(records, must(feed.Info().Shape.Convert(must(record, err)(t).Value))(t))
		}
	}
	return records
}

func recorded(t testing.TB, name string) string {
	return string(must(os.ReadFile(testkit.Shared(t, "data/aleo/"+name)))(t))
}

func TestBlocksOfTestnet3(t *testing.T) {
	page := recorded(t, "legacy/testnet3-0-3.json")
	got := map[string]int{}
	for _, name := range []string{"transfer_public", "transfer_public_to_private"} {
		got[name] = len(decodeRecorded(t, page, 3, "{program: credits.aleo, name: "+name+"}"))
	}
	if want := map[string]int{"transfer_public": 20, "transfer_public_to_private": 4}; !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestRealTransactionsOfEachKind(t *testing.T) {
	for _, name := range []string{"deploy", "mint-record", "private-swap", "transfer-public"} {
		text := recorded(t, "transactions/"+name+".json")
		page := `[{"block_hash":"b","previous_hash":"a","transactions":[{"status":"accepted","transaction":` + text + `}]}]`
		want := must(value.ParseJSON([]byte(text)))(t)
		fee := want.Field("fee").Field("transition")
		records := decodeRecorded(t, page, 0, "{program: credits.aleo, name: "+fee.Field("function").String()+"}")
		if len(records) != 1 || records[0].Field("id").String() != fee.Field("id").String() {
			t.Fatalf("%s: the fees are %v", name, records)
		}
		if canonicalTransitions(t, records[0].Field("transaction")) != canonicalTransitions(t, want) {
			t.Errorf("%s: the transitions differ from the node's", name)
		}
	}
}

func canonicalTransitions(t *testing.T, tx value.Value) string {
	text := jsontext.Value(tx.Field("execution").Field("transitions").AppendJSON(nil))
	if err := text.Canonicalize(); err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(text.String(), `,"sender_ciphertext":null`, "")
}

func TestTheKeysOfRealCallsHaveTheIDsOfTheirBlocksWrites(t *testing.T) {
	for _, height := range []int64{12529863, 12618649, 12640906} {
		page := "[" + recorded(t, fmt.Sprintf("blocks/testnet-%d.json", height)) + "]"
		c := connectTo(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, page) }))
		feed := c.open("state: {program: credits.aleo, name: account}")
		batch := must(fetch(t, feed, height, height))(t)
		derived, written := map[string]bool{}, map[string]bool{}
		for _, r := range batch.Records {
			derived[feed.(source.KeyHasher).HashKey(r.Key)] = true
		}
		for _, w := range batch.Writes {
			written[w.KeyHash] = true
		}
		if len(written) == 0 || !maps.Equal(derived, written) {
			t.Errorf("block %d: the keys have the ids %v, and the writes %v", height, derived, written)
		}
	}
}

func TestARealValueHasTheIDOfItsLastWrite(t *testing.T) {
	keyID := must(syntax.MappingName{Program: "test_mailbox.aleo", Mapping: "mailbox"}.KeyID("true"))(t)
	text := must(value.ParseJSON([]byte(recorded(t, "mappings/mailbox.json"))))(t).Field("data").String()
	if id := must(syntax.ValueID(keyID, text))(t); !strings.Contains(recorded(t, "blocks/testnet-12618649.json"), id) {
		t.Errorf("the block has no write with the value_id %s", id)
	}
}
