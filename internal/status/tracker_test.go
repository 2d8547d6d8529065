package status

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestABusyStepIsNeitherProgressNorSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tracker := NewTracker(Blank("transfers", KindEvents))
		time.Sleep(time.Minute)
		done := tracker.Busy("building indexes")
		time.Sleep(time.Hour)
		done()
		if quiet := tracker.Quiet(); quiet != time.Minute {
			t.Errorf("quiet for %s", quiet)
		}
	})
}
