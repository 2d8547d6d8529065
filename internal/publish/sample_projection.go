package publish

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/derive/projection"
	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/table"
	"github.com/indexerd/indexerd/internal/value"
)

// maxHistory is how many earlier events a trial replays. All are in one transaction, where a row that each updates costs the square of their number.
const maxHistory = 5000

// A BlockInput is what is known of one of a projection's streams.
type BlockInput struct {
	Plan *table.Plan
	// Sampled says that Rows holds the block's rows as JSON, from the node.
	Sampled bool
	Rows    []string
	// StoredThrough is the height through which the stream's table has the rows that the plan gives, or -1.
	StoredThrough int64
}

// A BlockEffect is what one block's events do to a projection.
type BlockEffect struct {
	// Basis says which tables the events met.
	Basis string
	// LeftOut are the streams whose rows in the block are not known.
	LeftOut    []string
	Changes    []RowChange
	Rejections []projection.Rejection
}

// A RowChange has a row as JSON before and after the block. The JSON is null if there is no such row.
type RowChange struct{ Table, Old, New string }

// Apply tries a projection's rules on the block's events, in temporary tables. Nothing is changed.
func (b Block) Apply(ctx context.Context, db *pg.DB, cfg *config.Config, wanted config.Projection, inputs []BlockInput) (BlockEffect, error) {
	dryRun := db.DryRun
	if b.Stored != nil {
		dryRun = b.Stored.Preview
	}
	t := blockTrial{wanted: wanted, inputs: inputs, height: b.Height, hasStore: b.Stored != nil}
	t.plans = pg.Array(inputs, func(in BlockInput) *table.Plan { return in.Plan })
	err := dryRun(ctx, "trying the rules of "+wanted.Name, func(ctx context.Context, tx *pg.Tx) error {
		t.tx = tx
		if err := t.makeTables(ctx, cfg); err != nil {
			return err
		}
		if err := t.fillTables(ctx); err != nil {
			return err
		}
		return t.applyBlock(ctx)
	})
	return t.BlockEffect, err
}

type blockTrial struct {
	BlockEffect
	tx       *pg.Tx
	wanted   config.Projection
	inputs   []BlockInput
	plans    []*table.Plan
	height   int64
	hasStore bool
}

func (t *blockTrial) makeTables(ctx context.Context, cfg *config.Config) error {
	if err := provideUnits(ctx, t.tx, allSQL(cfg)); err != nil {
		return err
	}
	r := rehearsal{tx: t.tx, cfg: cfg, tables: map[string]string{}, ids: map[string]value.IDSpelling{}}
	for _, plan := range t.plans {
		if err := r.stream(ctx, plan); err != nil {
			return err
		}
	}
	return r.projection(ctx, t.wanted, t.plans)
}

// fillTables comes as near as it cheaply can to the tables as they were before the block.
func (t *blockTrial) fillTables(ctx context.Context) error {
	events, whole, err := t.copyHistory(ctx)
	if err != nil {
		return err
	}
	if whole {
		t.Basis = fmt.Sprintf("after a replay of the %d earlier events", events)
		_, err := projection.Try(ctx, t.tx, t.wanted, t.plans, 0, t.height-1)
		return err
	}
	serving, err := t.servingBuild(ctx)
	if err != nil {
		return err
	}
	if serving == nil {
		t.Basis = "on empty tables, without the earlier events"
		return nil
	}
	t.Basis = fmt.Sprintf("on the tables as they are now, at height %d", serving.Height)
	for _, name := range t.wanted.TableNames() {
		if err := t.tx.Exec(ctx, "INSERT INTO "+pg.Quote(pg.Temporary, name)+" TABLE "+serving.Table(name)); err != nil {
			return fmt.Errorf("copying the table %s: %w", name, err)
		}
	}
	return nil
}

// copyHistory reports whether the streams' temporary tables now have every row below the block.
func (t *blockTrial) copyHistory(ctx context.Context) (events int64, whole bool, err error) {
	for _, in := range t.inputs {
		if in.StoredThrough < 0 && in.Plan.Start >= t.height {
			continue
		}
		if in.StoredThrough < t.height-1 {
			return 0, false, nil
		}
		copied, err := t.copyStored(ctx, in.Plan, fmt.Sprintf("_height < %d LIMIT %d", t.height, maxHistory+1))
		events += copied
		if err != nil || events > maxHistory {
			return 0, false, err
		}
	}
	return events, true, nil
}

func (t *blockTrial) copyStored(ctx context.Context, plan *table.Plan, condition string) (rows int64, err error) {
	rows, err = t.tx.ExecBinary(ctx, fmt.Sprintf("INSERT INTO %s (%s) SELECT %[2]s FROM %s WHERE %s",
		pg.Quote(pg.Temporary, plan.Table), pg.QuoteAll(plan.Names()), t.tx.Public(plan.Table), condition), nil)
	if err != nil {
		return 0, fmt.Errorf("copying rows of %s: %w", plan.Stream.Name, err)
	}
	return rows, nil
}

// servingBuild returns nil unless the projection has tables of the shapes that the config asks for.
func (t *blockTrial) servingBuild(ctx context.Context) (*projection.Build, error) {
	if !t.hasStore {
		return nil, nil
	}
	serving, err := projection.Serving(ctx, t.tx, t.wanted.Name)
	if serving == nil {
		return nil, err
	}
	for _, written := range t.wanted.Tables {
		wanted := table.Digest(projection.DefineTable(written))
		if !slices.ContainsFunc(serving.Tables, func(own projection.Table) bool { return table.Digest(own) == wanted }) {
			return nil, nil
		}
	}
	return serving, nil
}

func (t *blockTrial) applyBlock(ctx context.Context) (err error) {
	for _, in := range t.inputs {
		if err := t.addBlock(ctx, in); err != nil {
			return err
		}
	}
	for i, name := range t.wanted.TableNames() {
		if err := t.tx.Exec(ctx, "CREATE TABLE "+tableBefore(i)+" AS TABLE "+pg.Quote(pg.Temporary, name)); err != nil {
			return fmt.Errorf("copying the table %s: %w", name, err)
		}
	}
	t.Rejections, err = projection.Try(ctx, t.tx, t.wanted, t.plans, t.height, t.height)
	if err != nil {
		return err
	}
	t.tx.AllowScans()
	for i, own := range t.wanted.Tables {
		changes, err := pg.Collect(ctx, t.tx, pgx.RowToStructByPos[RowChange], fmt.Sprintf(
			`SELECT $1::text, coalesce(to_json(_old.*), 'null')::text, coalesce(to_json(_new.*), 'null')::text
			FROM %s AS _old FULL JOIN %s AS _new USING (%s) WHERE ROW(_old.*) IS DISTINCT FROM ROW(_new.*) ORDER BY %s`,
			tableBefore(i), pg.Quote(pg.Temporary, own.Name), pg.QuoteAll(own.Key), pg.QuoteAll(own.Key)), own.Name)
		if err != nil {
			return fmt.Errorf("comparing the table %s: %w", own.Name, err)
		}
		t.Changes = append(t.Changes, changes...)
	}
	return nil
}

func tableBefore(i int) string { return pg.Quote(pg.Temporary, fmt.Sprint("ixd_before_", i)) }

// addBlock gives a stream's temporary table the block's rows. Those of a factory's child can only come from its own table.
func (t *blockTrial) addBlock(ctx context.Context, in BlockInput) (err error) {
	name := pg.Quote(pg.Temporary, in.Plan.Table)
	switch {
	case in.Sampled:
		t.tx.Queue(fmt.Sprintf("INSERT INTO %s SELECT * FROM json_populate_recordset(NULL::%[1]s, $1::text::json)", name), "["+strings.Join(in.Rows, ",")+"]")
	case in.StoredThrough >= t.height:
		_, err = t.copyStored(ctx, in.Plan, fmt.Sprint("_height = ", t.height))
	default:
		t.LeftOut = append(t.LeftOut, in.Plan.Stream.Name)
	}
	return err
}

// StoredThrough returns the height through which a stream's table has the rows that a plan gives, or -1.
func (b Block) StoredThrough(ctx context.Context, plan *table.Plan, fetchKey string) (height int64, err error) {
	if b.Stored == nil {
		return -1, nil
	}
	decision, err := Decide(ctx, b.Stored, plan, fetchKey)
	if err != nil || decision.Action != store.Unchanged && decision.Action != store.Reindexed {
		return -1, err
	}
	height = -1
	err = b.Stored.Preview(ctx, "reading the height of "+plan.Stream.Name, func(ctx context.Context, tx *pg.Tx) error {
		inputs, err := store.LoadInputs(ctx, tx, []config.Stream{plan.Stream})
		if err != nil || inputs[0].Serving.ID != decision.Build.ID {
			return err
		}
		whole, _ := inputs[0].Complete()
		height = whole.Height
		return nil
	})
	return height, err
}
