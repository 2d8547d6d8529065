package store

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/table"
)

// A StateWriter writes a table that has a row for each key.
type StateWriter struct{ Writer }

// Keys returns the writer of one of a state stream's builds.
func (c *Claim) Keys(build int64, shaper Shaper) StateWriter {
	return StateWriter{c.newWriter(build, shaper)}
}

// A Put changes keys of a state stream: their raw values, rows and quarantine, in one transaction.
type Put struct {
	// Records have distinct keys. Those older than what is stored are ignored, with their rows.
	Records []source.Raw
	table.Output
	// Pending are keys to read later, and Arrived those that have been read.
	Pending, Arrived []source.Raw
	Trace            Trace
	Progress
}

// Put commits a put.
func (w StateWriter) Put(ctx context.Context, put Put) (result Result, err error) {
	err = w.write(ctx, "writing the state", func(ctx context.Context, c change) (err error) {
		result, err = stateChange{change: c}.put(ctx, put)
		return err
	})
	return result, err
}

// Replay gives a new table the rows of the next stored keys, and returns how many keys there were. With none, the replay has ended.
func (w StateWriter) Replay(ctx context.Context) (result Result, keys int, err error) {
	const pageKeys = 10000
	err = w.write(ctx, "replaying the stored state", func(ctx context.Context, c change) error {
		records, err := entriesAfter(ctx, c.tx, c.dataset().ID, *c.build.ReplayKey, pageKeys, true)
		if err != nil {
			return err
		}
		keys = len(records)
		if keys == 0 {
			c.build.ReplayKey = nil
			c.build.Height = c.dataset().Tip
			return nil
		}
		c.build.ReplayKey = &records[keys-1].Key
		shaper := c.shapers[c.build.ID]
		out, err := shaper.Rows(ctx, records)
		if err != nil {
			return fmt.Errorf("decoding: %w", err)
		}
		result, err = stateChange{change: c}.replaceKeys(ctx, c.build, nil, out)
		return err
	})
	return result, keys, err
}

// A stateChange is a change to a state stream.
type stateChange struct {
	change
	// repairing rewrites even the keys that are stored as the put has them.
	repairing bool
}

func (c stateChange) put(ctx context.Context, put Put) (Result, error) {
	fresh, replaced, ignored, err := c.sortOut(ctx, put.Records)
	if err != nil {
		return Result{}, err
	}
	put.Rows = slices.DeleteFunc(put.Rows, func(r table.Row) bool { return ignored[r.Key] })
	put.Rejects = slices.DeleteFunc(put.Rejects, func(r table.Reject) bool { return ignored[r.Key] })

	if len(replaced) > 0 {
		c.tx.Queue(c.tx.SQL("DELETE FROM book.entries WHERE dataset = $1 AND key = ANY ($2)"), c.dataset().ID, pg.Array(replaced, entryKey))
	}
	if err := insertEntries(ctx, c.tx, c.dataset().ID, fresh); err != nil {
		return Result{}, err
	}
	result, err := c.replaceKeys(ctx, c.build, replaced, put.Output)
	if err != nil {
		return Result{}, err
	}
	if err := c.putInSibling(ctx, fresh); err != nil {
		return Result{}, fmt.Errorf("in the table that is being built: %w", err)
	}
	c.removePending(put.Arrived, rawKey)
	c.addPending(put.Pending, rawKey)
	c.trace(put.Trace)
	c.advance(put.Progress)
	return result, nil
}

// sortOut returns the records that are news, those of them that replace a stored one, and the keys of all others.
func (c stateChange) sortOut(ctx context.Context, records []source.Raw) (fresh, replaced []source.Raw, ignored map[string]bool, err error) {
	entries, err := readEntries(ctx, c.tx, c.dataset().ID, pg.Array(records, entryKey))
	if err != nil {
		return nil, nil, nil, err
	}
	stored := make(map[string]source.Raw, len(entries))
	for _, r := range entries {
		stored[r.Key] = r
	}
	fresh = make([]source.Raw, 0, len(records))
	ignored = map[string]bool{}
	for _, r := range records {
		old, existed := stored[r.Key]
		rewritten := c.repairing && r.Position == old.Position
		if existed && !supersedes(r, old) && !rewritten {
			ignored[r.Key] = true
			continue
		}
		fresh = append(fresh, r)
		if existed || c.repairing {
			replaced = append(replaced, r)
		}
	}
	return fresh, replaced, ignored, nil
}

func supersedes(r, old source.Raw) bool {
	order := r.Compare(old.Position)
	return order > 0 || order == 0 && (r.Deleted != old.Deleted || !bytes.Equal(r.Data, old.Data))
}

// putInSibling gives the dataset's other table those records whose keys its replay has already passed.
func (c stateChange) putInSibling(ctx context.Context, records []source.Raw) error {
	sibling := c.shapedSibling()
	if sibling == nil {
		return nil
	}
	passed := slices.DeleteFunc(records, func(r source.Raw) bool {
		return sibling.ReplayKey != nil && bytes.Compare(entryKey(r), indexedKey(*sibling.ReplayKey)) > 0
	})
	out, err := c.shapers[sibling.ID].Rows(ctx, passed)
	if err != nil {
		return fmt.Errorf("decoding: %w", err)
	}
	_, err = c.replaceKeys(ctx, sibling, passed, out)
	return err
}

// replaceKeys removes the rows of some records' keys from one table, adds new rows, and logs the keys that lost or gained any.
func (c stateChange) replaceKeys(ctx context.Context, b *Build, replaced []source.Raw, out table.Output) (Result, error) {
	plan := c.shapers[b.ID].Plan
	lost, err := c.removeKeys(ctx, b, pg.Array(replaced, func(r source.Raw) string { return plan.KeyText(r.Key) }))
	if err != nil {
		return Result{}, err
	}
	result, err := c.addRows(ctx, b, out, plan.KeyText)
	if err != nil || b.ID != c.stream.Serving.ID {
		return result, err
	}
	gained := slices.Compact(pg.Array(out.Rows, func(r table.Row) string { return plan.KeyText(r.Key) }))
	if result.Rows < int64(len(out.Rows)) {
		gained, err = pg.Collect(ctx, c.tx, pgx.RowTo[string],
			"SELECT "+pg.Quote(plan.Key)+"::text FROM "+c.table(b)+" WHERE "+anyKey(plan.Definition), gained)
		if err != nil {
			return result, fmt.Errorf("finding the keys that have rows: %w", err)
		}
	}
	changed := append(lost, gained...)
	slices.Sort(changed)
	c.logKeys(b, slices.Compact(changed))
	return result, nil
}

// removeKeys removes some keys from a table and its quarantine, and returns those that had rows.
func (c stateChange) removeKeys(ctx context.Context, b *Build, keys []string) ([]string, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	if b.Quarantined > 0 {
		c.tx.Tally(&b.Quarantined, -1, c.tx.SQL(`DELETE FROM book.quarantine
			WHERE build = $1 AND key = ANY (ARRAY(SELECT left(k, 500) FROM unnest($2::text[]) AS k))`), b.ID, keys)
	}
	if b.Definition.Each != "" {
		c.noteRemovals(b, pg.Condition{SQL: anyKey(b.Definition), Args: []any{keys}})
	}
	removed, err := pg.Collect(ctx, c.tx, pgx.RowTo[string],
		"DELETE FROM "+c.table(b)+" WHERE "+anyKey(b.Definition)+" RETURNING "+pg.Quote(b.Definition.Key)+"::text", keys)
	if err != nil {
		return nil, fmt.Errorf("removing rows: %w", err)
	}
	return removed, nil
}

// anyKey matches the key column against keys given as text.
func anyKey(def table.Definition) string {
	return pg.Quote(def.Key) + " = ANY ($1::text[]::" + KeyType(def) + "[])"
}
