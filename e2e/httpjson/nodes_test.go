package httpjson_test

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// This file has small nodes of four chains, in the formats of their documentation.

type object = map[string]any

const (
	head      = 12
	firstTime = 1767225600
)

func digest(parts ...any) string { return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, parts...))) }

func number(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}

// A route gives the status and the JSON of an answer.
type route func(r *http.Request) (status int, answer any)

// serve answers one request at a time, so that routes need no locks of their own.
func serve(t *testing.T, routes map[string]route) string {
	var mu sync.Mutex
	mux := http.NewServeMux()
	for pattern, route := range routes {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			mu.Lock()
			status, answer := route(r)
			mu.Unlock()
			w.WriteHeader(status)
			encoder := json.NewEncoder(w)
			encoder.SetIndent("", "  ")
			_ = encoder.Encode(answer) // the client may have gone
		})
	}
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL
}

// cometBFT has height%4 transactions in a block, of which the second fails. It stores the last block's results late, and at first
// gives too few for block 7.
func cometBFT(t *testing.T) string {
	result := func(value object) (int, any) { return 200, object{"jsonrpc": "2.0", "id": -1, "result": value} }
	failure := func(data string) (int, any) {
		return 500, object{"jsonrpc": "2.0", "id": -1, "error": object{"code": -32603, "message": "Internal error", "data": data}}
	}
	event := func(kind string, pairs ...string) object {
		var attributes []object
		for i := 0; i < len(pairs); i += 2 {
			attributes = append(attributes, object{"key": pairs[i], "value": pairs[i+1], "index": true})
		}
		return object{"type": kind, "attributes": attributes}
	}
	id := func(height int) object {
		if height == 0 {
			return object{"hash": ""}
		}
		return object{"hash": strings.ToUpper(digest(height))}
	}
	asked := map[int]int{}
	return serve(t, map[string]route{
		"/status": func(*http.Request) (int, any) {
			return result(object{"node_info": object{"network": "test-1"}, "sync_info": object{"latest_block_height": fmt.Sprint(head)}})
		},
		"/block": func(r *http.Request) (int, any) {
			height := number(r.FormValue("height"))
			if height < 1 || height > head {
				return failure("height must be greater than 0, and at most the current blockchain height")
			}
			txs := []string{}
			for i := range height % 4 {
				txs = append(txs, base64.StdEncoding.EncodeToString(fmt.Append(nil, "\xff\xfe", height, i)))
			}
			header := object{"height": fmt.Sprint(height), "time": time.Unix(int64(firstTime+height), 123456000).UTC(), "last_block_id": id(height - 1)}
			return result(object{"block_id": id(height), "block": object{"header": header, "data": object{"txs": txs}}})
		},
		"/block_results": func(r *http.Request) (int, any) {
			height := number(r.FormValue("height"))
			asked[height]++
			if height == head && asked[height] == 1 {
				return failure("could not find results for height")
			}
			var results []object // null in a block without transactions
			for i := range height % 4 {
				transfer := event("transfer", "recipient", "cosmos1b", "sender", "cosmos1a", "amount", fmt.Sprintf("%d%020duatom", height, i))
				results = append(results, object{"code": 5 * (i % 2), "events": []object{event("tx", "fee", ""), transfer}})
			}
			if height == 7 && asked[height] == 1 {
				results = results[1:]
			}
			return result(object{"height": fmt.Sprint(height), "txs_results": results, "finalize_block_events": []object{event("mint", "amount", "1")}})
		},
	})
}

// solana serves a chain that has a letter for each slot. A dot is a skipped slot, and a capital is a block that the node has lost.
// The last three slots are not finalized, and each block is unavailable when it is first asked for, if its slot is a multiple of 8.
func solana(t *testing.T, chain func() string) string {
	asked := map[int]int{}
	return serve(t, map[string]route{"POST /": func(r *http.Request) (int, any) {
		var call struct {
			Method string
			Params []json.RawMessage
		}
		var options struct {
			Commitment                     string
			MaxSupportedTransactionVersion int
		}
		_ = json.NewDecoder(r.Body).Decode(&call)
		_ = json.Unmarshal(call.Params[len(call.Params)-1], &options)
		result := func(value any) (int, any) { return 200, object{"jsonrpc": "2.0", "id": 1, "result": value} }
		failure := func(code int, message string) (int, any) {
			return 200, object{"jsonrpc": "2.0", "id": 1, "error": object{"code": code, "message": message}}
		}
		slots := chain()
		if options.Commitment == "finalized" {
			slots = strings.TrimRight(slots[:len(slots)-3], ".")
		}
		if call.Method == "getSlot" {
			return result(len(slots) - 1)
		}
		slot := number(string(call.Params[0]))
		asked[slot]++
		switch {
		case slot >= len(slots), slot%8 == 0 && asked[slot] == 1:
			return failure(-32004, fmt.Sprint("Block not available for slot ", slot))
		case slots[slot] < 'a' && slot < 5:
			return failure(-32009, fmt.Sprintf("Slot %d was skipped, or missing in long-term storage", slot))
		case slots[slot] < 'a':
			return failure(-32007, fmt.Sprintf("Slot %d was skipped, or missing due to ledger jump to recent snapshot", slot))
		case options.MaxSupportedTransactionVersion < 1:
			return failure(-32015, "Transaction version (1) is not supported by the requesting client")
		}
		before := strings.ToLower(strings.TrimRight(slots[:slot], "."))
		own := strings.ToLower(slots[:slot+1])
		transaction := object{"signatures": []string{own}, "message": object{"accountKeys": []string{"payer", "program"}}}
		return result(object{
			"blockHeight": slot - strings.Count(own, "."), "blockTime": firstTime + slot, "parentSlot": max(len(before)-1, 0),
			"blockhash": digest(own), "previousBlockhash": digest(before),
			"transactions": []object{{"meta": object{"err": nil, "fee": uint64(1<<63 + 1)}, "transaction": transaction, "version": 1}},
		})
	}})
}

// aptos has 25 transactions for each unit of a block's height, and gives at most 100 at once. The list of transactions runs on across blocks.
func aptos(t *testing.T) string {
	firstVersion := func(height int) int { return height + 25*height*(height-1)/2 }
	transactions := func(from, count int) (list []object) {
		for version := from; version < from+min(count, 100); version++ {
			deposit := object{"type": "0x1::fungible_asset::Deposit", "data": object{"store": "0xa", "amount": "18446744073709551615"}}
			list = append(list, object{"version": fmt.Sprint(version), "hash": "0x" + digest(version), "events": []object{{"type": "0x1::block::NewBlockEvent"}, deposit}})
		}
		return list
	}
	return serve(t, map[string]route{
		"/v1": func(*http.Request) (int, any) { return 200, object{"chain_id": 4, "block_height": fmt.Sprint(head)} },
		"/v1/transactions": func(r *http.Request) (int, any) {
			return 200, transactions(number(r.FormValue("start")), number(r.FormValue("limit")))
		},
		"/v1/blocks/by_height/{height}": func(r *http.Request) (int, any) {
			height := number(r.PathValue("height"))
			if height > head {
				return 404, object{"error_code": "block_not_found"}
			}
			first, next := firstVersion(height), firstVersion(height+1)
			block := object{
				"block_height": fmt.Sprint(height), "block_timestamp": fmt.Sprint(height * 1_000_001),
				"first_version": fmt.Sprint(first), "last_version": fmt.Sprint(next - 1), "transactions": nil,
			}
			if r.FormValue("with_transactions") == "true" {
				block["transactions"] = transactions(first, next-first)
			}
			return 200, block
		},
	})
}

// horizon has 100 operations for each unit of a ledger's height%6, of which every other is a payment. Each page links to a next one.
func horizon(t *testing.T) string {
	count := func(height int) int { return 100 * (height % 6) }
	return serve(t, map[string]route{
		"/{$}": func(*http.Request) (int, any) {
			return 200, object{"network_passphrase": "Standalone Network ; February 2017", "history_latest_ledger": head}
		},
		"/ledgers/{height}": func(r *http.Request) (int, any) {
			height := number(r.PathValue("height"))
			if height > head {
				return 404, object{"title": "Resource Missing"}
			}
			return 200, object{
				"sequence": height, "hash": digest(height), "prev_hash": digest(height - 1), "closed_at": time.Unix(int64(firstTime+height), 0).UTC(),
				"operation_count": count(height), "tx_set_operation_count": count(height) + 3,
			}
		},
		"/ledgers/{height}/operations": func(r *http.Request) (int, any) {
			height, limit := number(r.PathValue("height")), number(r.FormValue("limit"))
			if limit < 1 || limit > 200 {
				return 400, object{"title": "Bad Request"}
			}
			records := []object{}
			for i := range count(height) {
				id := height<<32 + (i+1)<<12 + 1
				if id > number(r.FormValue("cursor")) && len(records) < limit {
					records = append(records, object{
						"paging_token": fmt.Sprint(id), "type": []string{"payment", "manage_sell_offer"}[i%2], "transaction_hash": digest(id),
						"from": "GA", "to": "GB", "amount": "922337203685.4775807",
					})
				}
			}
			return 200, object{"_links": object{"next": object{"href": r.URL.String()}}, "_embedded": object{"records": records}}
		},
	})
}
