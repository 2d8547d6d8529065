package parquet

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/parquet-go/parquet-go"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/deliver"
	"github.com/indexerd/indexerd/internal/table"
)

const flush = time.Minute

var errCrash = errors.New("the daemon has crashed")

type row struct {
	Height int64  `parquet:"_height,optional"`
	Index  int64  `parquet:"_index,optional"`
	Text   string `parquet:"text,optional"`
}

// A world is a table, a folder, and the job between them, all in memory.
type world struct {
	t      *testing.T
	random *rand.Rand

	rows  map[int64][]row
	final int64
	// columns come after those of a row, and are NULL.
	columns []string
	// afterRead, if set, runs once, when a read has reached its end.
	afterRead func()

	files map[int64][]byte
	puts  int
	// failures is the chance that a read or a change of the folder fails, which a change may do after it has been made.
	failures float64
	// everHeld has the file in which a reader may have seen each height.
	everHeld map[int64]int64

	sink    *Sink
	archive *archive
	state   jsontext.Value
	stale   []deliver.Heights
	outcome deliver.Outcome
}

func newWorld(t *testing.T, seed uint64, fileRows int64) *world {
	logger := slog.Default()
	slog.SetDefault(slog.New(slog.DiscardHandler))
	t.Cleanup(func() { slog.SetDefault(logger) })
	w := &world{t: t, random: rand.New(rand.NewPCG(seed, 0)), rows: map[int64][]row{}, final: -1, files: map[int64][]byte{}, everHeld: map[int64]int64{}}
	w.sink = New(config.Sink{ParquetSink: config.ParquetSink{Flush: flush, FileRows: fileRows}})
	w.restart()
	return w
}

func (w *world) restart() { w.archive = &archive{sink: w.sink, folder: w} }

func (w *world) fault(err error) error {
	if w.random.Float64() < w.failures {
		return err
	}
	return nil
}

func (w *world) Final() int64 { return w.final }

func (w *world) Definition() (d table.Definition) {
	for _, name := range append([]string{table.Height, table.Index, "text"}, w.columns...) {
		d.Columns = append(d.Columns, table.Column{Name: name})
	}
	return d
}

func (w *world) Types() []uint32 {
	return append([]uint32{pgtype.Int8OID, pgtype.Int8OID}, slices.Repeat([]uint32{pgtype.TextOID}, 1+len(w.columns))...)
}

func (w *world) between(from, to int64) (rows []row) {
	for height := from; height <= to; height++ {
		rows = append(rows, w.rows[height]...)
	}
	return rows
}

func (w *world) Read(_ context.Context, heights deliver.Heights, _ []int16, each func([][]byte) error) error {
	if heights.To > w.final {
		w.t.Fatalf("%v is read, above the final height %d", heights, w.final)
	}
	for _, r := range w.between(heights.From, heights.To) {
		values := [][]byte{binary.BigEndian.AppendUint64(nil, uint64(r.Height)), binary.BigEndian.AppendUint64(nil, uint64(r.Index)), []byte(r.Text)}
		if err := each(append(values, make([][]byte, len(w.columns))...)); err != nil {
			return err
		}
		clear(values[2])
	}
	if meanwhile := w.afterRead; meanwhile != nil {
		w.afterRead = nil
		meanwhile()
	}
	return w.fault(deliver.ErrTableReplaced)
}

func (w *world) close() {}

func (w *world) list(context.Context) (map[int64]version, error) {
	versions := map[int64]version{}
	for first, content := range w.files {
		versions[first] = versionOf(string(content))
	}
	return versions, w.fault(errCrash)
}

func (w *world) version(ctx context.Context, first int64) (version, error) {
	versions, err := w.list(ctx)
	return versions[first], err
}

func (w *world) put(_ context.Context, first int64, written pieces) (version, error) {
	content := bytes.Join(written, nil)
	if err := w.fault(errCrash); err != nil {
		return noFile, err
	}
	w.puts++
	w.files[first] = content
	for _, r := range w.decode(content) {
		// A row that moved down could be read in the later file first, and then again.
		if first < w.everHeld[r.Height] {
			w.t.Fatalf("height %d has moved from the file %d down to %d", r.Height, w.everHeld[r.Height], first)
		}
		w.everHeld[r.Height] = first
	}
	all := w.read()
	inOrder := func(a, b row) int { return cmp.Or(cmp.Compare(a.Height, b.Height), cmp.Compare(a.Index, b.Index)) }
	for i := 1; i < len(all); i++ {
		if inOrder(all[i-1], all[i]) >= 0 {
			w.t.Fatalf("the files overlap at %+v", all[i])
		}
	}
	return versionOf(string(content)), w.fault(errCrash)
}

func (w *world) remove(_ context.Context, first int64) error {
	delete(w.files, first)
	return w.fault(errCrash)
}

// decoded spares the tests the reading of one file many times.
var decoded = map[string][]row{}

func (w *world) decode(content []byte) []row {
	rows, known := decoded[string(content)]
	if known {
		return rows
	}
	rows, err := parquet.Read[row](bytes.NewReader(content), int64(len(content)))
	if err != nil {
		w.t.Fatal(err)
	}
	decoded[string(content)] = rows
	return rows
}

func (w *world) read() (rows []row) {
	for _, first := range slices.Sorted(maps.Keys(w.files)) {
		rows = append(rows, w.decode(w.files[first])...)
	}
	return rows
}

// widths counts the different numbers of columns that the files have.
func (w *world) widths() int {
	widths := map[int]bool{}
	for _, content := range w.files {
		f, err := parquet.OpenFile(bytes.NewReader(content), int64(len(content)))
		if err != nil {
			w.t.Fatal(err)
		}
		widths[len(f.Schema().Fields())] = true
	}
	return len(widths)
}

// write gives some heights so many rows each.
func (w *world) write(from, to int64, count func() int) {
	for height := from; height <= to; height++ {
		w.rows[height] = nil
		for index := range count() {
			w.rows[height] = append(w.rows[height], row{height, int64(index), fmt.Sprint(w.random.Uint32())})
		}
	}
	w.stale = append(w.stale, deliver.Heights{From: from, To: to})
}

func one() int { return 1 }

func (w *world) grow(heights int64, count func() int) {
	w.write(w.final+1, w.final+heights, count)
	w.final += heights
}

// update does what the job does with one Update, and reports whether the archive has caught up.
func (w *world) update(finishing bool) bool {
	outcome, err := w.archive.Update(w.t.Context(), deliver.Update{Table: w, State: w.state, Stale: w.stale, Finishing: finishing})
	switch err = cmp.Or(err, w.fault(errCrash)); {
	case err == nil:
		w.outcome, w.state, w.stale = outcome, outcome.State, nil
	case errors.Is(err, errCrash):
		w.restart()
	case !errors.Is(err, deliver.ErrTableReplaced):
		w.t.Fatal(err)
	}
	return err == nil && !outcome.More
}

// catchUp returns how many files were written.
func (w *world) catchUp(finishing bool) int {
	before := w.puts
	for !w.update(finishing) {
		if w.puts > before+1000 {
			w.t.Fatal("the archive does not catch up")
		}
	}
	return w.puts - before
}

func (w *world) expectRowsThrough(height int64) {
	w.t.Helper()
	if got, want := w.read(), w.between(0, height); !slices.Equal(got, want) || w.outcome.Height != height {
		w.t.Fatalf("the files, at height %d, have\n%v\nand the table, at %d,\n%v", w.outcome.Height, got, height, want)
	}
}

func TestNewRowsWaitForTheFlushAndChangesDoNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 1, 10)
		expect := func(what string, files int, height int64) {
			t.Helper()
			if written := w.catchUp(false); written != files {
				t.Errorf("%s: %d files were written, and not %d", what, written, files)
			}
			w.expectRowsThrough(height)
		}
		w.grow(25, one)
		expect("history", 3, 24)

		w.grow(2, one)
		expect("before the flush", 0, 24)
		if due := time.Until(w.outcome.Due); due != flush || w.outcome.Detail != "heights 25 to 26 wait for the next flush" {
			t.Errorf("the flush is due in %s, and status says %q", due, w.outcome.Detail)
		}
		w.write(12, 12, func() int { return 3 })
		expect("a late record in a full file", 1, 24)
		time.Sleep(flush)
		expect("at the flush", 1, 26)

		w.grow(5, func() int { return 0 })
		time.Sleep(flush)
		expect("heights without rows", 0, 31)
		w.grow(1, one)
		expect("the first row after a quiet time", 1, 32)
		w.restart()
		expect("a restart", 0, 32)

		w.final = 14
		expect("a checkpoint that is set back", 1, 14)
		if names := slices.Sorted(maps.Keys(w.files)); !slices.Equal(names, []int64{0, 10}) {
			t.Errorf("the files are %v", names)
		}
	})
}

func TestAReplicaThatWasFrozenLeavesTheFilesOfItsSuccessor(t *testing.T) {
	w := newWorld(t, 1, 10)
	w.grow(8, one)
	w.catchUp(true)
	w.write(0, 0, one)
	w.afterRead = func() {
		w.restart()
		w.write(0, w.final, func() int { return 5 })
		w.catchUp(true)
	}
	if _, err := w.archive.Update(t.Context(), deliver.Update{Table: w, State: w.state, Stale: w.stale}); err != nil {
		t.Fatal(err)
	}
	if len(w.files) != 4 {
		t.Errorf("there are %d files", len(w.files))
	}
	w.expectRowsThrough(w.final)
}

func TestAFileIsFullByItsBytes(t *testing.T) {
	w := newWorld(t, 1, 1000)
	noise := rand.NewChaCha8([32]byte{})
	for height := range int64(35) {
		text := make([]byte, 1<<20)
		_, _ = noise.Read(text) // it cannot fail
		w.rows[height] = []row{{Height: height, Text: string(text)}}
		w.final = height
	}
	w.catchUp(true)
	if names := slices.Sorted(maps.Keys(w.files)); !slices.Equal(names, []int64{0, 32}) || !slices.Equal(w.read(), w.between(0, w.final)) {
		t.Errorf("the files are %v, with %d rows", names, len(w.read()))
	}
	clear(decoded)
}

// TestTheFolderFollowsAnyHistory also has every put check that no reader can get a row twice.
func TestTheFolderFollowsAnyHistory(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := newWorld(t, seed, 12)
				w.failures = 0.05
				var backup jsontext.Value
				for range 80 {
					w.disturb(&backup)
					for range w.random.IntN(4) {
						w.update(false)
						if w.outcome.Detail != mixedColumns && w.widths() > 1 {
							t.Fatal("the files differ in their columns, and status does not say so")
						}
					}
				}
				w.failures = 0
				time.Sleep(flush)
				w.catchUp(false)
				w.expectRowsThrough(w.final)
				if w.widths() > 1 || w.outcome.Detail != "" {
					t.Errorf("the files have %d sets of columns, and status says %q", w.widths(), w.outcome.Detail)
				}
			})
		})
	}
}

func (w *world) disturb(backup *jsontext.Value) {
	density := 1 + w.random.IntN(6)
	some := func() int { return w.random.IntN(density) }
	height := w.random.Int64N(w.final + 2)
	switch w.random.IntN(16) {
	case 0, 1: // a repair or a late record
		w.write(height, height+w.random.Int64N(3), some)
	case 2: // a checkpoint that is set back
		w.final = max(height-1, w.final-15)
	case 3: // a rebuild
		w.columns = []string{"a", "b"}[:w.random.IntN(3)]
		w.write(0, w.final, some)
	case 4:
		*backup = w.state
	case 5: // a restore, which forgets the cuts that have no file
		w.state, w.stale = *backup, []deliver.Heights{deliver.AllHeights}
		clear(w.everHeld)
		w.restart()
	case 6: // a file that someone deletes
		delete(w.files, w.everHeld[height])
		clear(w.everHeld)
	case 7, 8, 9:
		time.Sleep(flush)
	default:
		w.grow(1+w.random.Int64N(4), some)
	}
}
