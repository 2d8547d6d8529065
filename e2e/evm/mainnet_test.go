package evm

import (
	"bytes"
	"net/http"
	"os"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/indexerd/indexerd/internal/testkit"
)

// recordedBlock answers with one block of Ethereum, and with all its logs whatever the filter.
func recordedBlock(t *testing.T, file string) http.HandlerFunc {
	type message struct {
		ID     jsontext.Value `json:"id"`
		Method string         `json:"method,omitempty"`
		Result jsontext.Value `json:"result"`
	}
	text, err := os.ReadFile(testkit.Shared(t, file))
	must(t, err)
	var recorded []message
	must(t, json.Unmarshal(text, &recorded))
	results := map[string]jsontext.Value{"eth_chainId": []byte(`"0x1"`), "eth_getBlockByNumber": recorded[0].Result, "eth_getLogs": recorded[1].Result}
	return func(w http.ResponseWriter, r *http.Request) {
		var body jsontext.Value
		var calls []message
		_ = json.UnmarshalRead(r.Body, &body) // a bad request gets an empty answer
		if body.Kind() == '{' {
			body = bytes.Join([][]byte{{'['}, body, {']'}}, nil)
		}
		_ = json.Unmarshal(body, &calls)
		for i, call := range calls {
			calls[i] = message{ID: call.ID, Result: results[call.Method]}
		}
		_ = json.MarshalWrite(w, calls)
	}
}

func TestEthereumBlock18000000(t *testing.T) {
	t.Parallel()
	p := project(t, serve(t, recordedBlock(t, "data/evm/mainnet-18000000-header-and-logs.json")), `
  tokens: {source: chain, start: 18000000, events: {signature: "`+transferSignature+`"}}
  usdt: {source: chain, start: 18000000, events: {signature: "`+transferSignature+`", address: 0xdAC17F958D2ee523a2206206994597C13D831ec7}}
  nfts: {source: chain, start: 18000000, events: {signature: "Transfer(address indexed from, address indexed to, uint indexed id)"}}`)
	p.MustRun("run", "--once")
	wantRows(t, p, "SELECT count(*), sum(value), extract(epoch FROM min(_time))::bigint FROM tokens", "141|290353890484433022087768157615|1693066895")
	wantRows(t, p, "SELECT count(*), sum(value) FROM usdt", "45|4493170541")
	wantRows(t, p, "SELECT _index FROM nfts ORDER BY 1", "97", "177")
}
