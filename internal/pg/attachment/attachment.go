// Package attachment moves all that users have set on a table or view to the relation that replaces it.
package attachment

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/pg"
)

// A Relation is a table or a view.
type Relation struct {
	// Name is qualified.
	Name string
	// Prefix begins the names of the indexes and constraints that indexerd made for an heir. A view has none.
	Prefix string
	// Nullable are the columns that indexerd made without NOT NULL.
	Nullable []string
	// OwnsDefaults says that the config gives an heir's columns their defaults, which are then no attachments.
	OwnsDefaults bool
}

// An Attachment is one thing that is set on a relation, such as a grant, an index or a comment.
type Attachment struct {
	Group Group  `json:"group"`
	What  string `json:"what"`
	// On is the SQL that puts the attachment on the heir. Off takes it off the relation that has it, or is empty.
	On  string `json:"on"`
	Off string `json:"off"`
	// Part is the column, or the index or constraint of indexerd's, without which the attachment means nothing.
	Part string `json:"part"`
}

// A Group holds attachments that are also needed apart from the rest.
type Group string

// The groups.
const (
	// Options are a view's or table's WITH (…), which CREATE OR REPLACE VIEW resets.
	Options Group = "options"
	// Storage decides where and how rows are written.
	Storage      Group = "storage"
	Publications Group = "publications"
	Defaults     Group = "defaults"
)

// A List has attachments in the order in which they can be put on.
type List []Attachment

// Of lists what is attached to a relation, for the heir that is to have it. A relation that does not exist has nothing.
func Of(ctx context.Context, tx *pg.Tx, relation, heir Relation) (List, error) {
	tx.AllowScans()
	// The list's query takes long to plan, and in a first run no relation exists yet.
	exists, err := tx.Exists(ctx, relation.Name)
	if err != nil {
		return nil, fmt.Errorf("looking for %s: %w", relation.Name, err)
	}
	if !exists {
		return nil, nil
	}
	list, err := pg.Collect(ctx, tx, pgx.RowToStructByPos[Attachment], listQuery, relation.Name, heir.Prefix, relation.Nullable, heir.Name)
	if err != nil {
		return nil, fmt.Errorf("listing what is set on %s: %w", relation.Name, err)
	}
	return slices.DeleteFunc(list, func(a Attachment) bool { return heir.OwnsDefaults && a.Group == Defaults }), nil
}

// Only returns the attachments of some groups.
func (l List) Only(groups ...Group) List {
	return slices.DeleteFunc(slices.Clone(l), func(a Attachment) bool { return !slices.Contains(groups, a.Group) })
}

func (l List) without(other List) List {
	statements := map[string]bool{}
	for _, a := range other {
		statements[a.On] = true
	}
	return slices.DeleteFunc(slices.Clone(l), func(a Attachment) bool { return statements[a.On] })
}

// TakeOff removes the attachments from the relation that has them.
func (l List) TakeOff(ctx context.Context, tx *pg.Tx) error {
	for _, a := range slices.Backward(l) {
		if a.Off == "" {
			continue
		}
		if err := tx.Exec(ctx, a.Off); err != nil {
			return Obstructed(a.What, err)
		}
	}
	return nil
}

// PutOn adds the attachments to their heir, apart from those for a part that the heir lacks.
func (l List) PutOn(ctx context.Context, tx *pg.Tx, heir Relation) error {
	if len(l) == 0 {
		return nil
	}
	parts, err := pg.Collect(ctx, tx, pgx.RowTo[string], partsQuery, heir.Name)
	if err != nil {
		return fmt.Errorf("listing the parts of %s: %w", heir.Name, err)
	}
	for _, a := range l {
		if a.Part != "" && !slices.Contains(parts, a.Part) {
			continue
		}
		if err := tx.Exec(ctx, a.On); err != nil {
			return Obstructed(a.What, err)
		}
	}
	return nil
}

// Impose leaves the heir with the attachments of the list and no others, such as the grants of default privileges.
func (l List) Impose(ctx context.Context, tx *pg.Tx, heir Relation) error {
	present, err := Of(ctx, tx, heir, heir)
	if err != nil {
		return err
	}
	if err := present.without(l).TakeOff(ctx, tx); err != nil {
		return err
	}
	return l.without(present).PutOn(ctx, tx, heir)
}

// Obstructed explains why something of a user's could not be moved, and what the user can do.
func Obstructed(what string, err error) error {
	switch {
	case pg.HasCode(err, pg.CodeNoPrivilege):
		return pg.Permanent("indexerd's role may not move %s, so the old table goes on serving; make the role a member of the owner's, or drop it: %w", what, err)
	case pg.IsPermanent(err) || pg.HasCode(err, pg.CodeWrongState):
		return pg.Permanent("%s does not fit the new table, so the old one goes on serving; change or drop it: %w", what, err)
	}
	return fmt.Errorf("moving %s to the new table: %w", what, err)
}

// MustBeFree fails if anything is still tied to a table that has been replaced, and so would be dropped with it or read stale rows.
func MustBeFree(ctx context.Context, tx *pg.Tx, table, formerName string) error {
	tied, err := pg.Collect(ctx, tx, pgx.RowTo[string], tiedQuery, table, formerName)
	if err != nil {
		return fmt.Errorf("listing what is tied to %s: %w", formerName, err)
	}
	if len(tied) > 0 {
		return pg.Permanent("the %s is tied to the table %s and cannot move to the new one, so the old one goes on serving; "+
			"drop it or undo the tie, and make it again after the rebuild", tied[0], formerName)
	}
	return nil
}
