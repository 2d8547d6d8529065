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
func InsertRows(ctx context.Context, tx *pg.Tx, name string, def table.Definition, rows []table.Row) (added int64, refused []table.Reject, err error) {
	return insertFiltered(ctx, tx, name, def, filterOf(def), rows)
}

// insertFiltered is InsertRows with a condition in place of the table's filter.
func insertFiltered(ctx context.Context, tx *pg.Tx, name string, def table.Definition, filter string, rows []table.Row) (added int64, refused []table.Reject, err error) {
	refusals, err := pg.Sift(ctx, tx, rows, func(rows []table.Row) error {
		n, err := sendRows(ctx, tx, name, def, filter, rows)
		if err == nil {
			added += n
		}
		return err
	})
	if err != nil {
		return 0, nil, fmt.Errorf("inserting rows: %w", err)
	}
	for _, refusal := range refusals {
		refused = append(refused, table.Reject{Origin: refusal.Row.Origin, Reason: reasonOf(refusal.Err)})
	}
	return added, refused, nil
}

func sendRows(ctx context.Context, tx *pg.Tx, name string, def table.Definition, filter string, rows []table.Row) (int64, error) {
	target := name + " (" + pg.QuoteAll(def.Names()) + ")"
	if !def.UsesSQL() {
		return tx.CopyIn(ctx, target, pg.Array(rows, func(r table.Row) []byte { return r.Tuple }))
	}
	// COPY cannot compute. Arrays take the place of a staging table, and leave nothing to vacuum.
	var fields []string
	for i, c := range def.Sent() {
		fields = append(fields, fmt.Sprintf("unnest($%d::%s[])%s AS %s", i+1, typeOf(c).name, typeOf(c).collate, pg.Quote(c.Name)))
	}
	sql := "INSERT INTO " + target + " " + shapeRows(def, "SELECT "+strings.Join(fields, ", "), filter)
	// Policies may decide what the user's SQL reads. The table's own trigger refuses a policy on the table itself.
	defer tx.ObeyRowSecurity()()
	return tx.ExecBinary(ctx, sql, arrays(def.Sent(), rows))
}

func reasonOf(refusal error) string {
	server := pg.ServerError(refusal)
	switch {
	case strings.HasSuffix(server.ConstraintName, GuardSuffix):
		return TooLongForIndex
	case server.Code == pg.CodeNotNull:
		return "column " + server.ColumnName + ": it is required, and its SQL gave NULL"
	}
	return server.Message
}

// addRows inserts an output's rows, and quarantines its rejects and the rows that PostgreSQL refuses, under their keys' texts.
func (c change) addRows(ctx context.Context, b *Build, out table.Output, keyText func(string) string) (Result, error) {
	if len(out.Rows)+len(out.Rejects) == 0 {
		c.noteIntake(b, out, 0)
		return Result{}, nil
	}
	plan := c.shapers[b.ID].Plan
	added, refused, err := insertFiltered(ctx, c.tx, c.table(b), plan.Definition, c.filter(b, plan.Definition), out.Rows)
	if err != nil {
		return Result{}, err
	}
	c.noteIntake(b, out, len(refused))
	rejects := slices.Concat(out.Rejects, refused)
	if len(rejects) == 0 {
		return Result{Rows: added}, nil
	}
	if plan.Stream.OnInvalid == "stop" {
		return Result{}, pg.Permanent("%w", (*InvalidRecord)(&rejects[0]))
	}
	for i := range rejects {
		rejects[i].Key = keyText(rejects[i].Key)
	}
	Quarantine(c.tx, &b.Quarantined, b.ID, rejects)
	return Result{Rows: added, Rejects: int64(len(rejects))}, nil
}
