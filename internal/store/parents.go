package store

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/table"
)

// A Parent is a stream with a column that names a child's addresses.
type Parent struct {
	Stream config.Stream
	Column string
	// Outgoing says that the child's table was made for an earlier config of the parent, and is in use until its successor takes over.
	// It reads whichever table of the parent serves, for as long as that has named the addresses that the child has followed.
	Outgoing bool
}

// Parents are all that name one child's addresses, in the order in which their streams are locked.
type Parents []Parent

func (p Parents) String() string {
	names := slices.Compact(pg.Array(p, func(parent Parent) string { return parent.Stream.Name }))
	if len(names) == 1 {
		return "the stream " + names[0]
	}
	return "the streams " + strings.Join(names, " and ")
}

// A survey is the parents as one transaction sees them.
type survey struct {
	Horizon
	// selects has a query for each parent's addresses and their heights, which ends within its WHERE.
	selects []string
	// sequences has the end of each parent's write log, and highest is the greatest height at which any can have a row.
	sequences []int64
	highest   int64
}

// survey returns nil unless every parent's serving table names the addresses that the config means, as it does during most rebuilds.
func (p Parents) survey(ctx context.Context, tx *pg.Tx) (*survey, error) {
	inputs, err := LoadInputs(ctx, tx, pg.Array(p, func(parent Parent) config.Stream { return parent.Stream }))
	if err != nil {
		return nil, err
	}
	s := &survey{Horizon: horizonOf(inputs)}
	for i, input := range inputs {
		if !p[i].canRead(input) {
			return nil, nil
		}
		if err := p[i].mustFeedOutgoing(ctx, tx); err != nil {
			return nil, err
		}
		s.sequences = append(s.sequences, input.sequence)
		s.highest = max(s.highest, input.Serving.Height)
		s.selects = append(s.selects, fmt.Sprintf(`SELECT %s::text COLLATE "C" AS address, _height FROM %s WHERE %[1]s IS NOT NULL`,
			pg.Quote(p[i].Column), input.Table(tx.DB, input.Serving)))
	}
	return s, nil
}

// surveys are those that one transaction has made. It writes parents before their children, so children of the same parents can share one.
type surveys map[string]*survey

// hold keeps some parents from being written by others until the transaction ends, and returns their survey.
func (made surveys) hold(ctx context.Context, tx *pg.Tx, parents Parents) (_ *survey, err error) {
	key := pg.Join(parents, ",", func(p Parent) string { return fmt.Sprintf("%q %q %t", p.Stream.Name, p.Column, p.Outgoing) })
	if made[key] == nil {
		for _, parent := range parents {
			HoldInput(tx, parent.Stream.Name)
		}
		made[key], err = parents.survey(ctx, tx)
	}
	return made[key], err
}

func (p Parent) canRead(input Input) bool {
	if !input.Started() || input.Serving.ID == 0 {
		return false
	}
	_, hasColumn := input.Serving.Definition.Column(p.Column)
	return p.Outgoing && hasColumn || p.origin(input.Serving) == p.origin(input.Active())
}

// mustFeedOutgoing fails if the parent's table in use stands still, so that an outgoing child says the same of itself.
func (p Parent) mustFeedOutgoing(ctx context.Context, tx *pg.Tx) error {
	if !p.Outgoing {
		return nil
	}
	var standsStill bool
	if err := tx.Scan(ctx, tx.SQL("SELECT standing_still FROM book.reports WHERE job = $1"), []any{p.Stream.Name}, &standsStill); err != nil {
		return fmt.Errorf("reading the state of %s: %w", p.Stream.Name, err)
	}
	if standsStill {
		return fmt.Errorf("%w: its factory %s stands still", ErrNotNow, p.Stream.Name)
	}
	return nil
}

// ForOutgoing returns the parents as an outgoing table of their child reads them.
func (p Parents) ForOutgoing() Parents {
	return pg.Array(p, func(parent Parent) Parent {
		parent.Outgoing = true
		return parent
	})
}

// origin sums up what decides the addresses in a build of the parent.
func (p Parent) origin(b Build) string {
	def := b.Definition
	column, _ := def.Column(p.Column)
	return table.Digest(fmt.Sprint(b.Dataset.ID, def.Start, def.Each, def.Where, column.Path, column.SQL))
}

// keepsPast reports whether the parents have done nothing but grow since an earlier survey.
func (s *survey) keepsPast(earlier []Reach) bool {
	return slices.EqualFunc(s.Reaches, earlier, func(a, b Reach) bool { return a.revision == b.revision })
}

// namedSQL is a query for each address with the first height that names it, among the heights that meet a condition.
func (s *survey) namedSQL(condition string) string {
	rows := pg.Join(s.selects, " UNION ALL ", func(query string) string { return query + " AND " + condition })
	return "SELECT address, min(_height) AS height FROM (" + rows + ") AS _rows GROUP BY 1"
}
