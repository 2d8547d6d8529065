package thru

import (
	"cmp"
	"fmt"
	"sort"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/indexerd/indexerd/api/gen/thruv1"
)

// A listing is the sorted items from lo up to hi.
type listing[T any] struct {
	dialect[T]
	lo, hi int
	item   func(i int) T
	// key names an item in a page token, and ascends with the items.
	key func(i int) string
	// scanned, if set, picks the items that count towards a page's size. The filter is tested only afterwards.
	scanned  func(T) bool
	descends bool
}

func position(i int) string { return fmt.Sprintf("%012d", i) }

func (l listing[T]) page(f *pb.Filter, request *pb.PageRequest, s Switches) (items []T, next *pb.PageResponse, err error) {
	condition, err := l.compile(f)
	if err != nil {
		return nil, nil, err
	}
	size, order, token := int(request.GetPageSize()), request.GetOrderBy(), request.GetPageToken()
	if size > 1000 || order != "" && (!l.descends || order != "slot asc" && order != "slot desc") {
		return nil, nil, status.Error(codes.InvalidArgument, "bad page size or order")
	}
	// A token is "0" after an empty page and "1" after a full one, and then the last key sent.
	if s.EmptyPages && !strings.HasPrefix(token, "0") {
		return nil, &pb.PageResponse{NextPageToken: "0" + strings.TrimPrefix(token, "1")}, nil
	}
	l.descends = l.descends && order != "slot asc"
	l.narrow(condition, token[min(len(token), 1):])
	size = min(cmp.Or(size, 100), cmp.Or(s.ShortPages, 1000))
	counted, last := 0, 0
	for step := range l.hi - l.lo {
		i := l.lo + step
		if l.descends {
			i = l.hi - 1 - step
		}
		item := l.item(i)
		if l.scanned != nil && !l.scanned(item) {
			continue
		}
		if counted == size {
			return items, &pb.PageResponse{NextPageToken: "1" + l.key(last)}, nil
		}
		matches := condition.holds(item)
		if matches {
			items = append(items, item)
		}
		if matches || l.scanned != nil {
			counted, last = counted+1, i
		}
	}
	return items, nil, nil
}

// narrow leaves out what the condition rules out by order, and what earlier pages held.
func (l *listing[T]) narrow(condition term[T], sent string) {
	first := func(holds func(int) bool) int {
		return l.lo + sort.Search(l.hi-l.lo, func(i int) bool { return holds(l.lo + i) })
	}
	for _, from := range condition.from {
		l.lo = first(func(i int) bool { return from(l.item(i)) != 0 })
	}
	for _, until := range condition.until {
		l.hi = first(func(i int) bool { return until(l.item(i)) == 0 })
	}
	if sent != "" && l.descends {
		l.hi = first(func(i int) bool { return l.key(i) >= sent })
	} else if sent != "" {
		l.lo = first(func(i int) bool { return l.key(i) > sent })
	}
}
