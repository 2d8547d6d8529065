package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/table"
)

// An Action is what it takes to bring a stream's table in line with its config.
type Action string

// The actions, from the cheapest.
const (
	Unchanged Action = "unchanged"
	Reindexed Action = "reindexed"
	Restored  Action = "restored from retired data"
	Rebuilt   Action = "rebuilt from raw records"
	Refetched Action = "refetched"
	Created   Action = "created"
)

// A Decision is an action and its reasons.
type Decision struct {
	Action  Action
	Reasons []string

	// build is the one to go on with. Its ID, and its dataset's, is 0 if it is yet to be made.
	build Build
}

// Decide says what Claim would do, and changes nothing.
func (s *Store) Decide(ctx context.Context, plan *table.Plan, fetchKey string) (decision Decision, err error) {
	err = s.inTx(ctx, "", func(ctx context.Context, t *tx) error {
		st, err := t.load(ctx, plan.Stream.Name)
		if errors.Is(err, ErrUnknownStream) {
			decision.Action = Created
			return nil
		}
		if err != nil {
			return err
		}
		if decision, err = t.decide(ctx, &st, plan, fetchKey); err != nil || decision.Action != Unchanged {
			return err
		}
		missing, surplus, err := t.compareIndexes(ctx, t.tableOf(&st, st.Serving), st.Serving.ID, plan.Indexes)
		if len(missing)+len(surplus) > 0 {
			decision.Action, decision.Reasons = Reindexed, []string{fmt.Sprintf("%d to build, %d to drop", len(missing), len(surplus))}
		}
		return err
	})
	return decision, err
}

// decide picks the dataset and the build for a plan. It forgets a serving build whose table someone has dropped.
func (t *tx) decide(ctx context.Context, st *State, plan *table.Plan, fetchKey string) (Decision, error) {
	builds, err := t.builds(ctx, st.Stream)
	if err != nil {
		return Decision{}, err
	}
	serving, reasons := st.Serving, plan.Differences(st.Serving.Definition)
	if owned, err := t.owns(ctx, serving.Definition.Table, serving.ID); err != nil {
		return Decision{}, err
	} else if !owned {
		st.Serving, reasons = Build{}, []string{"its table is gone"}
	}
	builds = slices.DeleteFunc(builds, func(b Build) bool { return !b.Dataset.covers(plan, fetchKey) })
	if slices.ContainsFunc(builds, func(b Build) bool { return b.Dataset.ID == serving.Dataset.ID }) {
		builds = slices.DeleteFunc(builds, func(b Build) bool { return b.Dataset.ID != serving.Dataset.ID })
	}
	match := slices.IndexFunc(builds, func(b Build) bool { return b.fits(plan) && (b.ID != serving.ID || st.Serving.ID != 0) })

	switch {
	case len(builds) == 0 && serving.ID == 0:
		return Decision{Action: Created}, nil
	case len(builds) == 0:
		return Decision{Action: Refetched, Reasons: []string{serving.Dataset.shortcoming(plan, fetchKey)}}, nil
	case match >= 0 && builds[match].ID == serving.ID:
		return Decision{Action: Unchanged, build: builds[match]}, nil
	case match >= 0 && builds[match].Dataset.ID == serving.Dataset.ID:
		return Decision{Action: Rebuilt, Reasons: append(reasons, "it is under way"), build: builds[match]}, nil
	case match >= 0 && builds[match].ID == st.Active.ID:
		return Decision{Action: Refetched, Reasons: []string{"it is under way"}, build: builds[match]}, nil
	case match >= 0:
		return Decision{Action: Restored, Reasons: []string{"an earlier config asked the node for the same"}, build: builds[match]}, nil
	case serving.Outdated:
		reasons = append(reasons, "a rebuild was asked for")
	case plan.Stream.End != nil && *plan.Stream.End < serving.Height:
		reasons = append(reasons, "end was lowered")
	}
	return Decision{Action: Rebuilt, Reasons: reasons, build: Build{Dataset: builds[0].Dataset}}, nil
}

func (d Dataset) covers(plan *table.Plan, fetchKey string) bool {
	return d.shortcoming(plan, fetchKey) == ""
}

// shortcoming says why a plan cannot be served from a dataset, if it cannot.
func (d Dataset) shortcoming(plan *table.Plan, fetchKey string) string {
	switch {
	case d.Abandoned:
		return "its checkpoint was deleted"
	case d.FetchKey != fetchKey:
		return "it asks the node for something else"
	case plan.Start < d.Start:
		return "start is earlier"
	case plan.Start > d.Checkpoint.Height+1:
		return "start is beyond what was fetched"
	}
	return ""
}

func (b Build) fits(plan *table.Plan) bool {
	return !b.Outdated && len(plan.Differences(b.Definition)) == 0 && (plan.Stream.End == nil || b.Height <= *plan.Stream.End)
}

// Claim takes a stream over from any earlier writer, and makes the dataset and table that its plan needs.
// The replica must hold the stream's lease.
func (s *Store) Claim(ctx context.Context, plan *table.Plan, fetchKey string) (*Writer, Decision, error) {
	stream := plan.Stream.Name
	w := &Writer{store: s, plan: plan}
	var decision Decision
	// Only the owner may cut off the earlier writer, who may hold the very row that the claim needs.
	err := s.inTx(ctx, "", func(ctx context.Context, t *tx) error { return t.mustOwn(ctx, stream) })
	if err == nil {
		err = s.terminate(ctx, "indexerd % "+s.streamTag(stream)+" %")
	}
	if err != nil {
		return nil, decision, err
	}
	err = s.inTx(ctx, stream, func(ctx context.Context, t *tx) error {
		t.queue(t.sql("UPDATE book.streams SET fence = fence + 1, claimed_as = $2 WHERE name = $1"), stream, plan.Stream.At.Digest())
		if err := t.mustOwn(ctx, stream); err != nil {
			return err
		}
		st, err := t.load(ctx, stream)
		if err != nil {
			return err
		}
		served := st.Serving.ID
		if decision, err = t.decide(ctx, &st, plan, fetchKey); err == nil && served != st.Serving.ID {
			err = t.dropBuild(ctx, served)
		}
		if err != nil {
			return err
		}
		if err := t.activate(ctx, &st, decision.build, plan, fetchKey); err != nil {
			return err
		}
		w.state, err = t.loadForWriting(ctx, stream)
		return err
	})
	return w, decision, err
}

func (t *tx) mustOwn(ctx context.Context, stream string) error {
	var owns bool
	err := t.scan(ctx, t.sql(`SELECT EXISTS (SELECT FROM book.leases l JOIN book.streams s ON s.name = l.job
		WHERE l.job = $1 AND l.owner = $2 AND NOT s.paused)`), []any{stream, t.replica}, &owns)
	if err == nil && !owns {
		return ErrNotOwner
	}
	return err
}

// activate makes b the build that is written, creating what is missing of it.
func (t *tx) activate(ctx context.Context, st *State, b Build, plan *table.Plan, fetchKey string) error {
	if b.Dataset.ID == 0 {
		b.Dataset.Tip = plan.Start - 1
		err := t.scan(ctx, t.sql(`INSERT INTO book.datasets (stream, fetch_key, start, height, final_height, tip)
			VALUES ($1, $2, $3, $4, $4, $4) RETURNING id`), []any{st.Stream, fetchKey, plan.Start, b.Dataset.Tip}, &b.Dataset.ID)
		if err != nil {
			return err
		}
	}
	// A dataset moves with its active build, which would leave its other builds behind.
	doomed, err := collect(ctx, t, pgx.RowTo[int64], t.sql("SELECT id FROM book.builds WHERE dataset = $1 AND id NOT IN ($2, $3)"), b.Dataset.ID, b.ID, st.Serving.ID)
	if err != nil {
		return err
	}
	for _, id := range doomed {
		if err := t.dropBuild(ctx, id); err != nil {
			return err
		}
	}
	if plan.Table != st.Serving.Definition.Table {
		if err := t.mustBeFree(ctx, plan.Table); err != nil {
			return err
		}
	}
	if b.ID == 0 {
		if b, err = t.createBuild(ctx, st, b.Dataset, plan); err != nil {
			return err
		}
	}
	t.queue(t.sql("UPDATE book.streams SET serving = nullif($2::bigint, 0), next = nullif($3::bigint, $2) WHERE name = $1"), st.Stream, st.Serving.ID, b.ID)
	return nil
}

// createBuild makes an empty table. A stream's first serves at once, so that its rows show as they come.
func (t *tx) createBuild(ctx context.Context, st *State, d Dataset, plan *table.Plan) (Build, error) {
	b := Build{Dataset: d, Definition: plan.Definition, Height: plan.Start - 1}
	var replayKey []byte
	if plan.Key != "" {
		replayKey = []byte{}
	}
	err := t.scan(ctx, t.sql("INSERT INTO book.builds (dataset, definition, height, replay_key) VALUES ($1, $2, $3, $4) RETURNING id"),
		[]any{d.ID, b.Definition, b.Height, replayKey}, &b.ID)
	if err != nil {
		return b, err
	}
	if st.Active.ID == 0 {
		st.Serving = b
	}
	types, err := t.columnTypes(ctx, plan, nil)
	if err != nil {
		return b, err
	}
	return b, t.run(ctx, createTable(t.tableOf(st, b), keyIndex(b.ID), plan.Definition, types))
}

// dropBuild drops a build that is not serving.
func (t *tx) dropBuild(ctx context.Context, id int64) error {
	t.queue(t.sql("DELETE FROM book.quarantine WHERE build = $1"), id)
	t.queue(t.sql("DELETE FROM book.builds WHERE id = $1"), id)
	return t.run(ctx, "DROP TABLE IF EXISTS "+quote(t.book, ownedName(id)))
}

// owns reports whether the table of a name is the one that was made for a build or rollup.
func (t *tx) owns(ctx context.Context, name string, id int64) (owns bool, err error) {
	err = t.scan(ctx, "SELECT EXISTS (SELECT FROM pg_index WHERE indexrelid = to_regclass($1) AND indrelid = to_regclass($2))",
		[]any{t.public(keyIndex(id)), t.public(cmp.Or(name, "-"))}, &owns)
	return owns, err
}

// mustBeFree fails if a table or view has the name.
func (t *tx) mustBeFree(ctx context.Context, name string) error {
	var taken, ours bool
	err := t.scan(ctx, t.sql("SELECT to_regclass($1) IS NOT NULL, $2 IN (TABLE book.relations)"), []any{t.public(name), name}, &taken, &ours)
	switch {
	case err != nil || !taken:
		return err
	case ours:
		return permanent("the name %s is taken by another stream, rollup or view; if that has left the config, run `indexerd prune`", t.public(name))
	}
	return permanent("%s exists, and indexerd did not create it; choose another name or schema, or drop it", t.public(name))
}

// Recall returns a stream's stored metadata, and stores what it has to fetch.
func (s *Store) Recall(stream string, refresh bool) source.Recall {
	return func(ctx context.Context, name string, fetch func(context.Context) ([]byte, error)) ([]byte, error) {
		if content, err := s.Metadata(ctx, stream, name); err != nil || (content != nil && !refresh) {
			return content, err
		}
		content, err := fetch(ctx)
		if err != nil {
			return nil, err
		}
		// Of two replicas that race, the first decides.
		err = s.inTx(ctx, "", func(ctx context.Context, t *tx) error {
			return t.scan(ctx, t.sql(`INSERT INTO book.metadata AS m VALUES ($1, $2, coalesce($3, ''::bytea)) ON CONFLICT (stream, name)
				DO UPDATE SET content = CASE WHEN $4 THEN excluded.content ELSE m.content END RETURNING content`), []any{stream, name, content, refresh}, &content)
		})
		return content, err
	}
}

// Metadata returns what Recall has stored, or nil.
func (s *Store) Metadata(ctx context.Context, stream, name string) (content []byte, err error) {
	err = s.inTx(ctx, "", func(ctx context.Context, t *tx) error {
		return t.scan(ctx, t.sql("SELECT (SELECT content FROM book.metadata WHERE stream = $1 AND name = $2)"), []any{stream, name}, &content)
	})
	return content, err
}
