package cores

import (
	"context"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// onCores runs a test with a queue of its own.
func onCores(t *testing.T, cores int, test func(*testing.T)) {
	t.Helper()
	usual := process
	defer func() { process = usual }()
	process = &queue{cores: func() int { return cores }}
	synctest.Test(t, test)
}

// begins starts bulk work, and reports whether it got its turn before everything stood still. It keeps the turn until end is closed.
func begins(ctx context.Context, end <-chan struct{}) func() bool {
	begun := make(chan struct{})
	go Run(ctx, smallWork+1, func() { close(begun); <-end })
	return func() bool {
		synctest.Wait()
		select {
		case <-begun:
			return true
		default:
			return false
		}
	}
}

func TestTheOldestWorkGoesFirst(t *testing.T) {
	onCores(t, 1, func(t *testing.T) {
		var works []context.Context
		for range 5 {
			works = append(works, Enqueue(t.Context()))
			time.Sleep(time.Millisecond)
		}
		release := Take(works[2], smallWork+1)
		order := make(chan int, len(works))
		for _, i := range []int{4, 0, 3, 1} {
			go Run(works[i], smallWork+1, func() { order <- i })
			synctest.Wait()
		}
		release()
		if got := []int{<-order, <-order, <-order, <-order}; !slices.Equal(got, []int{0, 1, 3, 4}) {
			t.Errorf("the turns went to %v", got)
		}
	})
}

func TestCommitsKeepOneCoreBetweenThem(t *testing.T) {
	onCores(t, 3, func(t *testing.T) {
		end := make(chan struct{})
		defer close(end)
		first, second := Spare(), Spare()
		for range 2 {
			if !begins(Enqueue(t.Context()), end)() {
				t.Fatal("two commits took more than one core")
			}
		}
		third := begins(Enqueue(t.Context()), end)
		if first(); third() {
			t.Error("work took the last core during a commit")
		}
		if second(); !third() {
			t.Error("the core stayed free after the commits")
		}
	})
}

func TestALoneCoreIsNotSpared(t *testing.T) {
	onCores(t, 1, func(t *testing.T) {
		end := make(chan struct{})
		defer close(end)
		defer Spare()()
		if !begins(Enqueue(t.Context()), end)() {
			t.Error("no work can run during a commit")
		}
	})
}

func TestSmallCancelledAndUnqueuedWorkDoesNotWait(t *testing.T) {
	onCores(t, 1, func(t *testing.T) {
		defer Take(Enqueue(t.Context()), smallWork+1)()
		began := time.Now()
		Run(Enqueue(t.Context()), smallWork, func() {})
		Run(t.Context(), smallWork+1, func() {})
		cancelled, cancel := context.WithCancel(Enqueue(t.Context()))
		cancel()
		Run(cancelled, smallWork+1, func() {})
		if waited := time.Since(began); waited > 0 {
			t.Errorf("they waited for %s", waited)
		}
	})
}

// A parser gives up its turn at each read, so a long answer must not wait for others' long turns each time.
func TestAllWaitsOfOneWorkEndWithItsPatience(t *testing.T) {
	onCores(t, 1, func(t *testing.T) {
		release := Take(Enqueue(t.Context()), smallWork+1)
		began := time.Now()
		err := Parse(Enqueue(t.Context()), strings.NewReader(strings.Repeat("x", 100*smallWork)), func(r io.Reader) error {
			_, err := io.Copy(io.Discard, r)
			return err
		})
		if waited := time.Since(began); waited != patience || err != nil {
			t.Errorf("it waited for %s: %v", waited, err)
		}
		end := make(chan struct{})
		defer close(end)
		next := begins(Enqueue(t.Context()), end)
		if next() {
			t.Error("the turns that it took by force left a core too many")
		}
		if release(); !next() {
			t.Error("the turns that it took by force were not given back")
		}
	})
}

func TestAParserHasItsTurnOnlyWhileItHasInput(t *testing.T) {
	onCores(t, 1, func(t *testing.T) {
		stalled, node := io.Pipe()
		parsed, ended := make(chan struct{}), make(chan struct{})
		close(ended)
		go func() {
			input := io.MultiReader(strings.NewReader(strings.Repeat("x", smallWork+1)), stalled)
			_ = Parse(Enqueue(t.Context()), input, func(r io.Reader) error {
				_, _ = io.ReadFull(r, make([]byte, smallWork+1))
				<-parsed
				_, err := io.ReadAll(r)
				return err
			})
		}()
		synctest.Wait()
		other := begins(Enqueue(t.Context()), ended)
		if other() {
			t.Error("two turns ran on one core")
		}
		if close(parsed); !other() {
			t.Error("a slow node kept the core")
		}
		_ = node.Close()
		if synctest.Wait(); !begins(Enqueue(t.Context()), ended)() {
			t.Error("the parser kept the core after its end")
		}
	})
}

func TestAPanicEndsItsTurn(t *testing.T) {
	onCores(t, 1, func(t *testing.T) {
		func() {
			defer func() { _ = recover() }()
			_ = Parse(Enqueue(t.Context()), strings.NewReader(strings.Repeat("x", smallWork+1)), func(r io.Reader) error {
				_, _ = io.ReadAll(r)
				panic("a parser's fault")
			})
		}()
		ended := make(chan struct{})
		close(ended)
		if !begins(Enqueue(t.Context()), ended)() {
			t.Error("the core was not given back")
		}
	})
}
