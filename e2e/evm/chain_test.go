package evm

import (
	"fmt"
	"testing"

	"github.com/indexerd/indexerd/internal/testkit/evmkit"
)

// startAnvil is for the fixtures that take the function which starts their node.
func startAnvil(t *testing.T) evmkit.Node { return evmkit.StartAnvil(t) }

// logRows selects what chainLogs returns, given a table and the column that holds the first word of data.
func logRows(table, amount string) string {
	return fmt.Sprintf("SELECT _height, _index, extract(epoch FROM _time)::bigint, _tx, %s FROM %s ORDER BY 1, 2", amount, table)
}

// chainLogs returns the node's own list of an event's logs through a height.
func chainLogs(node evmkit.Node, event string, through int64) []string {
	var rows []string
	for _, l := range node.Logs(event) {
		if l.Height() <= through {
			rows = append(rows, fmt.Sprintf("%d|%d|%d|%s|%d", l.Height(), evmkit.Number(l.Index), evmkit.Number(l.Time), l.Tx, evmkit.Words(l.Data)[0]))
		}
	}
	return rows
}

// memberOf returns a member of the transaction, receipt or block that a method gives.
func memberOf(node evmkit.Node, name, method string, params ...any) string {
	return evmkit.Call[map[string]any](node, method, params...)[name].(string)
}
