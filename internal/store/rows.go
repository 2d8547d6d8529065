package store

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/table"
)

const (
	// MaxIndexedBytes is a little below what a B-tree entry can hold.
	MaxIndexedBytes = 2600
	// GuardSuffix ends the name of a check constraint that keeps out the rows that an index could not hold.
	GuardSuffix = "_fits"
)

// TooLongForIndex is the reason for which a guard quarantines a row.
var TooLongForIndex = fmt.Sprintf("its indexed values are longer than %d bytes", MaxIndexedBytes)

// InsertRows puts rows into a table. It returns how many passed the table's filter, and the rows that PostgreSQL refused.
func InsertRows(ctx context.Context, tx *pg.Tx, name string, def table.Definition, inputs LookupTables, rows []table.Row) (added int64, refused []table.Reject, err error) {
	return insertion{table: name, def: def, inputs: inputs, filter: filterOf(def)}.insert(ctx, tx, rows)
}

// An insertion is the way of rows into one table.
type insertion struct {
	table  string
	def    table.Definition
	inputs LookupTables
	// filter is the condition that a row must meet, or empty.
	filter string
}

func (c change) insertion(b *Build) insertion {
	def := c.shapers[b.ID].Plan.Definition
	in := insertion{table: c.table(b), def: def, filter: c.filter(b, def)}
	if c.lookups != nil {
		in.inputs = c.lookups.tables
	}
	return in
}

func (in insertion) insert(ctx context.Context, tx *pg.Tx, rows []table.Row) (added int64, refused []table.Reject, err error) {
	added, rows, refused, err = in.insertUnlessLacking(ctx, tx, rows)
	if err != nil {
		return 0, nil, fmt.Errorf("inserting rows: %w", err)
	}
	refusals, err := pg.Sift(ctx, tx, rows, func(rows []table.Row) error {
		n, err := in.send(ctx, tx, rows)
		if err == nil {
			added += n
		}
		return err
	})
	if err != nil {
		return 0, nil, fmt.Errorf("inserting rows: %w", err)
	}
	for _, refusal := range refusals {
		refused = append(refused, table.Reject{Origin: refusal.Row.Origin, Reason: in.reasonOf(refusal.Err)})
	}
	slices.SortStableFunc(refused, func(a, b table.Reject) int { return a.Compare(b.Position) })
	return added, refused, nil
}

func (in insertion) send(ctx context.Context, tx *pg.Tx, rows []table.Row) (int64, error) {
	def := in.def
	target := in.table + " (" + pg.QuoteAll(def.Names()) + ")"
	if !def.UsesSQL() {
		return tx.CopyIn(ctx, target, pg.Array(rows, func(r table.Row) []byte { return r.Tuple }))
	}
	defer in.beginComputing(tx)()
	return tx.ExecBinary(ctx, "INSERT INTO "+target+" "+in.query(), arrays(def.Sent(), rows))
}

// query gives the table's rows from an array for each column that is sent.
// COPY cannot compute. Arrays take the place of a staging table, and leave nothing to vacuum.
func (in insertion) query() string {
	var fields []string
	for i, c := range in.def.Sent() {
		fields = append(fields, fmt.Sprintf("unnest($%d::%s[])%s AS %s", i+1, typeOf(c).name, typeOf(c).collate, pg.Quote(c.Name)))
	}
	return shapeRows(in.def, in.inputs, "SELECT "+strings.Join(fields, ", "), in.filter)
}

// beginComputing makes the settings under which query runs, until end is called.
func (in insertion) beginComputing(tx *pg.Tx) (end func()) {
	// Policies may decide what the user's SQL reads. The table's own trigger refuses a policy on the table itself.
	stopObeying := tx.ObeyRowSecurity()
	if !in.def.HasLookups() {
		return stopObeying
	}
	// With stale statistics, PostgreSQL might sort all of a key's rows to find the latest.
	tx.Set("enable_sort", "off")
	return func() {
		tx.Queue("SELECT set_config('enable_sort', NULL, true)")
		stopObeying()
	}
}

func (in insertion) reasonOf(refusal error) string {
	server := pg.ServerError(refusal)
	switch {
	case strings.HasSuffix(server.ConstraintName, GuardSuffix):
		return TooLongForIndex
	case server.Code == pg.CodeNotNull:
		return in.reasonForNull(server.ColumnName)
	}
	return server.Message
}

// addRows inserts an output's rows, and quarantines its rejects and the rows that PostgreSQL refuses, under their keys' texts.
func (c change) addRows(ctx context.Context, b *Build, out table.Output, keyText func(string) string) (Result, error) {
	if len(out.Rows)+len(out.Rejects) == 0 {
		c.noteIntake(b, out, 0)
		return Result{}, nil
	}
	added, refused, err := c.insertion(b).insert(ctx, c.tx, out.Rows)
	if err != nil {
		return Result{}, err
	}
	c.noteIntake(b, out, len(refused))
	rejects := slices.Concat(out.Rejects, refused)
	for i := range rejects {
		rejects[i].Key = keyText(rejects[i].Key)
	}
	return Result{Rows: added, Rejects: int64(len(rejects))}, c.quarantine(b, rejects)
}

// quarantine stores a build's rejects, unless its stream is to stop at the first.
func (c change) quarantine(b *Build, rejects []table.Reject) error {
	if len(rejects) == 0 {
		return nil
	}
	if c.shapers[b.ID].Plan.Stream.OnInvalid == "stop" {
		return pg.Permanent("%w", (*InvalidRecord)(&rejects[0]))
	}
	Quarantine(c.tx, &b.Quarantined, b.ID, rejects)
	return nil
}
