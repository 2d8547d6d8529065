package derive

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/indexerd/indexerd/internal/derive/rollup"
	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/store"
)

// A survey is what is stored about a rollup and its inputs.
type survey struct {
	inputs []store.Input
	// serving has the rollup's name, and wanted is the build that the config asks for. Either may be nil, and they may be the same.
	serving, wanted *rollup.Build
	// obsolete are the builds to drop: those that neither serve nor are wanted, and those whose table is gone.
	obsolete []int64
	// tables holds the qualified name of each input's active table, by stream.
	tables map[string]string
	// rowless counts what the wanted build has quarantined, if its table is empty.
	rowless status.Rowless
}

func (j *rollupJob) survey(ctx context.Context, tx *pg.Tx) (s survey, err error) {
	s.inputs, err = store.LoadInputs(ctx, tx, j.Streams)
	if err != nil {
		return s, err
	}
	builds, err := rollup.Builds(ctx, tx, j.name)
	if err != nil {
		return s, err
	}
	s.tables = map[string]string{}
	for _, in := range s.inputs {
		s.tables[in.Config.Name] = in.Table(tx.DB, in.Active())
	}
	def := rollup.Define(j.Config, s.inputs)
	for _, b := range builds {
		exists := true
		if b.Serving {
			exists, err = store.Owns(ctx, tx, b.Name, b.ID)
			if err != nil {
				return s, err
			}
		}
		if exists && b.Serving {
			s.serving = b
		}
		if exists && s.wanted == nil && fits(b, def) {
			s.wanted = b
		}
		if b != s.serving && b != s.wanted {
			s.obsolete = append(s.obsolete, b.ID)
		}
	}
	if s.wanted != nil && s.wanted.Quarantined >= status.RowlessLimit {
		s.rowless, err = store.RowlessDerived(ctx, tx, s.wanted.ID, s.wanted.Table())
	}
	return s, err
}

// fits reports whether a build has, or will come to have, the rows that a definition asks for.
func fits(b *rollup.Build, def rollup.Definition) bool {
	// An index that has left the config may be what refused the rows in the quarantine.
	mayLackRows := b.Quarantined > 0 && !def.KeepsIndexesOf(b.Definition)
	return !b.StandingStill && !b.Outdated && !mayLackRows && b.Digest() == def.Digest()
}

// SameAs reports whether a later survey has the same tables under the same names.
func (s survey) SameAs(later survey) bool {
	return sameInputs(s.inputs, later.inputs) && maps.Equal(s.tables, later.tables) && idOf(s.wanted) == idOf(later.wanted) && idOf(s.serving) == idOf(later.serving)
}

func idOf(b *rollup.Build) int64 {
	if b == nil {
		return 0
	}
	return b.ID
}

// mayTakeOver reports whether the wanted build should get the name now. During a first
// backfill it serves at once, as its streams' tables do, so that its rows show as they come.
func (s survey) mayTakeOver() bool {
	b := s.wanted
	if b.Serving || !b.ReadsServingTables() {
		return false
	}
	replacesWholeTable := s.serving != nil && s.serving.Backfilled
	return b.Backfilled && b.Live() || !backfilled(s.inputs) && !replacesWholeTable
}

// held returns the height through which the wanted build has an input's rows.
func (s survey) held(in store.Input) int64 {
	progress := s.wanted.Progress[in.Config.Name]
	if progress.Live {
		return in.Active().Height
	}
	return min(progress.Height, in.Active().Height)
}

func (s survey) lag(in store.Input) int64 { return in.Active().Height - s.held(in) }

// lacking returns the inputs of which the wanted build lacks some heights.
func (s survey) lacking() []store.Input {
	return slices.DeleteFunc(slices.Clone(s.inputs), func(in store.Input) bool { return s.lag(in) == 0 })
}

func (s survey) furthestBehind() store.Input {
	return slices.MaxFunc(s.inputs, func(a, b store.Input) int {
		return cmp.Or(cmp.Compare(s.lag(a), s.lag(b)), cmp.Compare(s.held(b), s.held(a)))
	})
}
