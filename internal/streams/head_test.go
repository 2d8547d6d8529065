package streams

import (
	"testing"
	"time"

	"github.com/indexerd/indexerd/internal/source"
)

func TestFinalityStandsStillOnlyWhileTheHeadMoves(t *testing.T) {
	var still standstill
	for minute, c := range []struct{ latest, final, minutes int64 }{
		{10, 5, 0}, {10, 5, 0}, {11, 5, 0}, {12, 5, 1}, {12, 5, 1}, {11, 4, 1}, {13, 5, 4}, {14, 6, 0}, {14, 6, 0},
	} {
		got := still.observe(source.Head{Latest: c.latest, Final: c.final}, time.Unix(60*int64(minute), 0))
		if want := time.Duration(c.minutes) * time.Minute; got != want {
			t.Errorf("in minute %d, finality has stood still for %s, want %s", minute, got, want)
		}
	}
}
