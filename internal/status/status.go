// Package status is what the daemon says about itself: the status model, health and metrics.
package status

import (
	"cmp"
	"slices"
	"time"
)

// Status is the whole deployment, as any replica sees it.
type Status struct {
	StartedAt time.Time
	// Replica is the name of the replica that answers, as in Stream.Owner.
	Replica string
	// Streams are the jobs that fill tables, and so the rollups too.
	Streams  []Stream
	Webhooks []Stream
	// Sinks has a job for each stream of each sink, named sink.stream.
	Sinks   []Stream
	Sources []Source
	Views   []string
	// RefusedConfig, unless nil, says why this replica has not applied the last edit of its config.
	RefusedConfig *Error
}

// State is where a stream is in its life.
type State string

// The states of a stream.
const (
	Idle     State = "idle" // no replica runs it
	Starting State = "starting"
	Running  State = "running"
	Retrying State = "retrying"
	Paused   State = "paused"
	Done     State = "done"   // it has reached its end
	Failed   State = "failed" // it needs a person, and is retried at the longest backoff
	Stopped  State = "stopped"
)

// States lists every state.
var States = []State{Idle, Starting, Running, Retrying, Paused, Done, Failed, Stopped}

// Kind tells what a Stream describes.
type Kind string

// The kinds of work that the supervisor runs.
const (
	KindEvents     Kind = "events"
	KindState      Kind = "state"
	KindRollup     Kind = "rollup"
	KindProjection Kind = "projection"
	KindWebhook    Kind = "webhook"
	KindSink       Kind = "sink"
)

// HasCheckpoint reports whether a job of the kind reads a node, and so is a stream.
func (k Kind) HasCheckpoint() bool { return k == KindEvents || k == KindState }

// Delivers reports whether a job of the kind sends a table elsewhere, and fills none.
func (k Kind) Delivers() bool { return k == KindWebhook || k == KindSink }

// Stream is the status of a stream, a rollup or a webhook. A height is -1 while there is none.
// Replicas exchange it as JSON.
type Stream struct {
	Name  string `json:"name"`
	Kind  Kind   `json:"kind"`
	State State  `json:"state"`
	Owner string `json:"owner"`
	// Source is the one that a stream reads, and Inputs are the tables that any other job reads.
	Source string   `json:"source"`
	Inputs []string `json:"inputs"`
	// Tables are those that a projection fills.
	Tables []string `json:"tables,omitzero"`
	// Detail says in words what a running stream is doing, such as "waiting for finality".
	Detail string `json:"detail"`

	StartHeight      int64 `json:"start_height"`
	CheckpointHeight int64 `json:"checkpoint_height"`
	// LastProcessedHeight is above the checkpoint while rows are previewed, and below it during a rebuild.
	LastProcessedHeight int64 `json:"last_processed_height"`
	FinalHeight         int64 `json:"final_height"`
	HeadHeight          int64 `json:"head_height"`
	// TargetHeight is how far the stream may go now, given its `end` and `follow`.
	TargetHeight int64 `json:"target_height"`
	// LowestPendingHeight is the first height that lacks a pending record's content.
	LowestPendingHeight int64 `json:"lowest_pending_height"`
	// BehindSince is when the head first showed the oldest height still to index, or zero.
	BehindSince time.Time `json:"behind_since"`
	// CaughtUp says that the stream has reached its target, with its table serving and its indexes built, and is known to be still there.
	CaughtUp bool `json:"caught_up"`
	// Rebuilding says that a new table is being filled beside the serving one.
	Rebuilding bool `json:"rebuilding"`
	// StandingStill says that the serving table takes no blocks until a new one has replaced it.
	StandingStill bool `json:"standing_still"`

	LastRecordAt time.Time `json:"last_record_at"`
	Stale        bool      `json:"stale"`
	RestartCount int64     `json:"restart_count"`
	LastError    *Error    `json:"last_error"`
	Counters     Counters  `json:"counters"`
	Problems     []Problem `json:"problems"`
	Warnings     []string  `json:"warnings"`
}

// Blank returns the status of a job that nobody has run.
func Blank(name string, kind Kind) Stream {
	return Stream{
		Name: name, Kind: kind, State: Idle,
		CheckpointHeight: -1, LastProcessedHeight: -1, FinalHeight: -1, HeadHeight: -1, TargetHeight: -1, LowestPendingHeight: -1,
	}
}

// A Phase is the step in which an error happened.
type Phase string

// The phases.
const (
	PhaseStart      Phase = "start"
	PhaseFetch      Phase = "fetch"
	PhaseDecode     Phase = "decode"
	PhaseDatabase   Phase = "database"
	PhaseDeliver    Phase = "deliver"
	PhaseSupervisor Phase = "supervisor"
)

// Error is a stream's last failure. It holds no secrets.
type Error struct {
	// Summary says in plain words what failed, and Message gives the details.
	Summary   string    `json:"summary"`
	Message   string    `json:"message"`
	Phase     Phase     `json:"phase"`
	Retryable bool      `json:"retryable"`
	Endpoint  string    `json:"endpoint"`
	Time      time.Time `json:"time"`
	// RetryAt is when the next try begins, and RecoveredAt when the job worked again. Either may be zero.
	RetryAt     time.Time `json:"retry_at"`
	RecoveredAt time.Time `json:"recovered_at"`
}

// Counters count since the owner started, except Quarantined, Pending, Untraced and SkippedHeights, which are what is stored now.
type Counters struct {
	Records            int64 `json:"records"`
	Commits            int64 `json:"commits"`
	ParserSkips        int64 `json:"parser_skips"`
	ValidationFailures int64 `json:"validation_failures"`
	HookFailures       int64 `json:"hook_failures"`
	Quarantined        int64 `json:"quarantined"`
	Pending            int64 `json:"pending"`
	// Untraced counts the keys that the chain names only by their hashes. The table lacks their rows, and so is incomplete.
	Untraced int64 `json:"untraced"`
	Rewinds  int64 `json:"rewinds"`
	// SkippedHeights were passed over by `checkpoint set --skip`.
	SkippedHeights int64 `json:"skipped_heights"`
}

// Lag is the number of heights that the stream could index now, and has not.
func (s Stream) Lag() int64 {
	return max(0, s.TargetHeight-max(s.LastProcessedHeight, s.StartHeight-1))
}

// AwaitsStart reports whether the node has yet to reach the block before the stream's first.
func (s Stream) AwaitsStart() bool {
	return s.Kind.HasCheckpoint() && s.HeadHeight >= 0 && s.HeadHeight < s.StartHeight-1
}

// Delay is how long the oldest of those heights has waited.
func (s Stream) Delay() time.Duration {
	if s.Lag() == 0 || s.BehindSince.IsZero() {
		return 0
	}
	return max(0, time.Since(s.BehindSince))
}

// Healthy is false for a job that is stale, retrying or failed, or has a problem.
func (s Stream) Healthy() bool {
	return !s.Stale && s.State != Retrying && s.State != Failed && len(s.Problems) == 0
}

// Has reports whether the job has a problem of some cause.
func (s Stream) Has(cause Cause) bool {
	return slices.ContainsFunc(s.Problems, func(p Problem) bool { return p.Cause == cause })
}

// Trouble says in words why a job is not healthy, and is empty for one that is.
func (s Stream) Trouble() string {
	switch {
	case s.Healthy():
		return ""
	case s.LastError != nil && (s.State == Retrying || s.State == Failed):
		return s.LastError.Message
	case len(s.Problems) > 0:
		return s.Problems[0].Message
	}
	return "it has stopped advancing"
}

// Recover notes that the cause of the last error has gone.
func (s *Stream) Recover() {
	if s.LastError != nil && s.LastError.RecoveredAt.IsZero() {
		recovered := *s.LastError // snapshots share the old one
		recovered.RecoveredAt = time.Now()
		s.LastError = &recovered
	}
}

// Trail keeps the lag of a job that delivers true between its tries, when the job does not look at its inputs.
func (s *Stream) Trail(inputs []Stream) {
	if s.State != Retrying && s.State != Failed {
		return
	}
	for _, in := range inputs {
		s.HeadHeight = max(s.HeadHeight, in.LastProcessedHeight)
		s.TargetHeight = max(s.TargetHeight, in.LastProcessedHeight)
	}
}

// Inherit makes a derived table no more current or whole than the streams that it reads.
func (s *Stream) Inherit(inputs []Stream) {
	if len(inputs) == 0 {
		return
	}
	slowest := slices.MinFunc(inputs, func(a, b Stream) int { return cmp.Compare(a.CheckpointHeight, b.CheckpointHeight) })
	s.HeadHeight = slowest.HeadHeight
	s.FinalHeight = slowest.FinalHeight
	for _, in := range inputs {
		s.CaughtUp = s.CaughtUp && in.CaughtUp
		s.StandingStill = s.StandingStill || in.StandingStill
		s.Counters.Pending += in.Counters.Pending
		s.Counters.SkippedHeights += in.Counters.SkippedHeights
		if in.LowestPendingHeight >= 0 && (s.LowestPendingHeight < 0 || in.LowestPendingHeight < s.LowestPendingHeight) {
			s.LowestPendingHeight = in.LowestPendingHeight
		}
	}
}

// All returns the streams, and then the webhooks and sinks.
func (s Status) All() []Stream { return slices.Concat(s.Streams, s.Webhooks, s.Sinks) }

// Healthy reports whether every job is.
func (s Status) Healthy() bool { return all(s.All(), Stream.Healthy) }

// Synced reports whether every stream is healthy and caught up.
func (s Status) Synced() bool {
	return all(s.Streams, func(s Stream) bool { return s.Healthy() && s.CaughtUp })
}

func all(streams []Stream, holds func(Stream) bool) bool {
	for _, s := range streams {
		if !holds(s) {
			return false
		}
	}
	return true
}
