// Package status is what the daemon says about itself: the status model, health and metrics.
package status

import (
	"slices"
	"time"
)

// Status is the whole deployment, as any replica sees it.
type Status struct {
	StartedAt time.Time
	// Replica is the name of the replica that answers, as in Stream.Owner.
	Replica  string
	Streams  []Stream
	Webhooks []Stream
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
	KindEvents  Kind = "events"
	KindState   Kind = "state"
	KindRollup  Kind = "rollup"
	KindWebhook Kind = "webhook"
)

// Stream is the status of a stream, a rollup or a webhook. A height is -1 while there is none.
// Replicas exchange it as JSON.
type Stream struct {
	Name  string `json:"name"`
	Kind  Kind   `json:"kind"`
	State State  `json:"state"`
	Owner string `json:"owner"`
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
	// BehindSince is when the head first showed the oldest height still to index, or zero.
	BehindSince time.Time `json:"behind_since"`
	// CaughtUp says that the stream has reached its target, with its table serving and its indexes built.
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
	Warnings     []string  `json:"warnings"`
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
	Message   string    `json:"message"`
	Phase     Phase     `json:"phase"`
	Retryable bool      `json:"retryable"`
	Endpoint  string    `json:"endpoint"`
	Time      time.Time `json:"time"`
}

// Counters count since the owner started, except Quarantined, Pending and Untraced, which are what is stored now.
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
}

// Lag is the number of heights that the stream could index now, and has not.
func (s Stream) Lag() int64 { return max(0, s.TargetHeight-s.LastProcessedHeight) }

// Delay is how long the oldest of those heights has waited.
func (s Stream) Delay() time.Duration {
	if s.Lag() == 0 || s.BehindSince.IsZero() {
		return 0
	}
	return max(0, time.Since(s.BehindSince))
}

// Healthy is false for a stream that is stale, retrying or failed.
func (s Stream) Healthy() bool { return !s.Stale && s.State != Retrying && s.State != Failed }

// All returns the streams, and then the webhooks.
func (s Status) All() []Stream { return slices.Concat(s.Streams, s.Webhooks) }

// Healthy reports whether every stream and webhook is.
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
