package store

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/source"
)

// ErrUnnamed means that a factory no longer names an address that it did.
var ErrUnnamed = errors.New("the factory has lost an address")

// Named is the addresses that a factory's final rows name, for a child that mirrors state.
// Such a child has no past to rewind, so nothing is stored of them.
type Named struct {
	parents  Parents
	reaches  []Reach
	children source.Children
	highest  int64 // of the children's heights
	// Through is the height through which the addresses are complete, once Ready says that the factory has been read.
	Through int64
	Ready   bool
}

// NewNamed returns the addresses that some parents name, before any has been read.
func NewNamed(parents Parents) *Named {
	return &Named{parents: parents, Through: -1}
}

// Addresses returns those that were named through a height, in the order in which they were read. The slice is shared.
func (n *Named) Addresses(through int64) []string { return n.children.Through(through) }

// Update appends the addresses that the factory has gained. It fails with ErrUnnamed if the factory has lost any.
func (n *Named) Update(ctx context.Context, s *Store) error {
	return s.DB.InTx(ctx, "reading the addresses in "+n.parents.String(), func(ctx context.Context, tx *pg.Tx) error {
		parents, err := n.parents.survey(ctx, tx)
		if err != nil || parents == nil {
			return err
		}
		through, after := min(parents.Whole, parents.Final), n.Through
		reload := !n.Ready || !parents.keepsPast(n.reaches) || through < after
		if reload {
			after = -1
		} else if through == after {
			return nil
		}
		named, err := pg.Collect(ctx, tx, pgx.RowToStructByPos[naming], parents.namedSQL("_height > $1 AND _height <= $2")+" ORDER BY 2", after, through)
		if err != nil {
			return err
		}
		if reload && !n.keepsAll(named) {
			return ErrUnnamed
		}
		for _, name := range named {
			// Heights must not fall, and an address that a repair has added is news only now.
			n.highest = max(n.highest, name.Height)
			n.children.Add(name.Address, n.highest)
		}
		n.Through = through
		n.Ready = true
		n.reaches = parents.Reaches
		return nil
	})
}

// A naming is an address, and the first height that has it.
type naming struct {
	Address string
	Height  int64
}

// keepsAll reports whether a new reading has every address that is known.
func (n *Named) keepsAll(named []naming) bool {
	kept := 0
	for _, name := range named {
		if n.children.Has(name.Address, n.highest) {
			kept++
		}
	}
	return kept == len(n.children.Through(n.highest))
}
