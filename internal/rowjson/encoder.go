package rowjson

import "github.com/jackc/pgx/v5/pgconn"

// An Encoder spells some columns of many rows, each row as Object does.
// Its objects share blocks of memory, so that a row costs no allocation.
type Encoder struct {
	members []member
	// frame is the most that an object adds to the texts of its values, unless they need escapes.
	frame int
	// block has room for the next objects, and blockSize doubles with each new block.
	block     []byte
	blockSize int
}

type member struct {
	column  int
	typeOID uint32
	// prefix is what stands before the value.
	prefix []byte
}

// NewEncoder returns an Encoder for the columns with some numbers, in that order.
func NewEncoder(fields []pgconn.FieldDescription, columns []int) *Encoder {
	e := &Encoder{frame: len("{}")}
	for i, column := range columns {
		var prefix []byte
		if i > 0 {
			prefix = append(prefix, ',')
		}
		prefix = append(appendQuoted(prefix, fields[column].Name), ':')
		e.members = append(e.members, member{column: column, typeOID: fields[column].DataTypeOID, prefix: prefix})
		e.frame += len(prefix) + len(`"":00`)
	}
	return e
}

// Object returns the columns of one row as a JSON object.
func (e *Encoder) Object(texts [][]byte) []byte {
	const largestBlock = 64 << 10
	size := e.frame
	for i := range e.members {
		size += len(texts[e.members[i].column])
	}
	if cap(e.block) < size {
		e.blockSize = min(2*e.blockSize+size, largestBlock)
		e.block = make([]byte, 0, max(size, e.blockSize))
	}
	b := append(e.block, '{')
	for i := range e.members {
		m := &e.members[i]
		b = Append(append(b, m.prefix...), m.typeOID, texts[m.column])
	}
	b = append(b, '}')
	e.block = b[len(b):]
	return b[:len(b):len(b)]
}
