package httpjson

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"

	"github.com/indexerd/indexerd/internal/source"
)

// The limits of one list. Its first page counts too.
const (
	mostPages    = 1000
	mostElements = 1_000_000
)

var errLongList = fmt.Errorf("it has more than %d elements, which is the limit", mostElements)

// A list is one in a block that the node may cut short, or serve in pages.
type list struct {
	path path
	// The block may state the list's length: at count, or as the numbers of the first and the last element.
	count, first, last path
	// more, unless nil, asks for the next page.
	more *question
	// pageSize, unless 0, is the length of every page but the last.
	pageSize int64
}

func (r *reader) newList(o listOptions) (list, error) {
	l := list{count: o.Count, first: o.First, last: o.Last, pageSize: o.PageSize}
	if err := l.path.UnmarshalText([]byte(o.Name)); err != nil {
		return l, o.At.Errorf("%w", err)
	}
	if err := r.checkSingle(o.At, l.path, l.count, l.first, l.last); err != nil {
		return l, err
	}
	switch {
	case (l.first == nil) != (l.last == nil), l.first != nil && l.count != nil:
		return l, o.At.Errorf("a list's length is stated by `count`, or by `first` and `last` together")
	case l.pageSize > 0 && (l.counted() || o.More == nil):
		return l, o.At.Get("page_size").Errorf("is for a list that has `more`, and no stated length")
	case o.More == nil && !l.counted():
		return l, o.At.Errorf("needs `count`, `first` and `last`, or `more`")
	case o.More == nil:
		return l, nil
	}
	placeholders := []string{"height", "block", "page", "offset", "last"}
	if l.counted() {
		placeholders = append(placeholders, "remaining")
	}
	more, err := r.newQuestion("more", o.More.At, o.More.requestOptions, placeholders...)
	if err != nil {
		return l, err
	}
	if !more.uses("page", "offset", "last") {
		return l, o.More.At.Errorf("the request must say which page it wants, with {page}, {offset} or {last.PATH}")
	}
	l.more = more
	return l, nil
}

func (l list) counted() bool { return l.count != nil || l.first != nil }

// stated returns the number of the list's first element, and the length that the block states, if it does.
func (l list) stated(root *node) (first, length int64, err error) {
	number := func(key string, p path) (int64, error) {
		n, err := root.at(p).scalar().Int()
		if err != nil || n < 0 {
			return 0, fmt.Errorf("there is no `%s` at %s: %s", key, p, root.explain(p))
		}
		return n, nil
	}
	if l.first != nil {
		first, firstErr := number("first", l.first)
		last, lastErr := number("last", l.last)
		return first, last - first + 1, cmp.Or(firstErr, lastErr)
	}
	if l.count == nil {
		return 0, 0, nil
	}
	if other := root.at(l.count); other.isList() {
		return 0, int64(other.length()), nil
	}
	length, err = number("count", l.count)
	return 0, length, err
}

// complete returns a block's JSON with the whole list in it.
func (l list) complete(ctx context.Context, endpoint *source.Endpoint, b block) (*node, error) {
	first, length, err := l.stated(b.root)
	if err != nil {
		return nil, err
	}
	found := b.root.at(l.path)
	if found == nil && l.counted() && length == 0 {
		return b.root, nil
	}
	if !found.isList() {
		return nil, fmt.Errorf("it is not a list: %s", b.root.explain(l.path))
	}
	root, got := b.root, int64(found.length())
	if max(got, length) > mostElements {
		return nil, source.Permanent(errLongList)
	}
	if l.more != nil && l.goesOn(got, got, length) {
		root, got, err = l.readPages(ctx, endpoint, b, first, length)
		if err != nil {
			return nil, err
		}
	}
	if l.counted() && got != length {
		return nil, fmt.Errorf("the node gave %d elements, but the block states %d", got, length)
	}
	return root, nil
}

// goesOn reports whether another page follows, from the length of the last page, of all pages so far, and of the whole list.
func (l list) goesOn(page, got, length int64) bool {
	if l.counted() {
		return got < length
	}
	return page >= max(l.pageSize, 1)
}

// readPages returns a block's JSON with all further pages added to the list, and the list's new length.
func (l list) readPages(ctx context.Context, endpoint *source.Endpoint, b block, first, length int64) (*node, int64, error) {
	all := pages{seed: maphash.MakeSeed(), seen: map[uint64]int{}}
	if _, err := all.add(b.root.at(l.path)); err != nil {
		return nil, 0, err
	}
	values := span{b.height, b.height}.scope()
	values.data["block"] = b.root
	for {
		if all.count == mostPages {
			return nil, 0, source.Permanent(fmt.Errorf("it has more than %d pages, which is the limit; ask for larger pages", mostPages))
		}
		values.numbers["page"] = int64(all.count + 1)
		values.numbers["offset"] = first + all.length
		values.numbers["remaining"] = length - all.length
		values.data["last"] = all.last
		page, err := l.askPage(ctx, endpoint, values)
		if err != nil {
			return nil, 0, fmt.Errorf("page %d, after %d elements: %w", all.count+1, all.length, err)
		}
		if err := holdPart(ctx, len(b.root.text)+len(all.elements), page); err != nil {
			return nil, 0, err
		}
		added, err := all.add(page)
		if err != nil {
			return nil, 0, err
		}
		if added == 0 || !l.goesOn(added, all.length, length) {
			root, err := b.root.replaceList(l.path, all.elements)
			return root, all.length, err
		}
	}
}

func (l list) askPage(ctx context.Context, endpoint *source.Endpoint, values scope) (*node, error) {
	if l.more.uses("last") && values.data["last"] == nil {
		return nil, errors.New("the list is empty, so `more` has no {last} to go on from")
	}
	answer, err := l.more.send(ctx, endpoint, values)
	if err != nil {
		return nil, err
	}
	// A null within an answer is an empty list, but an answer that is null says nothing.
	page := answer.at(l.more.path)
	if !page.isList() || answer.kind() == 'n' {
		return nil, fmt.Errorf("the answer to `more` is not a list, so check its `path`: %s", answer.explain(l.more.path))
	}
	return page, nil
}

// pages gathers the elements of a list.
type pages struct {
	count    int
	length   int64
	elements []byte // with commas between them
	last     *node
	seed     maphash.Seed
	// seen holds the page of each element, by the element's hash.
	seen map[uint64]int
}

// add refuses a page that overlaps an earlier one, as from a node that ignores the cursor. It returns the page's length.
func (p *pages) add(page *node) (added int64, err error) {
	p.count++
	for element := range page.parts() {
		if p.length == mostElements {
			return 0, source.Permanent(errLongList)
		}
		hash := maphash.Bytes(p.seed, element.text)
		earlier, repeats := p.seen[hash]
		if repeats && earlier < p.count {
			return 0, fmt.Errorf("page %d repeats an element of page %d; check the placeholders of `more`", p.count, earlier)
		}
		p.seen[hash] = p.count
		if p.length > 0 {
			p.elements = append(p.elements, ',')
		}
		p.elements = append(p.elements, element.text...)
		p.last = element
		p.length++
		added++
	}
	return added, nil
}
