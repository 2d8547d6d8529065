package parquet

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/parquet-go/parquet-go"

	"github.com/indexerd/indexerd/internal/deliver"
	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/rowjson"
	"github.com/indexerd/indexerd/internal/table"
)

// PostgreSQL counts time from 2000, and Parquet from 1970.
const (
	epochDays   = 10_957
	epochMicros = epochDays * 24 * 60 * 60 * 1_000_000
)

// A columnType says how the values of a PostgreSQL type go into a file.
type columnType struct {
	node parquet.Node
	// format is the one in which value wants PostgreSQL to send a value.
	format int16
	value  func(sent []byte) parquet.Value
}

func typeOf(oid uint32) columnType {
	fromBinary := func(node parquet.Node, value func([]byte) parquet.Value) columnType {
		return columnType{node: node, format: pgx.BinaryFormatCode, value: value}
	}
	switch oid {
	case pgtype.BoolOID:
		return fromBinary(parquet.Leaf(parquet.BooleanType), func(b []byte) parquet.Value { return parquet.BooleanValue(b[0] != 0) })
	case pgtype.Int2OID:
		return fromBinary(parquet.Int(16), func(b []byte) parquet.Value { return parquet.Int32Value(int32(int16(binary.BigEndian.Uint16(b)))) })
	case pgtype.Int4OID:
		return fromBinary(parquet.Int(32), func(b []byte) parquet.Value { return parquet.Int32Value(int32Of(b)) })
	case pgtype.Int8OID:
		return fromBinary(parquet.Int(64), func(b []byte) parquet.Value { return parquet.Int64Value(int64Of(b)) })
	case pgtype.Float4OID:
		return fromBinary(parquet.Leaf(parquet.FloatType), floatValue)
	case pgtype.Float8OID:
		return fromBinary(parquet.Leaf(parquet.DoubleType), doubleValue)
	case pgtype.DateOID:
		return fromBinary(parquet.Date(), dateValue)
	case pgtype.TimestampOID, pgtype.TimestamptzOID:
		return fromBinary(parquet.TimestampAdjusted(parquet.Microsecond, oid == pgtype.TimestamptzOID), timestampValue)
	case pgtype.ByteaOID:
		return fromBinary(parquet.Leaf(parquet.ByteArrayType), parquet.ByteArrayValue)
	}
	// No decimal type that the engines read holds 256 bits, and some engines round the numbers in a column that is marked as JSON.
	text := columnType{node: parquet.String(), format: pgx.TextFormatCode, value: parquet.ByteArrayValue}
	if rowjson.IsArray(oid) {
		text.value = func(b []byte) parquet.Value { return parquet.ByteArrayValue(rowjson.Append(nil, oid, b)) }
	}
	return text
}

func int32Of(b []byte) int32 { return int32(binary.BigEndian.Uint32(b)) }
func int64Of(b []byte) int64 { return int64(binary.BigEndian.Uint64(b)) }

func floatValue(b []byte) parquet.Value {
	return parquet.FloatValue(math.Float32frombits(binary.BigEndian.Uint32(b)))
}

func doubleValue(b []byte) parquet.Value {
	return parquet.DoubleValue(math.Float64frombits(binary.BigEndian.Uint64(b)))
}

func dateValue(b []byte) parquet.Value {
	return parquet.Int32Value(sinceUnixEpoch(int32Of(b), epochDays, math.MaxInt32))
}

func timestampValue(b []byte) parquet.Value {
	return parquet.Int64Value(sinceUnixEpoch(int64Of(b), epochMicros, math.MaxInt64))
}

// sinceUnixEpoch keeps infinite times at the ends of the range, where DuckDB has them too.
func sinceUnixEpoch[T int32 | int64](time, epoch, infinity T) T {
	switch {
	case time > infinity-epoch:
		return infinity
	case time < -infinity:
		return -infinity
	}
	return time + epoch
}

// columns are those of a table, in the order in which its rows are read.
type columns struct {
	names       []string
	oids        []uint32
	types       []columnType
	heightIndex int
}

func columnsOf(t deliver.EventTable) columns {
	names := t.Definition().Names()
	return columns{names: names, oids: t.Types(), types: pg.Array(t.Types(), typeOf), heightIndex: slices.Index(names, table.Height)}
}

func (c columns) digest() string { return table.Digest(c.names) + table.Digest(c.oids) }

func (c columns) formats() []int16 {
	return pg.Array(c.types, func(t columnType) int16 { return t.format })
}

func (c columns) height(values [][]byte) int64 { return int64Of(values[c.heightIndex]) }

// schema makes every column optional, so that files from before and after a change of `required` can be read together.
func (c columns) schema() *parquet.Schema {
	root := orderedGroup{Group: parquet.Group{}, names: c.names}
	for i, name := range c.names {
		node := c.types[i].node
		// Amounts and the hashes of transactions seldom repeat, so a dictionary would cost time and save nothing.
		if c.oids[i] == pgtype.NumericOID || name == table.Tx {
			node = parquet.Encoded(node, &parquet.Plain)
		}
		root.Group[name] = parquet.Optional(node)
	}
	return parquet.NewSchema("row", root)
}

// An orderedGroup has its fields in the table's order. A parquet.Group sorts them by name.
type orderedGroup struct {
	parquet.Group
	names []string
}

func (g orderedGroup) Fields() []parquet.Field {
	fields := g.Group.Fields()
	slices.SortFunc(fields, func(a, b parquet.Field) int { return slices.Index(g.names, a.Name()) - slices.Index(g.names, b.Name()) })
	return fields
}
