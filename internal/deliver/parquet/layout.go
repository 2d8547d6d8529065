package parquet

import (
	"cmp"
	"hash/crc32"
	"math"
	"slices"

	"github.com/indexerd/indexerd/internal/deliver"
)

// A layout says which file holds which heights. It is stored as JSON with the sink's place in the write log.
//
// Stale parts are written from the lowest up, so rows leave one file before they enter the next, and a cut between parts is never undone.
// So no row is in two files, even for a reader that takes long between one file and the next.
type layout struct {
	// Parts ascend, and the first begins at 0.
	Parts []part `json:"parts"`
	// Through is the height up to which the files hold the table's rows, once no part is stale.
	Through int64 `json:"through"`
	// Columns is a digest of the table's columns. Mixed says that a file may still have others.
	Columns string `json:"columns"`
	Mixed   bool   `json:"mixed,omitzero"`
}

// A part is the heights from First up to the next part.
type part struct {
	First   int64   `json:"first"`
	Version version `json:"version,omitzero"`
	// Stale says that the file has to be written again.
	Stale bool `json:"stale,omitzero"`
}

// A version tells a file from another of the same name.
type version uint32

// noFile is the version of a part without rows.
const noFile version = 0

// versionOf shortens what a folder knows a file's content by, since a layout is stored often.
func versionOf(tag string) version { return version(max(1, crc32.ChecksumIEEE([]byte(tag)))) }

func newLayout() layout { return layout{Parts: []part{{First: 0}}, Through: -1} }

// heights returns those of a part that its file is to hold, which may be none.
func (l *layout) heights(i int) deliver.Heights {
	last := int64(math.MaxInt64)
	if i+1 < len(l.Parts) {
		last = l.Parts[i+1].First - 1
	}
	return deliver.Heights{From: l.Parts[i].First, To: min(last, l.Through)}
}

// touch makes the parts stale whose files are to hold any of some heights.
func (l *layout) touch(changed deliver.Heights) {
	for i := range l.Parts {
		held := l.heights(i)
		if max(held.From, changed.From) <= min(held.To, changed.To) {
			l.Parts[i].Stale = true
		}
	}
}

// lower takes the rows above a height out of the files.
func (l *layout) lower(final int64) {
	if final < l.Through {
		l.touch(deliver.Heights{From: final + 1, To: l.Through})
		l.Through = final
	}
}

// cut makes a part begin at a height, unless one does already. The parts on both sides of a new cut are stale.
func (l *layout) cut(first int64) {
	i, found := slices.BinarySearchFunc(l.Parts, first, func(p part, first int64) int { return cmp.Compare(p.First, first) })
	if !found {
		l.Parts = slices.Insert(l.Parts, i, part{First: first, Stale: true})
		l.Parts[i-1].Stale = true
	}
}

// reconcile makes a part stale if its file is not the one that was last written, as after a crash, a restore or a deletion.
// It returns how many such files there are.
func (l *layout) reconcile(files map[int64]version) (strangers int) {
	for first := range files {
		l.cut(first)
	}
	for i := range l.Parts {
		p := &l.Parts[i]
		if files[p.First] == p.Version {
			continue
		}
		p.Version = files[p.First]
		p.Stale = true
		if p.Version != noFile {
			strangers++
		}
	}
	return strangers
}

// setColumns makes every file stale if the table has other columns than before.
func (l *layout) setColumns(digest string) {
	if digest == l.Columns {
		return
	}
	l.Columns = digest
	for i := range l.Parts {
		if l.Parts[i].Version != noFile {
			l.Parts[i].Stale = true
			l.Mixed = true
		}
	}
}

// firstStale returns the index of the lowest stale part, or -1.
func (l *layout) firstStale() int {
	return slices.IndexFunc(l.Parts, func(p part) bool { return p.Stale })
}

// height returns that through which the files are right.
func (l *layout) height() int64 {
	i := l.firstStale()
	if i < 0 {
		return l.Through
	}
	return min(l.Through, l.Parts[i].First-1)
}
