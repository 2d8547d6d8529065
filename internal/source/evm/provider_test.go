package evm_test

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"sync/atomic"
	"testing"

	"golang.org/x/time/rate"

	sim "github.com/indexerd/indexerd/internal/sim/evm"
	"github.com/indexerd/indexerd/internal/source"
)

// refusing is a gateway that turns down each request that holds some text, with an HTTP status or else with an error of JSON-RPC.
func refusing(node http.Handler, text string, status int) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if bytes.Contains(body, []byte(text)) {
			w.WriteHeader(cmp.Or(status, http.StatusOK))
			_, _ = io.WriteString(w, `{"id":null,"error":{"code":-32602,"message":"no"}}`)
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		node.ServeHTTP(w, r)
	})
}

// respelling is a gateway that replaces some text in every answer.
func respelling(node http.Handler, old, changed string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer := httptest.NewRecorder()
		node.ServeHTTP(answer, r)
		_, _ = w.Write(bytes.ReplaceAll(answer.Body.Bytes(), []byte(old), []byte(changed)))
	})
}

func TestItemsOfABatchFailAlone(t *testing.T) {
	every := func(n int64, message string) func(string) error {
		var calls atomic.Int64
		return func(string) error {
			if calls.Add(1)%n == 0 {
				return errors.New(message)
			}
			return nil
		}
	}
	credits := rate.NewLimiter(100, 25)
	for name, before := range map[string]func(string) error{
		"an answer that is full": every(20, "response too large"),
		"a failing backend":      every(7, "header not found"),
		"a rate limit": func(string) error {
			if !credits.Allow() {
				return errors.New("25/second request limit reached")
			}
			return nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			node := busy(sim.Behaviour{NoTimestamps: true, Before: before}, 60, 1)
			open(t, node, tokenTransfers).expectChain(t, node, final, nil)
			open(t, node, tokenTransfers).expectChain(t, node, source.Request{}, nil)
		})
	}
}

func TestABatchThatIsAlwaysTurnedDownShrinks(t *testing.T) {
	for message, status := range map[string]int{"too many requests": http.StatusTooManyRequests, "backend response too large": 0} {
		t.Run(message, func(t *testing.T) {
			t.Parallel()
			node := busy(sim.Behaviour{NoTimestamps: true, MaxCalls: 25, Refusal: message, RefusalStatus: status}, 60, 1)
			open(t, node, tokenTransfers).expectChain(t, node, final, nil)
		})
	}
}

func TestWithoutReceiptsALargeBlockIsSplitByAddress(t *testing.T) {
	node := sim.New(sim.Behaviour{MaxLogs: 2, NoReceipts: true})
	node.Mine(sim.Transfer(sim.Address(1), 1, 2, 3), sim.Transfer(sim.Address(2), 1, 2, 3), sim.Transfer(sim.Address(2), 1, 2, 4))
	open(t, node, fmt.Sprintf("address: [%s, %s], %s", sim.Address(1), sim.Address(2), transfer)).expectChain(t, node, final, nil)
}

func TestAHeaderWithoutABloomMayHaveLogs(t *testing.T) {
	optional := regexp.MustCompile(`,"(gasUsed|logsBloom)":"\w+"`)
	for replacement, from := range map[string]int64{"": 9, `,"$1":"0x0"`: 8} {
		node := busy(sim.Behaviour{LogLag: 2}, 10, 1)
		s := open(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			answer := httptest.NewRecorder()
			node.ServeHTTP(answer, r)
			_, _ = w.Write(optional.ReplaceAll(answer.Body.Bytes(), []byte(replacement)))
		}), tokenTransfers)
		if batch, err := s.Fetch(t.Context(), source.Request{From: from, To: 10}); err == nil && int64(len(batch.Records)) != batch.Seal.Height-from+1 {
			t.Errorf("with %q, believed %d logs through block %d", replacement, len(batch.Records), batch.Seal.Height)
		}
	}
}

func TestAGatewayThatRefusesEveryRequestWithTheFinalizedTag(t *testing.T) {
	node := busy(sim.Behaviour{}, 300, 0)
	s := open(t, refusing(node, "finalized", http.StatusBadRequest), transfer)
	if head, err := s.Head(t.Context()); err != nil || head.Latest != 300 || head.Final != 44 {
		t.Errorf("head = %v, %v", head, err)
	}
}
