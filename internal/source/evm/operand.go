package evm

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/value"
)

// An operand is a read's address or argument: a path, a literal, or a list of operands.
type operand struct {
	path    value.Path
	kind    value.Kind // of what the path leads to
	literal string
	isList  bool
	parts   []operand
}

// parseOperand takes text for a path if it begins with a root of the record.
func parseOperand(section config.Section, shape value.Type) (operand, error) {
	switch {
	case !section.Present():
		return operand{}, section.Errorf("has no value")
	case section.IsList():
		return parseOperands(section.Items(), func(item config.Section) (operand, error) { return parseOperand(item, shape) })
	case section.IsMapping():
		var forced struct {
			Value config.Section `yaml:"value"`
		}
		if err := section.Decode(&forced); err != nil {
			return operand{}, err
		}
		return parseLiteral(forced.Value)
	}
	root := section.Text()
	end := strings.IndexAny(root, ".[")
	if end >= 0 {
		root = root[:end]
	}
	switch {
	case slices.Contains(shape.Names(), root):
		return parsePathOperand(section, shape)
	case root == itemRoot:
		return operand{}, section.Errorf("item is the element of `each`, and the stream has no `each`")
	case slices.ContainsFunc(attachments, func(a *attachment) bool { return a.name == root }):
		return operand{}, section.Errorf("the record has no %s; add it to `with`, or write a literal as {value: …}", root)
	}
	return parseLiteral(section)
}

func parseLiteral(section config.Section) (operand, error) {
	if !section.Present() || section.IsMapping() {
		return operand{}, section.Errorf("must be a single value or a list")
	}
	if section.IsList() {
		return parseOperands(section.Items(), parseLiteral)
	}
	return operand{literal: section.Text()}, nil
}

func parseOperands(items []config.Section, parse func(config.Section) (operand, error)) (operand, error) {
	list := operand{isList: true}
	for _, item := range items {
		part, err := parse(item)
		if err != nil {
			return list, err
		}
		list.parts = append(list.parts, part)
	}
	return list, nil
}

func parsePathOperand(section config.Section, shape value.Type) (operand, error) {
	path, err := value.ParsePath(section.Text())
	if err != nil {
		return operand{}, section.Errorf("%v", err)
	}
	if isOfItem(path) && !slices.Contains(shape.Names(), itemRoot) {
		return operand{}, section.Errorf("[%s] is the position in `each`, and the stream has no `each`", value.ItemStep)
	}
	found, err := shape.At(path)
	missing, isMissing := errors.AsType[*value.MissingField](err)
	if isMissing {
		return operand{}, section.Errorf("%v; %s", err, config.Suggest(missing.Name, missing.Known))
	}
	if err != nil {
		return operand{}, section.Errorf("%v", err)
	}
	return operand{path: path, kind: found.Kind}, nil
}

func (o operand) paths() []value.Path {
	if o.path != nil {
		return []value.Path{o.path}
	}
	var all []value.Path
	for _, part := range o.parts {
		all = append(all, part.paths()...)
	}
	return all
}

func (o operand) String() string {
	switch {
	case o.path != nil:
		return o.path.String()
	case o.isList:
		return "[" + strings.Join(texts(o.parts), ", ") + "]"
	}
	return strconv.Quote(o.literal)
}

// A pathScope is what paths are found in: a record, and perhaps one element of its `each`.
type pathScope struct {
	record, item value.Value
	hasItem      bool
	position     int
}

// in returns the operand's value. A list with a null in it is null.
func (o operand) in(s pathScope) (value.Value, error) {
	if o.path != nil {
		return s.at(o.path)
	}
	if !o.isList {
		return value.OfText(o.literal), nil
	}
	items := make([]value.Value, len(o.parts))
	for i, part := range o.parts {
		item, err := part.in(s)
		if err != nil || item.IsNull() {
			return value.Value{}, err
		}
		items[i] = item
	}
	return value.OfList(items), nil
}

func (s pathScope) at(path value.Path) (value.Value, error) {
	if !s.hasItem {
		return s.record.At(path)
	}
	path = slices.Clone(path)
	for i, step := range path {
		if step == value.ItemStep {
			path[i] = value.Step(strconv.Itoa(s.position))
		}
	}
	if path[0] == itemRoot {
		return s.item.At(path[1:])
	}
	return s.record.At(path)
}
