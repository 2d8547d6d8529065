package parquet

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/indexerd/indexerd/internal/deliver"
)

const mixedColumns = "the files' columns may differ until all have been written again"

// An archive keeps one stream's folder equal to the final rows of its table.
type archive struct {
	sink   *Sink
	stream string
	folder folder
	// listed is when the folder was last compared with the layout, and flushed when new rows were last taken up.
	listed, flushed time.Time
}

func (a *archive) Close() error {
	a.folder.close()
	return nil
}

// Update writes or removes at most one file. New rows wait for the next flush, and changes to rows that are in files do not.
func (a *archive) Update(ctx context.Context, u deliver.Update) (deliver.Outcome, error) {
	s := step{archive: *a, table: u.Table, columns: columnsOf(u.Table), layout: newLayout()}
	if u.State != nil {
		if err := json.Unmarshal(u.State, &s.layout); err != nil {
			return deliver.Outcome{}, fmt.Errorf("reading the stored list of files: %w", err)
		}
	}
	if err := s.run(ctx, u); err != nil {
		return deliver.Outcome{}, err
	}
	*a = s.archive
	return s.outcome()
}

// A step is one Update. It works on a copy of the archive, since the layout of an Update that fails is lost too.
type step struct {
	archive
	table   deliver.EventTable
	columns columns
	layout  layout
	// rows counts those that were written.
	rows int64
}

func (s *step) run(ctx context.Context, u deliver.Update) error {
	l := &s.layout
	wasMixed := l.Mixed
	if s.isDue(s.listed) {
		if err := s.list(ctx); err != nil {
			return err
		}
	}
	l.setColumns(s.columns.digest())
	for _, changed := range u.Stale {
		l.touch(changed)
	}
	l.lower(s.table.Final())
	if u.Finishing || s.isDue(s.flushed) {
		if err := s.flush(ctx); err != nil {
			return err
		}
	}
	if l.Mixed && !wasMixed {
		return nil // status gives the warning before a file differs
	}
	if i := l.firstStale(); i >= 0 {
		return s.write(ctx, i)
	}
	return nil
}

func (s *step) isDue(last time.Time) bool { return time.Since(last) >= s.sink.config.Flush }

func (s *step) list(ctx context.Context) error {
	files, err := s.folder.list(ctx)
	if err != nil {
		return err
	}
	strangers := s.layout.reconcile(files)
	if strangers > 0 {
		slog.Warn("the folder has files that are not on the sink's record, as after a crash or a restore, so they are written again",
			"sink", s.sink.config.JobName(s.stream), "files", strangers)
		s.layout.Mixed = true
	}
	s.listed = time.Now()
	return nil
}

// errEnough ends a read early.
var errEnough = errors.New("enough rows have been read")

// flush takes up the heights that have become final. No file is written for heights without rows.
func (s *step) flush(ctx context.Context) error {
	l := &s.layout
	fresh := deliver.Heights{From: l.Through + 1, To: s.table.Final()}
	if fresh.From > fresh.To {
		return nil
	}
	err := s.table.Read(ctx, fresh, s.columns.formats(), func(values [][]byte) error {
		fresh.From = s.columns.height(values)
		return errEnough
	})
	l.Through = fresh.To
	if !errors.Is(err, errEnough) {
		return err
	}
	l.touch(fresh)
	s.flushed = time.Now()
	return nil
}

// write makes a part's file from the table. The rows that do not fit become a new part.
func (s *step) write(ctx context.Context, i int) error {
	if err := s.sink.turns.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.sink.turns.Release(1)

	f, rest, err := s.encode(ctx, i)
	if err != nil {
		return err
	}
	p := s.layout.Parts[i]
	// A replica that was frozen while it read must not undo the work of the replica that took over.
	found, err := s.folder.version(ctx, p.First)
	if err != nil || found != p.Version {
		s.listed = time.Time{}
		return err
	}
	written := noFile
	switch {
	case f.rows > 0:
		written, err = s.put(ctx, p.First, f)
	case p.Version != noFile:
		err = s.folder.remove(ctx, p.First)
	}
	if err != nil {
		return err
	}
	s.layout.cut(rest)
	s.layout.Parts[i] = part{First: p.First, Version: written}
	s.rows = f.rows
	return nil
}

// encode reads a part's rows until its file is full. rest is the height of the first row that was left out, or else 0.
func (s *step) encode(ctx context.Context, i int) (f *file, rest int64, err error) {
	f = newFile(s.columns)
	heights := s.layout.heights(i)
	if heights.From > heights.To {
		return f, 0, nil
	}
	most := size{rows: s.sink.config.FileRows, bytes: fileBytes}
	if i+1 < len(s.layout.Parts) {
		most = most.withSlack()
	}
	isNew := s.layout.Parts[i].Version == noFile
	previous := heights.From
	err = s.table.Read(ctx, heights, s.columns.formats(), func(values [][]byte) error {
		height := s.columns.height(values)
		// A new file is named by its first row, and the rows of one height stay together.
		if height > previous && (isNew && f.rows == 0 || f.reaches(most)) {
			rest = height
			return errEnough
		}
		previous = height
		return f.add(values)
	})
	if errors.Is(err, errEnough) {
		err = nil
	}
	return f, rest, err
}

func (s *step) put(ctx context.Context, first int64, f *file) (version, error) {
	content, err := f.finish()
	if err != nil {
		return noFile, err
	}
	return s.folder.put(ctx, first, content)
}

func (s *step) outcome() (o deliver.Outcome, err error) {
	l := &s.layout
	o = deliver.Outcome{Height: l.height(), Rows: s.rows, More: l.firstStale() >= 0}
	l.Mixed = l.Mixed && o.More
	if l.Through < s.table.Final() {
		o.Due = s.flushed.Add(s.sink.config.Flush)
		o.Detail = fmt.Sprintf("heights %d to %d wait for the next flush", l.Through+1, s.table.Final())
	}
	if l.Mixed {
		o.Detail = mixedColumns
	}
	o.State, err = json.Marshal(l)
	return o, err
}
