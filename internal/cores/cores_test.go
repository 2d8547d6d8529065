package cores

import (
	"context"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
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

// If either waited, the test would end in a deadlock.
func TestSmallWorkAndWorkWithoutAPlaceDoNotWait(t *testing.T) {
	onCores(t, 1, func(t *testing.T) {
		defer Take(Enqueue(t.Context()), smallWork+1)()
		done := 0
		Run(Enqueue(t.Context()), smallWork, func() { done++ })
		Run(t.Context(), smallWork+1, func() { done++ })
		if done != 2 {
			t.Errorf("%d of 2 were done", done)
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
