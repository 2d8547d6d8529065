package store

import (
	"encoding/binary"

	"github.com/indexerd/indexerd/internal/table"
)

// arrays turns rows into one binary array a column. An element is written just as a field of COPY is.
func arrays(columns []table.Column, rows []table.Row) [][]byte {
	const dimensions, mayHoldNull, lowerBound = 1, 1, 1
	sizes := make([]int, len(columns))
	for _, row := range rows {
		for i, field := range row.Fields {
			sizes[i] += len(field)
		}
	}
	out := make([][]byte, len(columns))
	for i, c := range columns {
		out[i] = make([]byte, 0, 20+sizes[i])
		for _, word := range [...]uint32{dimensions, mayHoldNull, typeOf(c).oid, uint32(len(rows)), lowerBound} {
			out[i] = binary.BigEndian.AppendUint32(out[i], word)
		}
	}
	for _, row := range rows {
		for i, field := range row.Fields {
			out[i] = append(out[i], field...)
		}
	}
	return out
}
