package aleo_test

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	sim "github.com/indexerd/indexerd/internal/sim/aleo"
	"github.com/indexerd/indexerd/internal/source"
)

// failing answers the first requests that match a pattern with an error.
func failing(node http.Handler, pattern string, times int64, code int, message string) http.Handler {
	var met atomic.Int64
	route := regexp.MustCompile(pattern)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if route.MatchString(r.URL.RequestURI()) && met.Add(1) <= times {
			http.Error(w, message, code)
			return
		}
		node.ServeHTTP(w, r)
	})
}

const always = 1 << 30

func TestAnyStatusMayStandForAMissingRoute(t *testing.T) {
	for _, code := range []int{http.StatusBadRequest, http.StatusInternalServerError} {
		node := sim.NewNode(1)
		node.Skip(20_000)
		deployed := node.Mine(edition("r0", ""))
		feed := connectTo(t, failing(node, `latest_edition|a\.aleo/0`, always, code, "Something went wrong")).open(mappingM + "}")
		if start := feed.Info().Start; start != deployed {
			t.Errorf("with %d the start is %d, want %d", code, start, deployed)
		}
		wantKeys(t, feed, node.Mine(callOf("f", "1u8", "2u8")), "1u8")
	}
}

func TestAPassingFaultDoesNotMoveTheStartToAnUpgrade(t *testing.T) {
	node := sim.NewNode(1)
	node.Skip(20_000)
	first := node.Mine(edition("r0", ""))
	node.Mine(edition("r1", ""))
	feed := connectTo(t, failing(node, `a\.aleo/0`, 2, http.StatusInternalServerError, "oops")).open(mappingM + "}")
	if start := feed.Info().Start; start != first {
		t.Errorf("the start is %d, want %d", start, first)
	}
}

func TestWithoutADeploymentOnlyAShortChainIsReadWhole(t *testing.T) {
	node := sim.NewNode(1)
	node.Mine(edition("r0", ""))
	c := connectTo(t, failing(node, "/find/", always, http.StatusNotFound, ""))
	if start := c.open(mappingM + "}").Info().Start; start != 0 {
		t.Errorf("the start is %d", start)
	}
	_, err := c.tryOpen("events: {program: b.aleo}")
	wantError(t, err, "check that b.aleo is deployed")
	node.Skip(20_000)
	_, err = c.tryOpen(mappingM + "}")
	wantError(t, err, "give the stream a start")
}

func TestANodeWithoutItsFirstBlockIsKnownByItsNetwork(t *testing.T) {
	for times, want := range map[int64]string{1: `^aleo network 1, genesis ab1`, always: `^aleo network 1$`} {
		c := connectTo(t, failing(generated(5), `start=0&`, times, http.StatusInternalServerError, "Block 0 does not exist in storage"))
		if identity := must(c.Identity(t.Context()))(t); !regexp.MustCompile(want).MatchString(identity) {
			t.Errorf("got %q, want %q", identity, want)
		}
	}
}

func TestAGatewayThatGivesValuesWithoutTheirHeight(t *testing.T) {
	node := sim.NewNode(1)
	node.Mine(edition("r0", ""))
	write := callOf("f", "1u8", "0u8")
	write.Writes = []sim.Write{{Program: "a.aleo", Mapping: "m", Key: "1u8", Value: "8u8"}}
	height := node.Mine(write, callOf("f", "2u8", "0u8"))
	feed := connectTo(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.URL.RawQuery = strings.TrimPrefix(r.URL.RawQuery, "metadata=true")
		node.ServeHTTP(w, r)
	})).open(mappingM + "}")
	pending := wantKeys(t, feed, height, "1u8", "2u8")
	for i, want := range []string{"8u8 false", " true"} {
		arrived := must(feed.(source.Completer).Complete(t.Context(), pending[i:i+1]))(t)
		if got := fmt.Sprintf("%s %t", arrived[0].Data, arrived[0].Deleted); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	pending[0].Height++
	_, err := feed.(source.Completer).Complete(t.Context(), pending[:1])
	wantError(t, err, "has yet to reach")
}

func TestAClosedListingIsToldFromARateLimit(t *testing.T) {
	for name, c := range map[string]struct {
		open           bool
		refusals       int64
		keys, mostAsks int
	}{
		"closed":             {mostAsks: 3},
		"open, but too soon": {open: true, refusals: 2, keys: 1, mostAsks: 1},
	} {
		node := sim.NewNode(1)
		node.Mine(edition("r0", ""))
		head := node.Mine(put("1u8", "8u8"))
		node.SetFaults(sim.Faults{Listing: c.open})
		url := serve(t, failing(node, "all=true", c.refusals, http.StatusInternalServerError, "Failed to convert error"))
		feed := connect(t, url+"/testnet").open(mappingM + "}")
		keys := must(feed.(source.KeyHasher).ListKeys(t.Context(), head))(t)
		warnings := feed.Info().Warnings
		if len(keys) != c.keys || node.Requests("listing") > c.mostAsks || len(warnings) > 0 {
			t.Errorf("%s: %d listings gave the keys %q, and the warnings %q", name, node.Requests("listing"), keys, warnings)
		}
	}
}
