// Package thru_test runs the built program against simulated Thru nodes.
package thru_test

import (
	"encoding/binary"
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	sim "github.com/indexerd/indexerd/internal/sim/thru"
	"github.com/indexerd/indexerd/internal/sim/thru/thrutest"
	"github.com/indexerd/indexerd/internal/source/thru/abi"
	"github.com/indexerd/indexerd/internal/testkit"
)

const (
	transfers = "transfers: {source: thru, events: {program: " + sim.TokenProgram + ", abi: token.abi.yaml, name: transfer}, extra_columns: {id: id}}"
	accounts  = "accounts: {source: thru, state: {program: " + sim.TokenProgram + ", abi: token.abi.yaml, name: token_account}}"
)

// A rig is a token's chain, a node, and a project that indexes them.
type rig struct {
	*testkit.Project
	t     *testing.T
	token *sim.Token
	node  thrutest.Node
}

// newExample returns a rig whose project is an example as it is shipped.
func newExample(t *testing.T, name string, token *sim.Token, switches sim.Switches) rig {
	t.Parallel()
	r := rig{testkit.NewProject(t, ""), t, token, thrutest.Serve(t, token.Chain, switches)}
	r.CopyDir(filepath.Join(testkit.Root(t), "examples", name))
	r.Env = append(r.Env, "NODE_URL="+r.node.URL)
	return r
}

func newRig(t *testing.T, token *sim.Token, switches sim.Switches, sourceKeys, stream string) rig {
	r := newExample(t, "thru-token", token, switches)
	r.WriteFile("indexerd.yaml", fmt.Sprintf(`
supervisor: {initial_backoff: 20ms, max_backoff: 200ms}
sources: {thru: {type: thru, url: "${NODE_URL}", poll_interval: 20ms, %s}}
streams: {%s}
`, sourceKeys, stream))
	return r
}

func key(text string) sim.Key {
	b, _ := abi.ParseAddress(text)
	return sim.Key(b)
}

// A check is a query and its right answer, in any order.
type check struct {
	sql  string
	want []string
}

func (r rig) holds(c check) bool {
	return slices.Equal(slices.Sorted(slices.Values(r.TryRows(c.sql))), slices.Sorted(slices.Values(c.want)))
}

func (r rig) expect(c check) {
	r.t.Helper()
	if !r.holds(c) {
		got := slices.Sorted(slices.Values(r.Rows(c.sql)))
		r.t.Fatalf("%s\ngave %d rows: %.600s\nwant %d: %.600s", c.sql, len(got), fmt.Sprint(got), len(c.want), fmt.Sprint(slices.Sorted(slices.Values(c.want))))
	}
}

// await lets empty blocks pass, as on a live network, until a check holds.
func (r rig) await(c check) {
	r.t.Helper()
	testkit.Eventually(r.t, c.sql, func() bool {
		r.token.Idle(2)
		return r.holds(c)
	})
}

func (r rig) subscribed() {
	r.t.Helper()
	testkit.Eventually(r.t, "a subscription", func() bool { return r.node.Subscriptions() > 0 })
}

// events reads the chain's payloads by their offsets, without the ABI.
func (r rig) events(table, id, at string) check {
	c := check{sql: fmt.Sprintf("SELECT %s, _height, (extract(epoch FROM %s) * 1e6)::bigint, source, dest, amount FROM %s", id, at, table)}
	for _, e := range r.token.Events() {
		name := e.EventId
		if id == "_tx" {
			name = name[:abi.SignatureLength]
		}
		c.want = append(c.want, fmt.Sprintf("%s|%d|%d|%s|%s|%d", name, e.Slot, e.Timestamp.AsTime().UnixMicro(),
			abi.Address(e.Payload[1:33]), abi.Address(e.Payload[33:65]), binary.LittleEndian.Uint64(e.Payload[65:])))
	}
	return c
}

func (r rig) transfers() check { return r.events("transfers", "id", "_time") }

func (r rig) accounts(table string) check {
	c := check{sql: "SELECT address, owner, amount FROM " + table}
	for _, a := range r.token.Accounts() {
		if len(a.Data) == 73 {
			c.want = append(c.want, fmt.Sprintf("%s|%s|%d", a.Address, abi.Address(a.Data[32:64]), binary.LittleEndian.Uint64(a.Data[64:])))
		}
	}
	return c
}

// hold makes the calls of a method wait, from the nth on, until release is called.
func (r rig) hold(method string, nth int) (release func()) {
	released := make(chan struct{})
	r.node.Intercept(func(called string) error {
		if called == method && r.node.Requests(method) >= nth {
			select {
			case <-released:
			case <-r.t.Context().Done():
			}
		}
		return nil
	})
	return func() { close(released) }
}

var generations = map[string]sim.Switches{"later": {}, "0.3.7": {Legacy: true}}

func eachGeneration(t *testing.T, test func(*testing.T, sim.Switches)) {
	t.Parallel()
	for name, switches := range generations {
		t.Run(name, func(t *testing.T) { test(t, switches) })
	}
}
