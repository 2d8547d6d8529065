package table

import (
	"fmt"
	"math"
	"strconv"

	"github.com/indexerd/indexerd/internal/source"
)

// CheckOrder says why the rows of some event streams of one source have no chain order among each other, or returns nil.
func CheckOrder(plans ...*Plan) error {
	for i, plan := range plans {
		for _, other := range plans[i+1:] {
			if err := source.CheckOrder(plan.Stream.Name, plan.Order, other.Stream.Name, other.Order); err != nil {
				return err
			}
		}
	}
	return nil
}

// PlaceSQL returns SQL for a row's place in its block, which compares across the streams that CheckOrder accepts.
func PlaceSQL(order source.Order) string {
	switch {
	case order.WholeBlock:
		return strconv.FormatInt(math.MaxInt64, 10)
	case order.Shift > 0:
		return fmt.Sprintf("(%s << %d)", Index, order.Shift)
	}
	return Index
}
