package projection

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/table"
)

// A Stride says about how many events a step applies, and how many make one of its commits. Both are reached with whole blocks.
type Stride struct{ Events, PerCommit int }

// A Runner takes one build towards its goals. It remembers what it has installed, and what it has learned from errors.
type Runner struct {
	// Leased says that each commit needs the projection's lease, and stops at a pause.
	Leased bool

	// installed is a digest of the functions, and of the row types that those were compiled for.
	installed string
	// overtime is how much longer than the timeout the blocks of one commit may take, as long as no single event does.
	overtime time.Duration
	// stopBelow is the height of the last failure. The blocks below it get a commit of their own, so that the failure takes none back.
	stopBelow int64
}

// Progress is what a step has done.
type Progress struct {
	Events, Commits int
	Undid           bool
	// Arrived says that the build is at its goal.
	Arrived bool
}

// Lacks reports whether a build needs a step.
func (b *Build) Lacks(g Goal) bool {
	return !b.IsAt(g) || slices.ContainsFunc(b.unread, func(u unread) bool { return u.Any })
}

// Step undoes what its streams have changed under a build, and applies more events. The build must be able to reach the goal.
// Step fails with store.ErrConflict if the build or its rows change meanwhile, and with a *Failure once it has come to the block that fails.
func (r *Runner) Step(ctx context.Context, b *Build, g Goal, stride Stride) (Progress, error) {
	if err := r.install(ctx, b, g); err != nil {
		return Progress{}, err
	}
	var progress Progress
	err := b.db.InJobTx(ctx, b.Name, "applying the rules of "+b.Name, func(ctx context.Context, tx *pg.Tx) (err error) {
		progress, err = r.queueStep(ctx, tx, b, g, stride, tx.Chain)
		return err
	})
	failure := failureOf(err)
	switch {
	case pg.HasCode(err, pg.CodeCancelled) && (failure == nil || failure.lasted() < b.db.Timeout):
		r.overtime = 2*r.overtime + b.db.Timeout
		return Progress{}, nil
	case failure != nil && r.stopBelow == failure.Height:
		return Progress{}, failure
	case failure != nil:
		r.stopBelow = failure.Height
		return Progress{}, nil //nolint:nilerr // the failure comes again once the blocks below it are committed
	case pg.HasCode(err, pg.CodeSerialization):
		return Progress{}, store.ErrConflict
	}
	return progress, err
}

// install makes the build's functions. They are made again for a stream's new table, since sessions keep the old one's row type.
func (r *Runner) install(ctx context.Context, b *Build, g Goal) error {
	p := b.program(g)
	ddl := append(p.ddl(), p.commitDDL())
	digest := table.Digest(ddl) + fmt.Sprint(pg.Array(g.inputs, func(in store.Input) int64 { return in.Serving.ID }))
	if r.installed == digest {
		return nil
	}
	err := b.db.InJobTx(ctx, b.Name, "compiling the rules of "+b.Name, func(ctx context.Context, tx *pg.Tx) error {
		if err := r.hold(ctx, tx, b); err != nil {
			return err
		}
		return tx.Exec(ctx, ddl...)
	})
	if err != nil {
		return err
	}
	r.installed = digest
	return nil
}

func (r *Runner) hold(ctx context.Context, tx *pg.Tx, b *Build) error {
	if r.Leased {
		if err := store.HoldLease(ctx, tx, b.Name); err != nil {
			return err
		}
	}
	return b.Lock(ctx, tx)
}

// queueStep queues all of a step's transactions, so that they take one round trip however far away the database is.
// between is called from one to the next.
func (r *Runner) queueStep(ctx context.Context, tx *pg.Tx, loaded *Build, g Goal, stride Stride, between func()) (progress Progress, err error) {
	b := new(*loaded)
	from := min(b.ValidThrough(), g.Target)
	through, err := b.prepareJournal(ctx, tx, from, g)
	if err != nil {
		return progress, err
	}
	if from < r.stopBelow-1 {
		through = min(through, r.stopBelow-1)
	}
	p := b.program(g)
	var commits []int64
	commits, progress.Events, err = p.cut(ctx, tx, from, through, stride)
	if err != nil {
		return progress, err
	}
	progress.Commits = len(commits)
	progress.Arrived = commits[len(commits)-1] == g.Target
	progress.Undid = from < b.Height
	if progress.Undid {
		b.undo(tx, from)
	}
	for _, u := range b.unread {
		tx.Queue(tx.SQL("UPDATE book.inputs SET build = $3, sequence = $4 WHERE dependant = $1 AND stream = $2"), b.ID, u.Stream, u.Build, u.Sequence)
	}
	for i, height := range commits {
		if i > 0 {
			between()
		}
		r.queueApply(tx, b, p, height, g.Settled)
	}
	return progress, nil
}

// prepareJournal starts the journal if the heights after from need one, and returns how far the step may go.
// The guard against other roles' writes comes with the journal, so a table that one of those could write needs it too.
func (b *Build) prepareJournal(ctx context.Context, tx *pg.Tx, from int64, g Goal) (through int64, err error) {
	if b.journaled || from == g.Target {
		return g.Target, nil
	}
	exposed, err := store.OthersMayWrite(ctx, tx, b.TableNames())
	if err != nil {
		return 0, err
	}
	if from < g.Settled && !exposed {
		return min(g.Target, g.Settled), nil
	}
	return g.Target, b.startJournal(ctx, tx)
}

// cut returns the last height of each commit, of which there is at least one, and about how many events all of them have.
func (p program) cut(ctx context.Context, tx *pg.Tx, above, through int64, stride Stride) (commits []int64, events int, err error) {
	type block struct {
		Height int64
		Events int
	}
	heights := pg.Join(p.Rules, " UNION ALL ", func(r Rule) string {
		return "(SELECT _height FROM " + p.streams[r.Stream].name + " WHERE _height > $1 AND _height <= $2 ORDER BY 1 LIMIT $3)"
	})
	blocks, err := pg.CollectPage(ctx, tx, pgx.RowToStructByPos[block],
		"SELECT _height, count(*) FROM (SELECT _height FROM ("+heights+") AS _all ORDER BY 1 LIMIT $3) AS _next GROUP BY 1 ORDER BY 1", above, through, stride.Events)
	if err != nil {
		return nil, 0, fmt.Errorf("counting the next events: %w", err)
	}
	uncommitted := 0
	for _, b := range blocks {
		events += b.Events
		uncommitted += b.Events
		switch {
		case events == stride.Events:
			through = b.Height
		case uncommitted >= stride.PerCommit && b.Height < through:
			commits = append(commits, b.Height)
			uncommitted = 0
		}
	}
	return append(commits, through), events, nil
}

// queueApply takes a build through a height.
func (r *Runner) queueApply(tx *pg.Tx, b *Build, p program, through, settled int64) {
	// A crash may take back a commit that is not yet on disk, which only a follower would mind.
	if !b.isFollowed() {
		tx.Set("synchronous_commit", "off")
	}
	// The events before a slow one need time too.
	allowed := tx.Timeout + tx.Timeout/4 + r.overtime
	tx.Set("statement_timeout", fmt.Sprint(max(allowed.Milliseconds(), 1)))
	var owner *string
	if r.Leased {
		owner = &tx.Replica
	}
	undoAbove := max(b.undoAbove, min(through, settled))
	tx.Queue("SELECT "+p.commitName()+"($1, $2, $3, $4, $5)", b.Height, through, b.version, undoAbove, owner)
	b.logKeys(tx, b.Height, through)
	if b.journaled && undoAbove > b.undoAbove {
		tx.Queue(tx.SQL("DELETE FROM book.journal WHERE build = $1 AND height > $2 AND height <= $3"), b.ID, b.undoAbove, undoAbove)
	}
	b.version++
	b.Height = through
	b.undoAbove = undoAbove
}
