package xl1

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/indexerd/indexerd/internal/source"
)

var _ source.Picker = (*feed)(nil)

// CoveredBy needs all the feed's senders, since the blocks that are read for one sender hold those of all.
func (f *feed) CoveredBy(filter string) bool {
	list, hasSenders := strings.CutPrefix(filter, f.schema+" from ")
	if !hasSenders {
		return filter == f.schema
	}
	senders := strings.Split(list, ",")
	isOther := func(sender string) bool { return !slices.Contains(senders, sender) }
	return len(f.senders) > 0 && !slices.ContainsFunc(f.senders, isOther)
}

func (f *feed) Picks(stored source.Raw) (bool, error) {
	var e entry
	if err := json.Unmarshal(stored.Data, &e, lenient); err != nil {
		return false, fmt.Errorf("unreadable raw record: %w", err)
	}
	_, listed := slices.BinarySearch(f.senders, e.sender())
	return listed || len(f.senders) == 0, nil
}
