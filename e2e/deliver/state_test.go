package deliver

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http/httptest"
	"testing"

	"github.com/indexerd/indexerd/internal/sim/aleo"
	"github.com/indexerd/indexerd/internal/testkit"
)

const stateYAML = `
sources:
  aleo: {type: aleo, url: "${ALEO_URL}", poll_interval: 20ms}
streams:
  lists: {source: aleo, state: {program: a.aleo, name: m}, each: data, columns: {n: item}, where: n > 0}
webhooks:
  hook: {stream: lists, url: "${HOOK_URL}", history: true}
`

const program = `program a.aleo; mapping m: key as u8.public; value as [u8; 2u32].public;
	function put: output r0 as a.aleo/put.future;
	finalize put: input r0 as u8.public; input r1 as [u8; 2u32].public; set r1 into m[r0];`

// copyOfState returns what a receiver holds that follows the manual, by key and item.
func (w *world) copyOfState() map[[2]int]int {
	held := map[[2]int]int{}
	for _, r := range w.received() {
		var m struct {
			Rows, Deleted []struct {
				Key, N int
				Item   int `json:"_item"`
			}
		}
		must(w.t, json.Unmarshal([]byte(r.Body), &m))
		for _, gone := range m.Deleted {
			maps.DeleteFunc(held, func(id [2]int, _ int) bool { return id[0] == gone.Key })
		}
		for _, row := range m.Rows {
			held[[2]int{row.Key, row.Item}] = row.N
		}
	}
	return held
}

func TestAReceiverMirrorsState(t *testing.T) {
	w, node := newWorld(t, ""), aleo.NewNode(1)
	server := httptest.NewServer(node)
	t.Cleanup(server.Close)
	w.Env = append(w.Env, "ALEO_URL="+server.URL+"/v2/testnet")
	w.WriteFile("indexerd.yaml", stateYAML)
	set := func(key, value string) {
		node.Mine(aleo.Tx{
			Payer:  aleo.Address(0),
			Calls:  []aleo.Call{{Program: "a.aleo", Function: "put", Finalize: []string{key, "[0u8, 0u8]"}}},
			Writes: []aleo.Write{{Program: "a.aleo", Mapping: "m", Key: key, Value: value}},
		})
	}
	await := func(want map[[2]int]int) {
		testkit.Eventually(t, fmt.Sprint("the receiver to hold ", want), func() bool { return maps.Equal(w.copyOfState(), want) })
	}
	node.Mine(aleo.Tx{Deploy: program, Payer: aleo.Address(0)})
	set("1u8", "[10u8, 11u8]")
	set("2u8", "[20u8, 21u8]")
	w.Start()
	await(map[[2]int]int{{1, 0}: 10, {1, 1}: 11, {2, 0}: 20, {2, 1}: 21})

	set("1u8", "[0u8, 12u8]")
	set("2u8", "")
	set("3u8", "[30u8, 31u8]")
	await(map[[2]int]int{{1, 1}: 12, {3, 0}: 30, {3, 1}: 31})
}
