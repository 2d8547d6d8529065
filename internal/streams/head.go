package streams

import (
	"fmt"
	"time"

	"github.com/indexerd/indexerd/internal/source"
)

const (
	// behindGrace is how long a node may be behind a running stream's checkpoint, as a backend of a balancer often is for a moment.
	behindGrace = 5 * time.Second

	// No chain is expected to need longer than longestFinality to make a block final, or to have no final block but its first after so many.
	longestFinality = time.Hour
	longestInfancy  = 1000
)

func syncingText(head source.Head) string {
	return fmt.Sprintf("the node is syncing, at height %d of %d", head.Latest, head.SyncingTo)
}

// headWarning says what is wrong with a head that a table's target goes by, or nothing. Its words stay the same while the cause lasts.
func (p *pipeline) headWarning(head poll) string {
	if p.target(head.Head) >= p.stream.end() {
		return ""
	}
	if head.SyncingTo > 0 {
		return "the node is syncing, so its head is not the chain's"
	}
	followsFinality := p.node.target(head.Head, p.feed.Info) == head.Final
	staleAfter := p.stream.deployment.Config.Supervisor.StaleAfter
	isOld := head.FinalLag > longestFinality || head.Final <= 0 && head.Latest > longestInfancy
	var warning string
	switch {
	case !followsFinality:
		return ""
	case head.finalStill >= staleAfter:
		warning = "the node's final height stands still while its head moves, and the table with it"
	case isOld:
		warning = "the node's final block is far behind its head, and the table with it"
	default:
		return ""
	}
	advice := p.node.finalityAdvice
	if advice != "" {
		warning += "; unless that is usual for the chain, " + advice
	}
	return warning
}

// A standstill measures how long the head has been moving on without the final height.
type standstill struct {
	last source.Head
	// since is when the head first rose above a final height that has not moved, or zero.
	since  time.Time
	length time.Duration
}

func (s *standstill) observe(head source.Head, at time.Time) time.Duration {
	switch {
	case head.Final > s.last.Final, s.last == source.Head{}:
		s.since = time.Time{}
		s.length = 0
	case head.Latest <= s.last.Latest:
		return s.length
	case s.since.IsZero():
		s.since = at
	default:
		s.length = at.Sub(s.since)
	}
	s.last = head
	return s.length
}

// isNodeBehind reports whether the table holds heights that the node says it has not reached.
func (f *follower) isNodeBehind(head source.Head) bool {
	d := f.dataset()
	return head.Latest < d.Checkpoint.Height && d.Checkpoint.Height >= d.Start
}

// checkNodeIsNotBehind fails once a node has been behind the checkpoint for more than a moment.
// No hash can show that such a node was reset, so nothing is deleted, but the table must not pass for current.
func (f *follower) checkNodeIsNotBehind(head source.Head) error {
	if !f.isNodeBehind(head) {
		f.nodeWasAhead = time.Now()
		return nil
	}
	if time.Since(f.nodeWasAhead) < behindGrace {
		return nil
	}
	checkpoint := f.checkpoint().Height
	if head.SyncingTo > 0 {
		return fmt.Errorf("%s, and so is behind the checkpoint at %d", syncingText(head), checkpoint)
	}
	err := fmt.Errorf("the node is behind the checkpoint: its head is at height %d, and the stream at %d. It lags, or its chain was reset. "+
		"Nothing was deleted. After a reset, start all streams afresh with `indexerd reset`", head.Latest, checkpoint)
	// A single run cannot wait for a node that has lost most of its chain.
	if f.isSingleRun() && head.Latest < checkpoint/2 {
		return source.Permanent(err)
	}
	return err
}
