package changes_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	sim "github.com/indexerd/indexerd/internal/sim/evm"
)

// A randomStream is a stream of transfers. It takes every address unless it has tokens or children.
type randomStream struct {
	tokens, to []int
	children   bool
	start, end int
}

func someOf(random *rand.Rand, first, last int) []int {
	numbers := random.Perm(last - first + 1)[:1+random.IntN(last-first+1)]
	for i := range numbers {
		numbers[i] += first
	}
	return numbers
}

func (s randomStream) edited(random *rand.Rand, head int) randomStream {
	switch random.IntN(10) {
	case 0:
		s.tokens, s.children = nil, random.IntN(3) > 0
	case 1, 2:
		s.to = someOf(random, 10, 12)
	case 3:
		s.to = nil
	case 4, 5:
		s.start, s.end = random.IntN(head), 0
	case 6:
		s.end = s.start + 1 + random.IntN(head-s.start)
	default:
		s.tokens, s.children = someOf(random, 1, tokens), false
	}
	return s
}

func (s randomStream) String() string {
	selector, keys := "", fmt.Sprintf("start: %d,", s.start)
	if s.tokens != nil {
		selector = ofTokens(s.tokens...)
	}
	if s.children {
		selector = ofChildren
	}
	if s.to != nil {
		selector += "match: {to: " + addressList(s.to...) + "},"
	}
	if s.end > 0 {
		keys += fmt.Sprintf(" end: %d,", s.end)
	}
	return transfersOf(selector, keys)
}

func TestRandomEditsEqualACleanRunAndReadWhatCheckSaid(t *testing.T) {
	const seeds, edits = 2, 8
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			r := newReuseRig(t, 30, sim.Behaviour{MaxBlocks: []int{0, 7}[seed%2]})
			r.set("created", createdBy(oddFactory, evenFactory))
			current, name, reused := randomStream{tokens: []int{1, 2, 3}, start: 10}, "stream_0", 0
			r.set(name, current.String())
			for step := 1; step <= edits && !t.Failed(); step++ {
				r.grow(random.IntN(3))
				r.once()
				// A rebuild from raw records keeps more of them than a clean run does, so new heights go under a new name.
				next := current.edited(random, len(r.node.Blocks())-1)
				if next.start != current.start || next.end != current.end || random.IntN(3) == 0 {
					if random.IntN(2) == 0 {
						r.set(name, "")
					}
					name = fmt.Sprint("stream_", step)
				}
				current = next
				r.set(name, current.String())
				forecast := forecastOf(r.Project)
				t.Log(name, current, forecast)
				asked := r.asked("run", "--once")
				if forecast != nil {
					reused++
					expectAsForecast(t, asked, forecast, int64(len(r.node.Blocks())-1))
				}
				r.expectClean(name)
			}
			if reused < edits/3 {
				t.Errorf("only %d edits reused anything", reused)
			}
		})
	}
}

var stretchPattern = regexp.MustCompile(`^(?:heights|from height) (\d+)(?: to (\d+))?: (copied)?.*?(?:read from the node(?: for (.*))?)?$`)

// expectAsForecast fails if, at a height that was to be copied, the node was asked for addresses that `check` did not name.
func expectAsForecast(t *testing.T, asked map[string][]int64, forecast []string, head int64) {
	t.Helper()
	for _, line := range forecast {
		parts := stretchPattern.FindStringSubmatch(line)
		from, _ := strconv.ParseInt(parts[1], 10, 64)
		to, err := strconv.ParseInt(parts[2], 10, 64)
		if err != nil {
			to = head
		}
		isCopied, named := parts[3] != "", parts[4]
		if !isCopied || named == "any address that is new" {
			continue
		}
		for _, height := range heightsIn(from, min(to, head)) {
			got := slices.DeleteFunc(slices.Sorted(maps.Keys(asked)), func(address string) bool { return !slices.Contains(asked[address], height) })
			agrees := !slices.ContainsFunc(got, func(address string) bool { return !strings.Contains(named, address) })
			count, err := strconv.Atoi(strings.TrimSuffix(named, " addresses"))
			if err == nil {
				agrees = len(got) <= count
			}
			if !agrees {
				t.Errorf("check said %q, and at height %d the node was asked for %v", line, height, got)
			}
		}
	}
}
