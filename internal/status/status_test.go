package status

import (
	"testing"
	"testing/synctest"
	"time"
)

func stream(change func(*Stream)) Stream {
	s := Blank("transfers", KindEvents)
	s.State = Running
	s.CaughtUp = true
	change(&s)
	return s
}

func TestCaughtUpHoldsOnlyWhileItIsKnown(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*Stream)
		want   bool
	}{
		"the next block is the start": {func(s *Stream) { s.StartHeight, s.HeadHeight = 51, 50 }, true},
		"the start is above the head": {func(s *Stream) { s.StartHeight, s.HeadHeight = 52, 50 }, false},
		"retrying":                    {func(s *Stream) { s.State = Retrying }, false},
		"stale":                       {func(s *Stream) { s.Stale = true }, false},
		"a silent node":               {func(s *Stream) { s.Problems = []Problem{{Cause: CauseSilentNode}} }, false},
		"an empty table":              {func(s *Stream) { s.Problems = []Problem{{Cause: CauseNoRows}} }, true},
	} {
		if got := NewTracker(stream(c.change)).Snapshot().CaughtUp; got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestTheDelayIsThatOfTheOldestHeightStillToIndex(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tracker := NewTracker(stream(func(s *Stream) { s.LastProcessedHeight = 10 }))
		for target := range int64(4) {
			tracker.Update(func(s *Stream) { s.TargetHeight = 11 + target })
			time.Sleep(10 * time.Second)
		}
		if s := tracker.Snapshot(); s.Delay() != 40*time.Second || s.CaughtUp {
			t.Errorf("got %+v", s)
		}
		tracker.Update(func(s *Stream) { s.LastProcessedHeight = 12 })
		if s := tracker.Snapshot(); s.Delay() != 20*time.Second || !s.CaughtUp {
			t.Errorf("got %+v", s)
		}
	})
}

func TestARollupIsNoMoreCurrentOrWholeThanItsStreams(t *testing.T) {
	rollup := stream(func(s *Stream) { s.Kind = KindRollup })
	rollup.Inherit([]Stream{
		stream(func(s *Stream) {
			s.CheckpointHeight, s.HeadHeight, s.LowestPendingHeight, s.Counters.Pending = 90, 90, 7, 2
		}),
		stream(func(s *Stream) {
			s.CheckpointHeight, s.HeadHeight, s.CaughtUp, s.Counters.SkippedHeights = 20, 80, false, 5
		}),
	})
	if rollup.CaughtUp || rollup.HeadHeight != 80 || rollup.LowestPendingHeight != 7 || rollup.Counters != (Counters{Pending: 2, SkippedHeights: 5}) {
		t.Errorf("got %+v", rollup)
	}
}

func TestAFailingWebhookFallsBehindItsStream(t *testing.T) {
	webhook := stream(func(s *Stream) {
		s.Kind, s.State, s.LastProcessedHeight, s.TargetHeight = KindWebhook, Retrying, 10, 11
	})
	webhook.Trail([]Stream{stream(func(s *Stream) { s.LastProcessedHeight = 30 })})
	if webhook.Lag() != 20 {
		t.Errorf("got %+v", webhook)
	}
}
