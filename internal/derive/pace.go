package derive

import "time"

const (
	// A short step may hold up a stream's commit.
	shortStep = 200 * time.Millisecond

	leastRows  = 64
	stepGrowth = 8
)

// A pace learns how many rows a derived table takes in a given time.
type pace struct {
	perSecond float64
	// proven is the most rows that a step has taken lately.
	proven int
}

// rows returns how many rows a step should take if it is to last about d.
func (p pace) rows(d time.Duration) int {
	return max(leastRows, min(int(p.perSecond*d.Seconds()), p.proven*stepGrowth))
}

func (p *pace) learn(rows int, took time.Duration) {
	rate := float64(rows) / took.Seconds()
	// A step that found few rows is mostly overhead, so its low rate says little unless it took long.
	if rate > p.perSecond || rows >= p.proven || took > shortStep {
		p.perSecond = rate
	}
	p.proven = max(p.proven, rows)
}

// backOff follows a step that was too large to search for the rows that the rollup refuses.
func (p *pace) backOff(rows int) { p.proven = rows / stepGrowth / stepGrowth }
