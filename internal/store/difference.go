package store

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/pg"
)

// A comparison is what is known of how a stream's next table differs from the serving one.
type comparison struct {
	done bool
	// differsFrom is a height below which two event tables have the same rows, in the columns that they share.
	differsFrom int64
	// lostKeys are keys of a state stream that only the serving table had.
	lostKeys []string
}

// Compare finds out how the next table differs from the serving one, so that readers need not be sent the same rows again.
// It holds up no commit, and leaves little to compare in the transaction of TakeOver.
// It fails with ErrBehind as TakeOver does.
func (c *Claim) Compare(ctx context.Context, end int64) error {
	st := c.State()
	if st.isBehind(end) {
		return ErrBehind
	}
	if !st.keepsPrimaryKey() {
		return nil
	}
	// From here on, each write lowers differsFrom to the rows that it changes.
	st = c.setComparison(func(compared *comparison) { *compared = comparison{differsFrom: math.MaxInt64} })
	var (
		found comparison
		err   error
	)
	if st.Next.Definition.IsState() {
		found.lostKeys, err = st.lostKeys(ctx, c.store.DB)
	} else {
		found.differsFrom, err = st.firstDifference(ctx, c.store.DB)
	}
	if pg.HasCode(err, pg.CodeBadSQL) {
		return nil // someone has altered the serving table, which the swap is about to mend
	}
	if err != nil {
		return err
	}
	c.setComparison(func(compared *comparison) {
		*compared = comparison{done: true, differsFrom: min(compared.differsFrom, found.differsFrom), lostKeys: found.lostKeys}
	})
	return nil
}

// setComparison changes the comparison between two writes, and returns the state before the change.
func (c *Claim) setComparison(change func(*comparison)) State {
	c.writing.Lock()
	defer c.writing.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	before := c.state
	change(&c.state.comparison)
	return before
}

// keepsPrimaryKey reports whether the next table identifies its rows as the serving one does.
func (st State) keepsPrimaryKey() bool {
	old, next := st.Serving.Definition, st.Next.Definition
	if st.Serving.ID == 0 || !slices.Equal(old.PrimaryKey(), next.PrimaryKey()) {
		return false
	}
	return !next.IsState() || KeyType(old) == KeyType(next)
}

// sharedColumns returns the names of the columns that both the serving and the next table have.
func (st State) sharedColumns() []string {
	old := st.Serving.Definition.Names()
	return slices.DeleteFunc(st.Next.Definition.Names(), func(name string) bool { return !slices.Contains(old, name) })
}

// firstDifference returns the lowest height at which two event tables differ, or the height after the serving table's.
func (st State) firstDifference(ctx context.Context, db *pg.DB) (height int64, err error) {
	height = st.comparison.resumeAt()
	for ended := false; !ended && err == nil; {
		err = db.InJobTx(ctx, st.Stream, "comparing the tables of "+st.Stream, func(ctx context.Context, tx *pg.Tx) (err error) {
			height, ended, err = st.comparePage(ctx, tx, height)
			return err
		})
	}
	return height, err
}

// resumeAt returns the height below which an earlier comparison still holds.
func (c comparison) resumeAt() int64 {
	if !c.done {
		return 0
	}
	return c.differsFrom
}

// comparePage compares some rows of two event tables from a height up, and returns the first height that is not known to be the same.
// ended says that the tables differ there, or that the serving table goes no further.
func (st State) comparePage(ctx context.Context, tx *pg.Tx, from int64) (height int64, ended bool, err error) {
	const pageRows = 10000
	last := st.Serving.Height
	if from > last {
		return last + 1, true, nil
	}
	var (
		through   int64
		differing *int64
	)
	// A row's binary form names the types of its columns, and costs half as much as its text.
	err = tx.Scan(ctx, fmt.Sprintf(`SELECT _through, (
			SELECT min(_height)
			FROM (SELECT %[4]s, record_send(ROW(%[3]s)) AS _old FROM %[1]s WHERE _height BETWEEN $1 AND _through) AS _serving
			FULL JOIN (SELECT %[4]s, record_send(ROW(%[3]s)) AS _new FROM %[2]s WHERE _height BETWEEN $1 AND _through) AS _next USING (%[4]s)
			WHERE _old IS DISTINCT FROM _new)
		FROM (SELECT least($2::bigint,
			(SELECT _height FROM %[1]s WHERE _height >= $1 ORDER BY _height OFFSET $3 LIMIT 1),
			(SELECT _height FROM %[2]s WHERE _height >= $1 ORDER BY _height OFFSET $3 LIMIT 1)) OFFSET 0) AS _page (_through)`,
		st.Table(tx.DB, st.Serving), st.Table(tx.DB, st.Next), pg.QuoteAll(st.sharedColumns()), pg.QuoteAll(st.Next.Definition.PrimaryKey())),
		[]any{from, last, pageRows}, &through, &differing)
	if err != nil {
		return 0, false, fmt.Errorf("comparing the old and the new rows: %w", err)
	}
	if differing != nil {
		return *differing, true, nil
	}
	return through + 1, through == last, nil
}

// lostKeys returns keys that the serving state table has and the next one lacks, for readers that cannot empty their copy.
// Their number is limited, since the swap's transaction logs them.
func (st State) lostKeys(ctx context.Context, db *pg.DB) ([]string, error) {
	const mostKeys = 100_000
	return pg.Read(ctx, db, "comparing the keys of "+st.Stream, func(ctx context.Context, tx *pg.Tx) ([]string, error) {
		tx.AllowScans()
		return pg.Collect(ctx, tx, pgx.RowTo[string], fmt.Sprintf(
			"SELECT DISTINCT %[1]s::text FROM %[2]s AS _old WHERE NOT EXISTS (SELECT FROM %[3]s WHERE %[1]s = _old.%[1]s) LIMIT $1",
			pg.Quote(st.Next.Definition.Key), st.Table(db, st.Serving), st.Table(db, st.Next)), mostKeys)
	})
}
