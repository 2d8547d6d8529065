package store

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/table"
)

// Lookups are the inputs of a table's lookups, as one transaction sees them.
type Lookups struct {
	// Awaited names what the table has to wait for before it can read its inputs. Unless it is empty, the rest means nothing.
	Awaited string
	Horizon

	tables LookupTables
	seen   map[string]sighting
	// changedFrom is the lowest height at which an input has changed since the table last saw it.
	changedFrom int64
	// keepThrough is below the table's height if an input has been taken back that far.
	keepThrough int64
}

// holdLookups is surveyLookups for a transaction that goes on to read the inputs' tables. It keeps those from being swapped until it ends.
func holdLookups(ctx context.Context, tx *pg.Tx, plan *table.Plan, st State, b Build) (Lookups, error) {
	for _, input := range plan.Inputs {
		tx.Queue(tx.Routine("SELECT FROM book.streams WHERE name = $1 FOR KEY SHARE"), input.Stream.Name)
	}
	return surveyLookups(ctx, tx, plan, st, b)
}

// surveyLookups reads the inputs of one of a stream's builds.
func surveyLookups(ctx context.Context, tx *pg.Tx, plan *table.Plan, st State, b Build) (Lookups, error) {
	streams := pg.Array(plan.Inputs, func(input *table.Plan) config.Stream { return input.Stream })
	inputs, err := LoadInputs(ctx, tx, streams)
	if err != nil {
		return Lookups{}, err
	}
	l := Lookups{Horizon: horizonOf(inputs), tables: LookupTables{}, seen: map[string]sighting{}, changedFrom: math.MaxInt64, keepThrough: math.MaxInt64}
	for _, input := range inputs {
		// A new table must not take over with values from a table that is about to be replaced.
		if b.ID == st.Next.ID && input.Rebuilding() {
			return Lookups{Awaited: "the new table of " + input.Stream}, nil
		}
		awaited, err := input.awaitedBy(ctx, tx, plan.Definition)
		if err != nil || awaited != "" {
			return Lookups{Awaited: awaited}, err
		}
		if err := l.add(ctx, tx, input, b.Derivation.Seen[input.Stream]); err != nil {
			return Lookups{}, err
		}
	}
	return l, nil
}

// excludeLookups waits for the transactions that are looking up rows in a stream's serving table, and keeps out new ones.
func excludeLookups(tx *pg.Tx, stream string) {
	tx.Queue(tx.Routine("SELECT FROM book.streams WHERE name = $1 FOR UPDATE"), stream)
}

// awaitedBy names what a definition's lookups have to wait for before they can read the input's serving table, or returns "".
func (in Input) awaitedBy(ctx context.Context, tx *pg.Tx, def table.Definition) (string, error) {
	name := in.Config.Name
	switch {
	case !in.Started() || in.Serving.ID == 0 || in.Serving.Dataset.Abandoned:
		return "the stream " + name, nil
	case !in.hasColumnsFor(def):
		return "other columns of " + name, nil
	}
	lacksIndex, err := in.lacksIndexFor(ctx, tx, def)
	if lacksIndex {
		return "an index of " + name, err
	}
	return "", err
}

func (in Input) hasColumnsFor(def table.Definition) bool {
	return !slices.ContainsFunc(def.LookupsOf(in.Stream), func(l *table.Lookup) bool { return !l.CanRead(in.Serving.Definition) })
}

func (in Input) lacksIndexFor(ctx context.Context, tx *pg.Tx, def table.Definition) (lacks bool, err error) {
	err = tx.Scan(ctx, `SELECT EXISTS (SELECT FROM unnest($1::text[]) AS name
		WHERE NOT EXISTS (SELECT FROM pg_index WHERE indexrelid = to_regclass(name) AND indisvalid))`,
		[]any{pg.Array(in.indexesFor(def), tx.Public)}, &lacks)
	if err != nil {
		return false, fmt.Errorf("looking for the indexes of %s: %w", in.Stream, err)
	}
	return lacks, nil
}

// indexesFor names the indexes of the serving table that a definition's lookups need.
func (st State) indexesFor(def table.Definition) (names []string) {
	for _, l := range def.LookupsOf(st.Stream) {
		if len(l.Match) > 0 {
			name, _ := LookupIndex(st.Serving.ID, l.Keys(), nil)
			names = append(names, name)
		}
	}
	return names
}

// IndexesInUse names the indexes of a stream's serving table that the serving tables of some other streams need for their lookups.
func (s *Store) IndexesInUse(ctx context.Context, st State, others []string) (names []string, err error) {
	definitions, err := pg.Read(ctx, s.DB, "looking for the lookups of "+st.Stream, func(ctx context.Context, tx *pg.Tx) ([]table.Definition, error) {
		return pg.Collect(ctx, tx, pgx.RowTo[table.Definition], tx.SQL(`SELECT definition FROM book.streams JOIN book.builds ON id = serving
			WHERE name = ANY ($1) AND jsonb_path_exists(definition, '$.columns[*].lookup')`), others)
	})
	for _, def := range definitions {
		names = append(names, st.indexesFor(def)...)
	}
	return names, err
}

func (l *Lookups) add(ctx context.Context, tx *pg.Tx, input Input, before sighting) (err error) {
	b := input.Serving
	l.tables[input.Stream], err = LookupTableOf(ctx, tx, input.Table(tx.DB, b), b.Definition)
	if err != nil {
		return err
	}
	now := sighting{Build: b.ID, Sequence: input.sequence, Revision: input.revision, Height: min(b.Height, b.Dataset.Checkpoint.Height)}
	l.seen[input.Stream] = now
	changedFrom := int64(math.MaxInt64)
	switch {
	case now.Build != before.Build || now.Revision != before.Revision:
		whole, _ := input.Complete()
		l.keepThrough = min(l.keepThrough, whole.Height)
		changedFrom, err = lowestLogged(ctx, tx, input.Stream, before, now)
	case now.Sequence != before.Sequence:
		changedFrom = before.Height + 1 // the input has only grown
	}
	l.changedFrom = min(l.changedFrom, changedFrom)
	return err
}

// lowestLogged returns the lowest height at which a stream has changed between two sightings. That is 0 if its write log cannot tell.
func lowestLogged(ctx context.Context, tx *pg.Tx, stream string, before, now sighting) (height int64, err error) {
	if before.Build == 0 {
		return 0, nil
	}
	err = tx.Scan(ctx, tx.SQL(`SELECT CASE WHEN count(*) = $3::bigint - $2::bigint AND ($4 OR bool_or(kind = ANY ($5))) THEN coalesce(min(coalesce(from_height, 0)), $6) ELSE 0 END
		FROM book.changes WHERE stream = $1 AND sequence > $2 AND sequence <= $3`),
		[]any{stream, before.Sequence, now.Sequence, before.Build == now.Build, []ChangeKind{ChangeSwap, ChangeReshape}, int64(math.MaxInt64)}, &height)
	if err != nil {
		return 0, fmt.Errorf("reading the write log of %s: %w", stream, err)
	}
	return height, nil
}
