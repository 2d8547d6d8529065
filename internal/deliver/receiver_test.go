package deliver

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/supervisor"
	"github.com/indexerd/indexerd/internal/testkit"
)

// A forgetfulReceiver remembers only the last message, which is all that a receiver needs to tell a retry.
// It takes each message, and may then answer with an error.
type forgetfulReceiver struct {
	t                *testing.T
	mirror           mirror
	lastID, lastBody string
	refuses          func(id string) bool
}

func (r *forgetfulReceiver) Post(_ context.Context, id string, body []byte) error {
	if id != r.lastID {
		must(r.t, r.mirror.apply(string(body)))
		r.lastID, r.lastBody = id, string(body)
	}
	if string(body) != r.lastBody {
		r.t.Fatalf("the retry of %s has another body", id)
	}
	if r.refuses(id) {
		return errDown
	}
	return nil
}

func (f *fixture) webhookJob(r Receiver) supervisor.Job {
	return f.hub.WebhookJob(singleRun, Webhook{Config: config.Webhook{History: true}, Open: func() (Receiver, error) { return r, nil }})
}

// newWideFixture has a row at each of 300 heights, and about ten of them fill a message.
func newWideFixture(t *testing.T) *fixture {
	f := newFixture(t, "events: {name: x}, columns: {n: {path: data, type: text}}")
	var records []source.Raw
	for height := range int64(300) {
		records = append(records, event(height, 0, strconv.Quote(strings.Repeat("x", maxBytes/10))))
	}
	f.Write(store.Heights(0, 299), records...)
	return f
}

func (f *fixture) expectMirror(m mirror) {
	f.t.Helper()
	want := testkit.Rows(f.t, f.database, "SELECT _height, _index, 0, n FROM things ORDER BY 1, 2")
	if got := m.rows(); !slices.Equal(got, want) {
		f.t.Errorf("the receiver has %d rows, and the table %d others", len(got), len(want))
	}
}

func TestAnyReplicaRetriesOnlyTheLastMessageWhileItsRowsChange(t *testing.T) {
	t.Run("in large pages", func(t *testing.T) { retryWhileRowsChange(newWideFixture(t)) })
	t.Run("in small pages, which are read ahead", func(t *testing.T) { retryWhileRowsChange(newWideFixture(t).withSmallPages()) })
}

// withSmallPages makes a page hold about two messages.
func (f *fixture) withSmallPages() *fixture {
	f.hub.pages.size = pagesHeld * 2 * maxBytes
	return f
}

func retryWhileRowsChange(f *fixture) {
	t := f.t
	random := rand.New(rand.NewPCG(1, 2))
	receiver := &forgetfulReceiver{t: t, mirror: mirror{}, refuses: func(string) bool { return random.IntN(3) == 0 }}
	failures := 0
	for {
		err := f.attempt(f.webhookJob(receiver))
		if !errors.Is(err, errDown) {
			must(t, err)
			break
		}
		failures++
		if failures <= 10 {
			height := min(299, int64(len(receiver.mirror)))
			f.Write(store.Heights(height-1, height), event(height, 0, `"repaired"`))
		}
	}
	f.expectMirror(receiver.mirror)
	if failures < 5 {
		t.Errorf("only %d attempts failed", failures)
	}
}

func TestAcknowledgementsThatPostgreSQLLosesAreRemembered(t *testing.T) {
	f := newWideFixture(t)
	receiver := &forgetfulReceiver{t: t, mirror: mirror{}, refuses: func(id string) bool { return strings.HasSuffix(id, "-4") }}
	job := f.webhookJob(receiver)
	if err := f.attempt(job); !errors.Is(err, errDown) {
		t.Fatalf("the attempt ended with %v", err)
	}
	testkit.Rows(t, f.database, "UPDATE public_indexerd.cursors SET message_id = replace(message_id, '-4', '-1'); DELETE FROM public_indexerd.witnesses")
	receiver.refuses = func(string) bool { return false }
	must(t, f.attempt(job))
	f.expectMirror(receiver.mirror)
}

func TestAPageThatCannotBeReadAheadIsNotPassedOver(t *testing.T) {
	f := newWideFixture(t).withSmallPages()
	receiver := &forgetfulReceiver{t: t, mirror: mirror{}, refuses: func(string) bool { return false }}
	open := func() (Receiver, error) { return receiver, nil }
	failing := Webhook{Config: config.Webhook{History: true, Where: "1 / (_height - 250) < 2"}, Open: open}
	if err := f.attempt(f.hub.WebhookJob(singleRun, failing)); !pg.HasCode(err, pg.CodeBadData) {
		t.Fatalf("the attempt ended with %v", err)
	}
	if got := len(receiver.mirror); got < 200 || got > 250 {
		t.Errorf("%d rows came before the page that fails", got)
	}
	must(t, f.attempt(f.webhookJob(receiver)))
	f.expectMirror(receiver.mirror)
}
