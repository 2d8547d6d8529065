package deliver

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"testing"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/testkit"
)

func (m *pageMemory) lentNow() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.lent
}

func TestReadersThatStallOneAfterAnotherStayWithinTheMemory(t *testing.T) {
	const size = 64 << 20
	random := rand.New(rand.NewPCG(1, 2))
	memory := &pageMemory{size: size}
	var stalled []*allowance
	beyondLeast := 0
	for range maxWatchers {
		a := &allowance{memory: memory}
		stalled = append(stalled, a)
		var pages []int
		for range pagesHeld + random.IntN(10) {
			pages = append(pages, a.nextPage())
		}
		for _, bytes := range pages[len(pages)-pagesHeld:] {
			beyondLeast += bytes - maxBytes
		}
	}
	if beyondLeast > size {
		t.Errorf("the readers hold %d bytes beyond their least pages", beyondLeast)
	}
	for _, a := range stalled {
		a.close()
		a.nextPage()
	}
	alone := &allowance{memory: memory}
	if got := alone.nextPage(); got != largestPage || memory.lent != largestPage {
		t.Errorf("a reader that is alone gets %d bytes, and %d are lent", got, memory.lent)
	}
}

func TestOnlyReadersWithRowsHoldMemory(t *testing.T) {
	f := newWideFixture(t).withSmallPages()
	var rows atomic.Int64
	resume := make(chan struct{})
	background(t, func(ctx context.Context) {
		_ = f.hub.Watch(ctx, stream, "", true, func(m *Message) error { // it fails only by ending
			rows.Add(int64(len(m.Rows)))
			select {
			case <-resume:
			case <-ctx.Done():
			}
			return nil
		})
	})
	testkit.Eventually(t, "the stalled watcher to borrow", func() bool { return f.hub.pages.lentNow() > 0 })
	close(resume)
	testkit.Eventually(t, "the idle watcher to give back", func() bool { return rows.Load() == 300 && f.hub.pages.lentNow() == 0 })

	receiver := &forgetfulReceiver{t: t, mirror: mirror{}, refuses: func(string) bool { return true }}
	if f.attempt(f.webhookJob(receiver)) == nil {
		t.Fatal("the webhook did not fail")
	}
	if lent := f.hub.pages.lentNow(); lent != 0 {
		t.Errorf("a failed webhook keeps %d bytes", lent)
	}
}

func TestNoReaderReadsAheadWhileTheMemoryIsOverdrawn(t *testing.T) {
	f := newWideFixture(t)
	f.hub.pages.size = 1
	r := f.reader(true, "")
	if f.next(r) == "" || r.ahead != nil {
		t.Error("the reader gave no message, or reads ahead")
	}
}

func TestABlockAtTheTipTakesNoRoomForAPageOfHistory(t *testing.T) {
	f := newFixture(t, events)
	r := f.reader(false, "")
	r.pageSizer = sizerAfter(50_000, 50_000*rowOverhead)
	const rows = 150
	var block []source.Raw
	for index := range int64(rows) {
		block = append(block, event(0, index, "1"))
	}
	f.Write(store.Heights(0, 0), block...)
	_, _, err := r.step(t.Context())
	must(t, err)
	if got := r.unsent.rows; len(got) != rows || cap(got) > 4*rows {
		t.Errorf("the page has %d rows, and room for %d", len(got), cap(got))
	}
}
