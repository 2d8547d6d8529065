package main

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

var (
	soakLength = flag.Duration("length", 15*time.Minute, "how long the soak disturbs its replicas")
	soakSeed   = flag.Uint64("seed", 1, "seed of the soak's chains, faults and disturbances")
)

// A soak is three replicas on four live chains, and all that disturbs and watches them.
type soak struct {
	*bench
	db       *database
	chains   *chains
	receiver *receiver
	sinks    *sinks
	// replicas are nil while they are down. The first is never killed, so that it has time to show a leak.
	replicas [3]atomic.Pointer[daemon]
	edits    edits
	// databaseBack is when queries must succeed again, in Unix nanoseconds.
	databaseBack atomic.Int64

	mu     sync.Mutex // guards counts
	counts map[string]int
	missed []string
}

func runSoak(b *bench) {
	s := &soak{bench: b, db: b.newDatabase(), counts: map[string]int{}}
	s.chains, s.receiver = s.startChains(), s.startReceiver()
	s.sinks = s.startSinks()
	for i := range s.replicas {
		s.startReplica(i)
	}
	s.awaitSynced()
	stopQueries := b.every(100*time.Millisecond, s.queryGraphQL())

	const parts = 3
	checkups, disturb, began := []checkup{s.measureTables()}, s.disturbances(), time.Now()
	for part := range time.Duration(parts) {
		for time.Since(began) < *soakLength*(part+1)/parts {
			disturb()
			s.pause(4 * time.Second)
		}
		checkups = append(checkups, s.checkup())
	}
	stopQueries()
	s.chains.settle()
	s.judgeTables()
	s.judgeQueries()
	s.judgeGrowth(checkups)

	fmt.Printf("\nSeed %d, %s. %s.\n", *soakSeed, time.Since(began).Round(time.Second), s.summary())
	if len(s.missed) > 0 {
		check(fmt.Errorf("not met: %s", strings.Join(s.missed, "; ")))
	}
}

// judge reports a check. The soak fails at its end if any was not met.
func (s *soak) judge(name, ours, baseline, result, target string, met bool) {
	report("Soak: "+name, ours, baseline, result, target, met)
	if !met {
		s.missed = append(s.missed, name)
	}
}

func (s *soak) count(what string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.counts[what]++
}

func (s *soak) counted(what string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.counts[what]
}

func (s *soak) summary() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	var parts []string
	for _, what := range slices.Sorted(maps.Keys(s.counts)) {
		parts = append(parts, fmt.Sprint(what, ": ", s.counts[what]))
	}
	return strings.Join(parts, ", ")
}

// seeded gives each goroutine numbers of its own, so that timing does not change what it draws.
func seeded(purpose string) *rand.Rand {
	var seed [32]byte
	copy(seed[:], fmt.Sprint(*soakSeed, " ", purpose))
	return rand.New(rand.NewChaCha8(seed))
}

func (b *bench) pause(length time.Duration) {
	select {
	case <-time.After(length):
	case <-b.ctx.Done():
		check(b.ctx.Err())
	}
}

// every repeats a step in the background until the case ends, or until stop, which passes on the step's failure.
func (b *bench) every(interval time.Duration, step func()) (stop func()) {
	ctx, cancel := context.WithCancel(b.ctx)
	var (
		wg    sync.WaitGroup
		cause any
	)
	wg.Go(func() {
		defer func() { cause = recover() }()
		for ticks := time.Tick(interval); ctx.Err() == nil; <-ticks {
			step()
		}
	})
	b.cleanup(func() { cancel(); wg.Wait() })
	return func() {
		cancel()
		if wg.Wait(); cause != nil {
			panic(cause)
		}
	}
}
