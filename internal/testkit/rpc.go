package testkit

import (
	"bytes"
	"encoding/json"
	"fmt"
	"testing"
)

// CallRPC makes a JSON-RPC call that has to succeed, and decodes its result into the pointer result, unless that is nil.
// It shares no code with the sources, so that it can give the truth to compare them with.
func CallRPC(t testing.TB, url, method string, result any, params ...any) {
	t.Helper()
	must(t, TryRPC(t, url, method, result, params...))
}

// TryRPC is CallRPC that returns the node's refusal.
func TryRPC(t testing.TB, url, method string, result any, params ...any) error {
	t.Helper()
	request, err := json.Marshal(map[string]any{"jsonrpc": "2.0", "id": 1, "method": method, "params": append([]any{}, params...)})
	must(t, err)
	response, err := client.Post(url, "application/json", bytes.NewReader(request))
	must(t, err)
	defer func() { _ = response.Body.Close() }()
	answer := struct {
		Result any
		Error  *struct{ Message string }
	}{Result: result}
	must(t, json.NewDecoder(response.Body).Decode(&answer))
	if answer.Error != nil {
		return fmt.Errorf("%s: %s", method, answer.Error.Message)
	}
	return nil
}
