package aleo

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
)

// A listedCall is an entry of the hosted API's call list.
type listedCall struct {
	height                           int64
	tx, transition, function, status string
	nested                           bool
}

// list adds the calls of a transaction of the newest block. Fees and deployments are not known to be listed, so they are not.
func (n *Node) list(tx Tx, id string) {
	status := "Accepted"
	if tx.Rejected {
		status = "Rejected"
	}
	for i, c := range tx.Calls {
		n.calls[c.Program] = append(n.calls[c.Program], listedCall{
			height: n.head, tx: id, transition: digest("au", fmt.Sprint(id, i)), function: c.Function, status: status, nested: i < len(tx.Calls)-1,
		})
	}
}

// callList answers with a page of a program's calls, newest first.
func (n *Node) callList(program string, query url.Values) reply {
	limit, err := strconv.Atoi(cmp.Or(query.Get("limit"), "20"))
	if err != nil || limit < 1 || limit > 50 {
		return fail(http.StatusBadRequest, "limit must be from 1 to 50")
	}
	calls := n.calls[program]
	after := query.Get("cursor_transition_id")
	if after != "" {
		calls = calls[:max(0, slices.IndexFunc(calls, func(c listedCall) bool { return c.transition == after }))]
	}
	var page []object
	var next *object
	for _, c := range slices.Backward(calls) {
		if c.height > n.head-n.faults.ListLag || c.nested && n.faults.FlatList {
			continue
		}
		page = append(page, object{
			"transaction_id": c.tx, "function_id": c.function, "block_number": c.height, "block_timestamp": fmt.Sprint(timeOf(c.height)), "status": c.status,
		})
		if len(page) == limit {
			next = &object{"block_number": c.height, "transition_id": c.transition}
			break
		}
	}
	return ok(object{"prev_cursor": nil, "next_cursor": next, "calls": page})
}
