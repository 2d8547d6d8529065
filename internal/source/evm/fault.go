package evm

import (
	"errors"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/jsonrpc"
)

// A fault is what an error says about the request that met it.
type fault uint8

const (
	healthy fault = iota
	failed        // no reason is given, and the node may be down
	refused       // by a working node, for a reason that is not understood
	forbidden
	behind
	pruned
	throttled
	tooManyLogs
	tooManyBlocks
	tooManyCalls
	badAddresses // too many, or none
	noSuchMethod
)

// prunedCode is the code that the execution API gives to history that has expired.
const prunedCode = 4444

func matching(pattern string) func(string) bool { return regexp.MustCompile(pattern).MatchString }

// Providers use the same codes for different faults, so messages decide. The first match counts.
// Wording only saves requests: a query that is refused in other words shrinks too.
var wordings = []struct {
	fault   fault
	matches func(string) bool
}{
	{pruned, matching(`prun(ed|ing)|lowest height|earliest available|history is available from|data before txnum`)},
	{behind, matching(`(header|block) not found|unknown block|current head|out ?of ?range|last accepted|invalid block range|unfinalized`)},
	{tooManyLogs, matching(`results|logs matched|too many logs|response (size|(is )?too)`)},
	{tooManyBlocks, matching(`\b(range|ranges|blocks)\b`)},
	{throttled, jsonrpc.SpeaksOfRate},
	{tooManyCalls, matching(`batch`)},
	{badAddresses, matching(`address|filters`)},
	{noSuchMethod, matching(`\bmethod\b`)},
}

func diagnose(err error) fault {
	_, narrow := errors.AsType[*narrower](err)
	call, isCall := errors.AsType[*jsonrpc.Error](err)
	switch {
	case err == nil:
		return healthy
	case errors.Is(err, errBehind):
		return behind
	case errors.Is(err, errPruned), isCall && call.Code == prunedCode:
		return pruned
	case narrow, errors.Is(err, source.ErrTooLarge):
		return tooManyLogs
	case errors.Is(err, errStrayLog):
		return refused
	case isCall && call.Code == jsonrpc.MethodNotFound:
		return noSuchMethod
	}
	message := messageOf(err)
	for _, wording := range wordings {
		if wording.matches(message) {
			return wording.fault
		}
	}
	status, isStatus := errors.AsType[*source.StatusError](err)
	known := source.Classify(err)
	switch {
	case known.Permanent:
		return forbidden
	case known.Wait > 0, isCall && call.Code == http.StatusTooManyRequests, isStatus && status.Code == http.StatusPaymentRequired:
		return throttled
	case isCall, isStatus && (status.Code == http.StatusBadRequest || status.Code == http.StatusRequestEntityTooLarge):
		return refused
	}
	return failed
}

// isRefusal reports whether the node turned a call down, and not just for now.
func isRefusal(err error) bool {
	fault := diagnose(err)
	return fault != healthy && fault != failed && fault != throttled && fault != forbidden
}

// messageOf returns the node's own words, in lower case.
func messageOf(err error) string {
	call, ok := errors.AsType[*jsonrpc.Error](err)
	if ok {
		return strings.ToLower(call.Message)
	}
	status, ok := errors.AsType[*source.StatusError](err)
	if ok {
		return strings.ToLower(jsonrpc.MessageIn(status.Body))
	}
	return ""
}

var (
	rangePattern = regexp.MustCompile(`\[(0x[0-9a-f]+), ?(0x[0-9a-f]+)\]|range (\d+)-(\d+)`)
	countPattern = regexp.MustCompile(`\b\d+(,\d{3})*k?\b`)
)

// suggestedBlocks returns how many blocks from a height an error says would fit, or 0.
func suggestedBlocks(err error, from int64) int64 {
	narrow, ok := errors.AsType[*narrower](err)
	if ok {
		return narrow.blocks
	}
	m := rangePattern.FindStringSubmatch(messageOf(err))
	if m == nil {
		return 0
	}
	first, _ := strconv.ParseInt(m[1]+m[3], 0, 64)
	last, _ := strconv.ParseInt(m[2]+m[4], 0, 64)
	if first != from {
		return 0
	}
	return last - from + 1
}

// statedBlocks returns the limit in a message about block ranges, or 0. Providers put it last.
func statedBlocks(err error) int64 {
	counts := countPattern.FindAllString(messageOf(err), -1)
	if counts == nil {
		return 0
	}
	last := counts[len(counts)-1]
	limit, _ := strconv.ParseInt(strings.NewReplacer(",", "", "k", "000").Replace(last), 10, 64)
	return limit
}
