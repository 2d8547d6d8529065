package aleo

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/aleo/syntax"
	"github.com/indexerd/indexerd/internal/value"
)

// credits.aleo is part of the protocol: it has no deployment and no editions.
const creditsID = "credits.aleo"

//go:embed credits.aleo
var creditsInterface string

// A library finds the programs that one selector needs: in its `abi` file or beside that, or else on the node.
type library struct {
	chain    *chain
	selector source.Selector
	loaded   map[string]*syntax.Program
}

// begin does what opening either kind of feed starts with.
func (c *chain) begin(ctx context.Context, selector source.Selector) (*library, source.Info, error) {
	lib := &library{chain: c, selector: selector, loaded: map[string]*syntax.Program{}}
	info := source.Info{IDs: value.NeverHex, Linked: true, Page: batchHeights}
	program, err := lib.programID(selector.Section)
	if c.CallList && program != creditsID {
		info.Page = listedBatchHeights
	}
	if err != nil || selector.HasStart || program == creditsID {
		return lib, info, err
	}
	height, err := selector.Recall(ctx, "deploy height of "+program, func(ctx context.Context) ([]byte, error) {
		height, err := c.deployHeight(ctx, program)
		return []byte(height), err
	})
	if err == nil {
		info.Start, err = strconv.ParseInt(string(height), 10, 64)
	}
	return lib, info, err
}

// shortChain is the most blocks that are walked for want of a program's deployment, which a development network may not have.
const shortChain = 10_000

func (c *chain) deployHeight(ctx context.Context, program string) (string, error) {
	height, err := c.askOnce(ctx, "deploy height of "+program, func(n node) (string, error) {
		height, err := n.deployHeight(ctx, program)
		return fmt.Sprint(height), err
	})
	if err == nil {
		return height, nil
	}
	_, unknown := c.programText(ctx, program)
	if unknown != nil {
		return "", unknown
	}
	head, down := c.Head(ctx)
	if down == nil && head.Latest <= shortChain {
		return "0", nil
	}
	return "", fmt.Errorf("the node does not tell where %s was deployed, so give the stream a start, or init --start: %w", program, err)
}

func (c *chain) programText(ctx context.Context, program string) (string, error) {
	return c.askOnce(ctx, "text of "+program, func(n node) (string, error) { return n.programText(ctx, program) })
}

// programID returns the program of a selector, or of one of its triggers.
func (l *library) programID(at config.Section) (string, error) {
	at = at.Get("program")
	if !at.Present() {
		at = l.selector.Section.Get("program")
	}
	if !syntax.IsProgramID(at.Text()) {
		return "", at.Errorf("%q is not a program id: lower-case letters, digits and _, followed by .aleo", at.Text())
	}
	return at.Text(), nil
}

// function returns the function that a selector or a trigger names, with its types resolved.
func (l *library) function(ctx context.Context, at config.Section) (*syntax.Function, error) {
	id, err := l.programID(at)
	if err != nil {
		return nil, err
	}
	p, err := l.load(ctx, id)
	if err != nil {
		return nil, err
	}
	f, err := pick(at, id+" has no function", p.Functions, func(f *syntax.Function) string { return f.Name })
	if err != nil {
		return nil, err
	}
	for _, parameters := range [][]syntax.Parameter{f.Inputs, f.Outputs, f.Finalize} {
		for i, parameter := range parameters {
			if parameter.Mode == syntax.Public {
				if err := l.resolve(ctx, p, &parameters[i].Type); err != nil {
					return nil, err
				}
			}
		}
	}
	return f, nil
}

// mapping returns the program of the selector, and the mapping that it names, with its types resolved.
func (l *library) mapping(ctx context.Context, id string) (*syntax.Program, *syntax.Mapping, error) {
	p, err := l.load(ctx, id)
	if err != nil {
		return nil, nil, err
	}
	m, err := pick(l.selector.Section, id+" has no mapping", p.Mappings, func(m *syntax.Mapping) string { return m.Name })
	if err != nil {
		return nil, nil, err
	}
	if err := l.resolve(ctx, p, &m.Key); err != nil {
		return nil, nil, err
	}
	return p, m, l.resolve(ctx, p, &m.Value)
}

// pick returns the declaration that has a section's `name`.
func pick[T any](at config.Section, missing string, declarations []*T, nameOf func(*T) string) (*T, error) {
	name := at.Get("name")
	var known []string
	for _, d := range declarations {
		if nameOf(d) == name.Text() {
			return d, nil
		}
		known = append(known, nameOf(d))
	}
	return nil, name.Errorf("%s %q; %s", missing, name.Text(), config.Suggest(name.Text(), known))
}

func (l *library) resolve(ctx context.Context, p *syntax.Program, t *syntax.Type) (err error) {
	var loadErr error
	*t, err = p.Resolve(*t, func(id string) (imported *syntax.Program, _ error) {
		imported, loadErr = l.load(ctx, id)
		return imported, loadErr
	})
	if err != nil && loadErr == nil {
		return l.selector.Section.Errorf("%w", err)
	}
	return err
}

// loadHashedImports reads the programs whose structs go into the hashed keys of a mapping.
func (l *library) loadHashedImports(ctx context.Context, p *syntax.Program, mapping string) (loadErr error) {
	load := func(id string) (imported *syntax.Program, _ error) {
		imported, loadErr = l.load(ctx, id)
		return imported, loadErr
	}
	for _, function := range p.Functions {
		for _, w := range function.Writes {
			for _, key := range w.Keys {
				if w.Mapping == mapping && loadErr == nil {
					_, _ = key.Resolve(p, load) // any other failure leaves the key unknown, which the plan warns of
				}
			}
		}
	}
	return loadErr
}

func (l *library) load(ctx context.Context, id string) (*syntax.Program, error) {
	if l.loaded[id] != nil {
		return l.loaded[id], nil
	}
	text, at, err := l.file(id)
	switch {
	case err != nil || text != nil:
	case id == creditsID:
		text = []byte(creditsInterface)
	default:
		text, err = l.selector.Recall(ctx, "text of "+id, func(ctx context.Context) ([]byte, error) {
			text, err := l.chain.programText(ctx, id)
			return []byte(text), err
		})
	}
	if err != nil {
		return nil, err
	}
	p, err := syntax.ParseProgram(string(text))
	switch {
	case err != nil:
		return nil, at.Errorf("the text of %s: %w", id, err)
	case p.ID != id:
		return nil, at.Errorf("the text is of %s, not of %s", p.ID, id)
	}
	l.loaded[id] = p
	return p, nil
}

// file returns a program's text if the user has it, and the place to blame for the text.
func (l *library) file(id string) ([]byte, config.Section, error) {
	abi, program := l.selector.Section.Get("abi"), l.selector.Section.Get("program")
	if !abi.Present() {
		return nil, program, nil
	}
	if id == program.Text() {
		text, err := abi.ReadFile()
		return append([]byte{}, text...), abi, err // an empty file is still the text
	}
	for _, dir := range []string{"", "imports"} {
		text, err := abi.ReadPath(filepath.Join(filepath.Dir(abi.Path()), dir, id))
		if !errors.Is(err, fs.ErrNotExist) {
			return text, abi, err
		}
	}
	return nil, program, nil
}
