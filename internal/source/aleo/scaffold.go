package aleo

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/aleo/syntax"
)

// Scaffold proposes a stream for each function and each mapping.
func (c *chain) Scaffold(ctx context.Context, hints source.Hints) (source.Scaffold, error) {
	if _, err := hints.OneAddress(); err != nil {
		return source.Scaffold{}, err
	}
	p, err := c.hinted(ctx, hints)
	if err != nil {
		return source.Scaffold{}, err
	}
	start, err := c.proposedStart(ctx, hints, p.ID)
	if err != nil {
		return source.Scaffold{}, err
	}
	var scaffold source.Scaffold
	propose := func(proposal source.Proposal, name string) {
		proposal.Start, proposal.Selector = start, [][2]string{{"program", p.ID}, {"name", name}}
		if hints.ABI != "" {
			proposal.Selector = append(proposal.Selector, [2]string{"abi", hints.ABI})
		}
		scaffold.Streams = append(scaffold.Streams, proposal)
	}
	for _, f := range p.Functions {
		propose(source.Proposal{Name: f.Name, Comment: fmt.Sprintf("Accepted calls of %s/%s", p.ID, f.Name)}, f.Name)
	}
	for _, m := range p.Mappings {
		propose(source.Proposal{Name: m.Name, State: true, Comment: fmt.Sprintf("The mapping %s/%s, from %s to %s", p.ID, m.Name, m.Key, m.Value)}, m.Name)
	}
	return scaffold, nil
}

func (c *chain) proposedStart(ctx context.Context, hints source.Hints, program string) (string, error) {
	if hints.Start != "" {
		return hints.Start, nil
	}
	if program == creditsID {
		// Its history is the whole chain's. The head is read only to find a wrong url now.
		_, err := c.Head(ctx)
		if source.Classify(err).Permanent {
			return "", err
		}
		return "latest", nil
	}
	if hints.ABI == "" {
		return c.deployHeight(ctx, program)
	}
	head, err := c.Head(ctx)
	if err != nil {
		return "", err
	}
	_, err = c.programText(ctx, program)
	if lacksProgram(err) {
		return fmt.Sprint(head.Latest), nil // its deployment lies ahead
	}
	return c.deployHeight(ctx, program)
}

func (c *chain) hinted(ctx context.Context, hints source.Hints) (*syntax.Program, error) {
	text, err := c.hintedText(ctx, hints)
	if err != nil {
		return nil, err
	}
	p, err := syntax.ParseProgram(text)
	if err == nil && hints.Program != "" && p.ID != hints.Program {
		return nil, fmt.Errorf("the program text is of %s, not of %s", p.ID, hints.Program)
	}
	return p, err
}

func (c *chain) hintedText(ctx context.Context, hints source.Hints) (string, error) {
	path := hints.ABI
	switch {
	case path != "":
		if !filepath.IsAbs(path) {
			path = filepath.Join(hints.Dir, path)
		}
		text, err := config.ReadText(path)
		return string(text), err
	case hints.Program == creditsID:
		return creditsInterface, nil
	case syntax.IsProgramID(hints.Program):
		return c.programText(ctx, hints.Program)
	}
	return "", errors.New("give a program's id with --program, such as token_registry.aleo, or its text with --abi")
}
