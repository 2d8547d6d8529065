package streams

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/store"
)

// An answerer adds the answers to distinct questions to a map.
type answerer func(ctx context.Context, questions []source.Question, into map[source.Question][]byte) error

// extend gives decoded records what the feed's inquiry adds. An answer may raise further questions, so it goes in rounds.
func (f *Feed) extend(ctx context.Context, raws []source.Raw, decoded []source.Decoded) error {
	answer := f.answer
	if answer == nil {
		answer = f.askNode
	}
	answers := &source.Answers{Known: map[source.Question][]byte{}}
	var waiting []int
	for i, d := range decoded {
		if d.Err == nil {
			waiting = append(waiting, i)
		}
	}
	for {
		waiting = slices.DeleteFunc(waiting, func(i int) bool {
			lacked := len(answers.Lacking)
			record, err := f.Info.Inquiry.Extend(raws[i].Height, decoded[i].Record, answers)
			if len(answers.Lacking) > lacked {
				return false
			}
			decoded[i] = source.Decoded{Record: record, Err: err}
			return true
		})
		if len(waiting) == 0 {
			return nil
		}
		if err := answer(ctx, distinct(answers.Lacking), answers.Known); err != nil {
			return err
		}
		answers.Lacking = nil
	}
}

func distinct(questions []source.Question) []source.Question {
	seen := map[source.Question]bool{}
	return slices.DeleteFunc(questions, func(q source.Question) bool {
		repeated := seen[q]
		seen[q] = true
		return repeated
	})
}

// without returns the questions that have no answer yet.
func without(questions []source.Question, answers map[source.Question][]byte) []source.Question {
	return slices.DeleteFunc(slices.Clone(questions), func(q source.Question) bool {
		_, known := answers[q]
		return known
	})
}

// askNode is the answerer that neither reads nor writes the database.
func (f *Feed) askNode(ctx context.Context, questions []source.Question, into map[source.Question][]byte) error {
	return f.ask(ctx, questions, func(q source.Question, answer []byte) { into[q] = answer })
}

func (f *Feed) ask(ctx context.Context, questions []source.Question, found func(source.Question, []byte)) error {
	if len(questions) == 0 {
		return nil
	}
	if err := f.Info.Inquiry.Ask(ctx, questions, found); err != nil {
		return fmt.Errorf("asking about the records at heights %d to %d: %w", questions[0].Height, questions[len(questions)-1].Height, err)
	}
	return nil
}

// An answerKeeper stores what the node answers for one feed.
type answerKeeper struct {
	feed *Feed
	book store.AnswerBook
	// underWay is shared by the streams of a source.
	underWay *questionsUnderWay
	// advanced is told of new answers, since under a rate limit those of one range can take longer than `stale_after`.
	advanced func()
}

func (s *Stream) answerKeeper(db *store.Store, feed *Feed) answerKeeper {
	return answerKeeper{feed: feed, book: db.Answers(s.Config.Name, s.Config.Source), underWay: &s.node.questions, advanced: func() {}}
}

// answerOnce asks the node only for what no stream of the source has stored, or is asking for.
func (k answerKeeper) answerOnce(ctx context.Context, questions []source.Question, into map[source.Question][]byte) error {
	for len(questions) > 0 {
		turn := k.underWay.begin(questions)
		err := source.Guard(func() error { return k.findOrAsk(ctx, turn.own, into) })
		turn.end()
		if err != nil {
			return err
		}
		if err := turn.awaitOthers(ctx); err != nil {
			return err
		}
		questions = turn.others
	}
	return nil
}

func (k answerKeeper) findOrAsk(ctx context.Context, questions []source.Question, into map[source.Question][]byte) error {
	if len(questions) == 0 {
		return nil
	}
	stored, err := k.book.Find(ctx, questions)
	if err != nil {
		return err
	}
	var unstored []source.Question
	for _, found := range stored {
		into[questions[found.Place]] = found.Answer
		if found.Borrowed {
			unstored = append(unstored, questions[found.Place])
		}
	}
	failure := k.feed.ask(ctx, without(questions, into), func(q source.Question, answer []byte) {
		into[q] = answer
		unstored = append(unstored, q)
		k.advanced()
	})
	// The answers that came before a failure have been paid for.
	err = k.book.Put(ctx, unstored, into)
	return cmp.Or(failure, err)
}

// answerAnew replaces the stored answers with the node's.
func (k answerKeeper) answerAnew(ctx context.Context, questions []source.Question, into map[source.Question][]byte) error {
	if err := k.feed.askNode(ctx, questions, into); err != nil {
		return err
	}
	return k.book.Put(ctx, questions, into)
}

// questionsUnderWay lets one stream at a time look for an answer, so that the others find it stored.
// It is source.Flights for many keys at once. The zero value is ready for use.
type questionsUnderWay struct {
	mu    sync.Mutex // guards turns
	turns map[source.Question]*questionTurn
}

// A questionTurn divides some questions into those that its holder is to answer, and those that others are answering.
type questionTurn struct {
	of          *questionsUnderWay
	own, others []source.Question
	awaited     []chan struct{}
	ended       chan struct{}
}

func (u *questionsUnderWay) begin(questions []source.Question) *questionTurn {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.turns == nil {
		u.turns = map[source.Question]*questionTurn{}
	}
	turn := &questionTurn{of: u, ended: make(chan struct{})}
	for _, q := range questions {
		earlier, taken := u.turns[q]
		if taken {
			turn.others = append(turn.others, q)
			turn.awaited = append(turn.awaited, earlier.ended)
		} else {
			turn.own = append(turn.own, q)
			u.turns[q] = turn
		}
	}
	return turn
}

func (t *questionTurn) end() {
	t.of.mu.Lock()
	defer t.of.mu.Unlock()
	for _, q := range t.own {
		delete(t.of.turns, q)
	}
	close(t.ended)
}

func (t *questionTurn) awaitOthers(ctx context.Context) error {
	for _, ended := range t.awaited {
		select {
		case <-ended:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// keepUpWithServingTable replays what the table in use has added to the raw records. A write of that table does not carry
// along a table with an inquiry, since it would have to wait for questions that are not its own. Nor does it
// carry along a table with lookups, whose inputs may be behind.
func (l *life) keepUpWithServingTable(ctx context.Context) error {
	st := l.claim.State()
	isCarried := l.table.feed.Info.Inquiry == nil && !l.table.feed.Plan.HasLookups()
	if isCarried || st.Serving.Dataset.ID != st.Next.Dataset.ID {
		return nil
	}
	return l.replayRecords(ctx)
}

// replayRecords replays the raw records, and looks for a fork if the node cannot answer their questions.
func (l *life) replayRecords(ctx context.Context) error {
	p := l.table
	if p.feed.Info.Inquiry != nil && p.writer.Build().Height < p.dataset().Tip {
		l.opened()
	}
	err := l.replayTable(ctx)
	// A node may have forgotten blocks that were replaced while the stream was stopped. A table that takes blocks sees to that itself.
	if source.Classify(err).Endpoint == "" || l.keeping != nil || len(p.dataset().Seals) == 0 {
		return err
	}
	before := p.checkpoint()
	if err := p.identify(ctx); err != nil {
		return err
	}
	head, failure := p.node.head(ctx)
	if failure != nil {
		return failure
	}
	if _, err := p.kind.audit(ctx, head.Head); err != nil {
		return err
	}
	if p.checkpoint() == before {
		return err
	}
	return l.replayTable(ctx)
}

func (l *life) replayTable(ctx context.Context) error {
	events, isEvents := l.table.kind.(*eventTable)
	if isEvents && events.feed.Plan.HasLookups() {
		return l.replayLookups(ctx, events)
	}
	return l.table.kind.replay(ctx)
}
