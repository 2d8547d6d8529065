package store

import (
	"math"
	"slices"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/source"
)

// A Range is an inclusive range of positions.
type Range struct{ From, To source.Position }

// Heights returns the range of all positions in some heights.
func Heights(from, to int64) Range {
	return Range{source.Position{Height: from}, source.Position{Height: to, Index: math.MaxInt64}}
}

// Has reports whether a position is in the range.
func (r Range) Has(p source.Position) bool { return r.From.Compare(p) <= 0 && p.Compare(r.To) <= 0 }

// Through returns the part of the range that is at or below a height, and whether there is any.
func (r Range) Through(height int64) (Range, bool) {
	if r.To.Height > height {
		r.To = source.Position{Height: height, Index: math.MaxInt64}
	}
	return r, r.From.Height <= height
}

// Within returns the bounds of the part of sorted events that lies in the range.
func (r Range) Within(records []source.Raw) (from, to int) {
	compare := func(record source.Raw, p source.Position) int { return record.Compare(p) }
	from, _ = slices.BinarySearchFunc(records, r.From, compare)
	to, found := slices.BinarySearchFunc(records, r.To, compare)
	if found {
		to++
	}
	return from, to
}

// Rows selects the range's rows of an event table. The heights stand apart so that the planner sees how few rows that is.
func (r Range) Rows() pg.Condition {
	return pg.Condition{
		SQL:  "(_height BETWEEN $1 AND $3 AND (_height, _index) >= ($1, $2) AND (_height, _index) <= ($3, $4))",
		Args: r.args(),
	}
}

func (r Range) args() []any { return []any{r.From.Height, r.From.Index, r.To.Height, r.To.Index} }
