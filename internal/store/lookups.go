package store

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/table"
)

// A table with lookups takes no lock that its inputs' commits wait for. Before each write it notes where their write logs stand.
// Whatever they log later at or below the table's height makes the table stale from there, until Refresh has passed.

// A Derivation says what a table with lookups has seen of its inputs. It is stored as JSON.
type Derivation struct {
	// StaleFrom, unless nil, is the height from which the rows may no longer be those that the inputs and the raw records give.
	StaleFrom *int64 `json:"stale_from,omitzero"`
	// Seen is by the input's name.
	Seen map[string]sighting `json:"seen,omitzero"`
}

// A sighting is an input's serving table at one moment.
type sighting struct {
	Build    int64 `json:"build"`
	Sequence int64 `json:"sequence"`
	Revision int64 `json:"revision"`
	// Height is the one through which the table was whole.
	Height int64 `json:"height"`
}

// IsStale reports whether some rows of a table with lookups are yet to be derived again.
func (b Build) IsStale() bool { return b.Derivation.StaleFrom != nil }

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

// surveyLookups keeps the inputs' tables from being swapped until the transaction ends.
func surveyLookups(ctx context.Context, tx *pg.Tx, plan *table.Plan, b Build) (Lookups, error) {
	streams := pg.Array(plan.Inputs, func(input *table.Plan) config.Stream { return input.Stream })
	for _, stream := range streams {
		tx.Queue(tx.SQL("SELECT FROM book.streams WHERE name = $1 FOR KEY SHARE"), stream.Name)
	}
	inputs, err := LoadInputs(ctx, tx, streams)
	if err != nil {
		return Lookups{}, err
	}
	l := Lookups{Horizon: horizonOf(inputs), tables: LookupTables{}, seen: map[string]sighting{}, changedFrom: math.MaxInt64, keepThrough: math.MaxInt64}
	for _, input := range inputs {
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
	tx.Queue(tx.SQL("SELECT FROM book.streams WHERE name = $1 FOR UPDATE"), stream)
}

// awaitedBy names what a definition's lookups have to wait for before they can read the input's serving table, or returns "".
func (in Input) awaitedBy(ctx context.Context, tx *pg.Tx, def table.Definition) (string, error) {
	name := in.Config.Name
	switch {
	case !in.Started() || in.Serving.ID == 0:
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

// FollowLookups takes the table back as far as any input has been, and marks it stale from where any has changed. The raw records stay.
func (w EventWriter) FollowLookups(ctx context.Context, plan *table.Plan) (Lookups, error) {
	b := w.Build()
	found, err := pg.Read(ctx, w.claim.store.DB, "reading the inputs of "+plan.Stream.Name, func(ctx context.Context, tx *pg.Tx) (Lookups, error) {
		return surveyLookups(ctx, tx, plan, b)
	})
	isEmpty := b.Height < plan.Start
	if err != nil || found.Awaited != "" || isEmpty || found.changedFrom > b.Height && found.keepThrough >= b.Height {
		return found, err
	}
	err = w.write(ctx, "following the inputs", func(ctx context.Context, c *eventChange) (err error) {
		found, err = surveyLookups(ctx, c.tx, plan, *c.build)
		if err != nil || found.Awaited != "" {
			return err
		}
		if err := c.truncate(ctx, max(found.keepThrough, plan.Start-1)); err != nil {
			return err
		}
		c.note(found)
		return nil
	})
	return found, err
}

// truncate removes the table's rows above a height, and leaves the dataset as it is.
func (c *eventChange) truncate(ctx context.Context, height int64) error {
	b := c.build
	if height >= b.Height {
		return nil
	}
	if _, err := c.replaceRows(ctx, b, Heights(height+1, b.Height), table.Output{}); err != nil {
		return err
	}
	c.lower(b, height)
	c.revise(b)
	return nil
}

// revise tells a table's dependants that its past has changed.
func (c change) revise(b *Build) {
	if b.ID == c.stream.Serving.ID {
		c.stream.revision++
	}
}

// lower notes that a table has no rows above a height, and so no stale ones either.
func (c change) lower(b *Build, height int64) {
	b.Height = min(b.Height, height)
	if b.IsStale() {
		c.setStale(b, *b.Derivation.StaleFrom)
	}
}

// note records that the table has seen its inputs as they are now.
func (c change) note(l Lookups) {
	c.markStale(c.build, l.changedFrom)
	if !maps.Equal(c.build.Derivation.Seen, l.seen) {
		c.build.Derivation.Seen = l.seen
		c.saveDerivation(c.build)
	}
}

// markStale has a table's rows derived again from a height, or from a lower one that is marked already.
func (c change) markStale(b *Build, from int64) {
	if !b.IsStale() || from < *b.Derivation.StaleFrom {
		c.setStale(b, from)
	}
}

func (c change) setStale(b *Build, from int64) {
	from = max(from, b.Definition.Start)
	switch {
	case from <= b.Height:
		b.Derivation.StaleFrom = &from
	case b.IsStale():
		b.Derivation.StaleFrom = nil
	default:
		return
	}
	c.saveDerivation(b)
}

func (c change) saveDerivation(b *Build) {
	c.tx.Queue(c.tx.SQL("UPDATE book.builds SET derivation = $2 WHERE id = $1"), b.ID, b.Derivation)
}

// readLookups prepares the change to make the rows of a table with lookups. It comes before the locks on derived tables. Later calls do nothing.
func (c *eventChange) readLookups(ctx context.Context) error {
	if c.lookups != nil || !c.build.Definition.HasLookups() {
		return nil
	}
	found, err := surveyLookups(ctx, c.tx, c.shapers[c.build.ID].Plan, *c.build)
	if err != nil {
		return err
	}
	hasRows := c.build.Height >= c.build.Definition.Start
	if hasRows && found.Awaited == "" && found.keepThrough < c.build.Height {
		found.Awaited = "the table to go back with its inputs"
	}
	if found.Awaited == "" {
		c.note(found)
	}
	c.lookups = &found
	return nil
}

// canDerive reports whether the table can be given the rows of a range now. readLookups has been called.
func (c *eventChange) canDerive(r Range) bool {
	if c.lookups == nil {
		return true
	}
	b := c.build
	extends := r.From.Height <= b.Height+1 && r.To.Height <= c.lookups.Whole
	return c.lookups.Awaited == "" && (r.To.Height <= b.Height || extends)
}

func (l Lookups) mustBeReadable() error {
	if l.Awaited != "" {
		return fmt.Errorf("%w: the lookups wait for %s; let `indexerd run` finish that first", ErrNotNow, l.Awaited)
	}
	return nil
}
