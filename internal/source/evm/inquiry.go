package evm

import (
	"fmt"
	"slices"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/evm/abi"
	"github.com/indexerd/indexerd/internal/value"
)

const (
	readsRoot = "reads"
	itemRoot  = "item"
)

// A recordInquiry is a stream's `with` and `reads`. It works on decoded records, of any kind.
type recordInquiry struct {
	chain *chain
	with  []*attachment
	// reads are in the config's order, and plan has each after those that it uses.
	reads, plan []*read
	// each is the stream's, or nil.
	each value.Path
	// roots name the fields of an extended record, and readNames those of its `reads`.
	roots, readNames []string
}

// inquire adds a selector's `with` and `reads`, if it has any, to the description of its feed.
func (c *chain) inquire(selector source.Selector, info *source.Info) error {
	var s selection
	if err := selector.Section.Decode(&s); err != nil {
		return err
	}
	if len(s.With) == 0 && len(s.Reads) == 0 {
		return nil
	}
	in := &recordInquiry{chain: c}
	if err := in.selectAttachments(selector.Section.Get("with"), info.AlwaysTx); err != nil {
		return err
	}
	info.Shape.Fields = slices.Clone(info.Shape.Fields)
	for _, a := range in.with {
		info.Shape.Fields = append(info.Shape.Fields, value.Field{Name: a.name, Type: a.shape})
		info.DecodeKey += "; " + a.subject()
	}
	if len(s.Reads) > 0 {
		if err := in.selectReads(s.Reads, selector.Each, info); err != nil {
			return err
		}
	}
	in.roots = info.Shape.Names()
	info.Inquiry = in
	return nil
}

func (in *recordInquiry) selectAttachments(section config.Section, hasTransactions bool) error {
	names := make([]string, len(attachments))
	for i, a := range attachments {
		names[i] = a.name
	}
	wanted := map[*attachment]bool{}
	for _, item := range section.Items() {
		i := slices.Index(names, item.Text())
		if i < 0 {
			return item.Errorf("cannot be %q; %s", item.Text(), config.Suggest(item.Text(), names))
		}
		if attachments[i] != withBlock && !hasTransactions {
			return item.Errorf("these records belong to no transaction")
		}
		wanted[attachments[i]] = true
	}
	in.with = slices.DeleteFunc(slices.Clone(attachments), func(a *attachment) bool { return !wanted[a] })
	return nil
}

func (in *recordInquiry) selectReads(selections []readSelection, each string, info *source.Info) error {
	var results []value.Field
	for _, s := range selections {
		function, err := s.function()
		if err != nil {
			return err
		}
		in.reads = append(in.reads, &read{name: s.Name, place: len(in.reads), function: function, gas: s.Gas, at: s.At})
		in.readNames = append(in.readNames, s.Name)
		results = append(results, value.Field{Name: s.Name, Type: function.ResultShape()})
	}
	info.Shape.Fields = append(info.Shape.Fields, value.Field{Name: readsRoot, Type: value.StructOf(results...)})
	shape := in.scopeOf(info.Shape, each)
	for i, r := range in.reads {
		if err := r.selectOperands(selections[i], shape); err != nil {
			return err
		}
	}
	for _, r := range in.reads {
		if err := in.schedule(r, nil); err != nil {
			return err
		}
	}
	var spellings []string
	for _, r := range in.reads {
		spellings = append(spellings, r.String())
		if r.perItem {
			spellings = append(spellings, fmt.Sprintf("%s is for each of %s", r.name, in.each))
		}
	}
	slices.Sort(spellings) // the order of keys has no meaning
	for _, spelling := range spellings {
		info.DecodeKey += "; " + spelling
	}
	return nil
}

// scopeOf returns the shape in which a read's paths are found. A mistake in `each` is left for the table's plan to report.
func (in *recordInquiry) scopeOf(record value.Type, each string) value.Type {
	if each == "" {
		return record
	}
	in.each, _ = value.ParsePath(each)
	list, _ := record.At(in.each)
	item := value.Field{Name: itemRoot}
	if list.Elem != nil {
		item.Type = *list.Elem
	}
	return value.StructOf(append(slices.Clone(record.Fields), item)...)
}

// schedule puts a read into the plan, after the reads that it uses. users are those that are waiting for it.
func (in *recordInquiry) schedule(r *read, users []*read) error {
	if slices.Contains(in.plan, r) {
		return nil
	}
	if slices.Contains(users, r) {
		return r.at.Errorf("needs its own result")
	}
	paths := r.operands.paths()
	r.perItem = slices.ContainsFunc(paths, isOfItem)
	if r.perItem {
		paths = append(paths, in.each)
	}
	for _, used := range in.reads {
		if !slices.ContainsFunc(paths, used.isReachedBy) {
			continue
		}
		if err := in.schedule(used, append(users, r)); err != nil {
			return err
		}
		r.perItem = r.perItem || used.perItem
	}
	in.plan = append(in.plan, r)
	return nil
}

func isOfItem(path value.Path) bool {
	return path[0] == itemRoot || slices.Contains(path, value.ItemStep)
}

func (in *recordInquiry) Columns() []source.Column {
	var columns []source.Column
	for _, r := range in.reads {
		columns = append(columns, source.Column{Name: r.name, Path: r.path()})
	}
	return columns
}

func (in *recordInquiry) PerItem() []value.Path {
	var paths []value.Path
	for _, r := range in.reads {
		if r.perItem {
			paths = append(paths, r.path())
		}
	}
	return paths
}

func (in *recordInquiry) Extend(height int64, record source.Record, answers *source.Answers) (source.Record, error) {
	at := blockAnswers{height: height, answers: answers}
	if err := abi.ParseHex(at.block[:], record.Value.Field("block_hash").String()); err != nil {
		return record, fmt.Errorf("block_hash: %w", err)
	}
	fields := slices.Clone(record.Value.Items())
	for _, a := range in.with {
		object, err := a.find(at, record.Tx)
		if err != nil {
			return record, fmt.Errorf("%s: %w", a.name, err)
		}
		fields = append(fields, object)
	}
	// The results are filled in below, so that each read sees those before it.
	results := make([]value.Value, len(in.reads))
	if len(in.reads) > 0 {
		fields = append(fields, value.OfStruct(in.readNames, results))
	}
	record.Value = value.OfStruct(in.roots, fields)
	err := in.readAll(at, pathScope{record: record.Value}, results)
	if err != nil {
		return record, err
	}
	return record, in.readItems(at, record.Value, results)
}

// readAll sets the results of the reads that are made for one item, or without an item those made once for the record.
func (in *recordInquiry) readAll(at blockAnswers, within pathScope, results []value.Value) error {
	for _, r := range in.plan {
		if r.perItem != within.hasItem {
			continue
		}
		result, err := r.find(at, within)
		if err != nil {
			return fmt.Errorf("%s: %w", r.path(), err)
		}
		results[r.place] = result
	}
	return nil
}

// readItems gives each read that depends on the item a list of results.
func (in *recordInquiry) readItems(at blockAnswers, record value.Value, results []value.Value) error {
	if !slices.ContainsFunc(in.reads, func(r *read) bool { return r.perItem }) {
		return nil
	}
	items, err := record.At(in.each)
	if err != nil {
		return err
	}
	lists := make([][]value.Value, len(in.reads))
	for position, item := range items.Items() {
		if err := in.readAll(at, pathScope{record: record, hasItem: true, item: item, position: position}, results); err != nil {
			return err
		}
		for i, result := range results {
			lists[i] = append(lists[i], result)
		}
	}
	for i, r := range in.reads {
		if r.perItem {
			results[i] = value.OfList(lists[i])
		}
	}
	return nil
}

// blockAnswers finds answers about one block. The detail of each question begins with the block's hash.
type blockAnswers struct {
	height  int64
	block   hash
	answers *source.Answers
}

// find gives no bytes for an answer that is lacking.
func (b blockAnswers) find(subject string, rest []byte) []byte {
	answer, _ := b.answers.Find(source.Question{Height: b.height, Subject: subject, Detail: string(b.block[:]) + string(rest)})
	return answer
}

// splitDetail is the inverse of blockAnswers.find.
func splitDetail(q source.Question) (block hash, rest []byte) {
	detail := []byte(q.Detail)
	return hash(detail), detail[len(block):]
}
