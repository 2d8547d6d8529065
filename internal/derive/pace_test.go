package derive

import (
	"testing"
	"time"
)

func TestAPaceRecoversFromASlowStep(t *testing.T) {
	var p pace
	p.learn(10_000, shortStep)
	p.learn(10_000, 10*shortStep)
	slowed := p.rows(shortStep)
	p.learn(slowed, shortStep/10)
	if got := p.rows(shortStep); slowed != 1000 || got != 10_000 {
		t.Errorf("%d rows after a slow step, and %d after a quick one", slowed, got)
	}
}

func TestAStepWithFewRowsSlowsNoPace(t *testing.T) {
	var p pace
	p.learn(10_000, shortStep)
	p.learn(1, 10*time.Millisecond)
	if got := p.rows(shortStep); got != 10_000 {
		t.Errorf("%d rows", got)
	}
}
