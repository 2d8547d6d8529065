package thru

import (
	"fmt"
	"slices"
	"strings"

	"github.com/indexerd/indexerd/internal/source"
)

var (
	_ source.Sharer = (*eventFeed)(nil)
	_ source.Sharer = (*transactionFeed)(nil)
)

// A selection is the items of one program that pass a user's filter, which may be empty.
type selection struct {
	program    []byte
	userFilter string
}

// A programList is the programs of one listing. The first is the filter's parameter, and the others are spelled out.
type programList [][]byte

// programsWith returns the selection's program and those of some peers, as far as they fit in a filter.
func (s selection) programsWith(field string, peers []source.Peer) programList {
	programs := programList{s.program}
	for _, peer := range peers {
		program := selectionOf(peer).program
		longer := append(slices.Clone(programs), program)
		if !programs.has(program) && len(longer.orOthers(field))+len(s.userFilter) <= maxFilterLength {
			programs = longer
		}
	}
	return programs
}

func selectionOf(peer source.Peer) selection {
	return peer.Feed.(interface{ selected() selection }).selected()
}

func (s selection) selected() selection { return s }

// narrow adds the user's filter to a condition.
func (s selection) narrow(condition string) string {
	if s.userFilter == "" {
		return condition
	}
	return condition + " && (" + s.userFilter + ")"
}

func (p programList) has(program []byte) bool {
	return slices.ContainsFunc(p, func(other []byte) bool { return slices.Equal(other, program) })
}

// orOthers continues a comparison of a field with the first program.
func (p programList) orOthers(field string) string {
	var text strings.Builder
	for _, program := range p[1:] {
		fmt.Fprintf(&text, ` || %s == b"`, field)
		for _, b := range program {
			fmt.Fprintf(&text, `\x%02x`, b)
		}
		text.WriteString(`"`)
	}
	return text.String()
}

// divide makes each program's records apart, since an index can depend on the records before it.
func divide[T item](items []T, programOf func(T) []byte, recordsOf func([]T) []source.Raw) recordsByProgram {
	byProgram := map[string][]T{}
	for _, item := range items {
		program := string(programOf(item))
		byProgram[program] = append(byProgram[program], item)
	}
	records := recordsByProgram{}
	for program, own := range byProgram {
		records[program] = recordsOf(own)
	}
	return records
}

type recordsByProgram map[string][]source.Raw

// shared is the answer of a listing for some programs.
func (r recordsByProgram) shared(programs programList, batch source.Batch) source.Shared {
	for _, records := range r {
		batch.Records = append(batch.Records, records...)
	}
	return source.Shared{Batch: batch, Select: func(peer source.Peer) ([]source.Raw, bool) {
		program := selectionOf(peer).program
		return r[string(program)], programs.has(program)
	}}
}
