package source

import "fmt"

// An Order says what a feed's Position.Index counts. Chain order is by height, and then by a record's place in its block.
// The zero value is for a source whose feeds all number their records alike.
type Order struct {
	// Counts names what is numbered, as in "logs". Only places that count the same compare.
	Counts string
	// Shift is the number of bits by which an index is shifted left to give the record's place.
	Shift int
	// WholeBlock says that each record is about all of its block, and so comes last in it.
	WholeBlock bool
}

// CheckOrder says why the records of two streams of one source have no order among each other, or returns nil.
func CheckOrder(stream string, order Order, other string, otherOrder Order) error {
	if order.WholeBlock || otherOrder.WholeBlock || order.Counts == otherOrder.Counts {
		return nil
	}
	return fmt.Errorf("within a block, nothing tells whether a row of %s comes before a row of %s: the _index of %[1]s counts %[3]s, and that of %[2]s counts %[4]s",
		stream, other, order.Counts, otherOrder.Counts)
}
