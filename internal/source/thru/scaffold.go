package thru

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/thru/abi"
)

// lastWord is all of a package's name, which is a stranger's text, that goes into a file's.
var lastWord = regexp.MustCompile(`\w{1,64}$`)

// Scaffold proposes a stream for each event and each kind of account in a program's ABI, or failing those for each instruction.
// Without a file it reads the published ABI, from the hinted address if there is one.
func (c *chain) Scaffold(ctx context.Context, hints source.Hints) (source.Scaffold, error) {
	if hints.Program == "" {
		return source.Scaffold{}, errors.New("--program is needed: the address of the program to index")
	}
	if _, err := abi.ParseAddress(hints.Program); err != nil {
		return source.Scaffold{}, fmt.Errorf("--program: %w", err)
	}
	var scaffold source.Scaffold
	name, path := hints.ABI, hints.ABI
	if !filepath.IsAbs(path) {
		path = filepath.Join(hints.Dir, cmp.Or(name, "the published ABI"))
	}
	text, err := c.scaffoldText(ctx, hints, path)
	if err != nil {
		return scaffold, err
	}
	file, err := abi.Parse(path, text, abi.Loader{Read: config.ReadText, Published: func(i abi.Import) ([]byte, error) { return c.published(ctx, i) }})
	if err != nil {
		return scaffold, err
	}
	if name == "" {
		name = cmp.Or(lastWord.FindString(file.Package), "program") + ".abi.yaml"
		scaffold.Files = map[string][]byte{name: text}
	}
	selector := [][2]string{{"program", hints.Program}, {"abi", name}}
	events, eventsErr := propose(file, file.EventsRoot, source.Proposal{Comment: "A row for each %s event.", Selector: selector})
	accounts, accountsErr := propose(file, file.AccountRoot, source.Proposal{Comment: "The current state of each %s account.", Selector: selector, State: true})
	if err := cmp.Or(eventsErr, accountsErr); err != nil {
		return scaffold, err
	}
	for i, a := range accounts {
		if slices.ContainsFunc(events, func(e source.Proposal) bool { return e.Name == a.Name }) {
			accounts[i].Name += "_account"
		}
	}
	scaffold.Streams = append(events, accounts...)
	if len(scaffold.Streams) == 0 {
		selector = append(selector, [2]string{"kind", "transaction"})
		scaffold.Streams, err = propose(file, file.InstructionRoot, source.Proposal{Comment: "A row for each %s instruction.", Selector: selector})
		if err != nil {
			return scaffold, err
		}
	}
	if len(scaffold.Streams) == 0 {
		return scaffold, fmt.Errorf("%s defines no events, account-root or instruction-root among its root-types; write a stream with `type`, for which %s", name, config.Suggest("", file.Types()))
	}
	if hints.ABI == "" && hints.Start == "" {
		err = c.startAtFirstBlock(ctx, scaffold.Streams)
	}
	return scaffold, err
}

// startAtFirstBlock gives event streams a start if the node lacks the chain's early slots, so that they run unedited.
func (c *chain) startAtFirstBlock(ctx context.Context, proposals []source.Proposal) error {
	var first int64
	err := c.try(ctx, func(n *node) (err error) {
		first, err = n.firstSlot(ctx)
		return err
	})
	if err != nil || first == 0 {
		return err
	}
	for i := range proposals {
		p := &proposals[i]
		if !p.State {
			p.Start = strconv.FormatInt(first, 10)
			p.Comment += " The node has no slot before this start."
		}
	}
	return nil
}

func (c *chain) scaffoldText(ctx context.Context, hints source.Hints, path string) ([]byte, error) {
	address, err := hints.OneAddress()
	if err != nil {
		return nil, err
	}
	if hints.ABI != "" {
		return config.ReadText(path)
	}
	where := abi.Import{Address: hints.Program}
	if address != "" {
		where = abi.Import{Address: address, Target: "abi"}
	}
	text, err := c.published(ctx, where)
	if errors.Is(err, errUnpublished) {
		err = fmt.Errorf("%w; give the ABI's file with --abi, or the account that holds it with --address", err)
	}
	return text, err
}

// propose fills in a template for each variant of a root, or for the root itself if it has none.
func propose(file *abi.File, root string, template source.Proposal) (proposals []source.Proposal, err error) {
	if !file.Has(root) {
		return nil, nil
	}
	variants, err := file.Variants(root)
	if err != nil {
		return nil, err
	}
	if len(variants) == 0 {
		variants = []string{""}
	}
	for _, variant := range variants {
		if _, err := file.Compile(root, variant); err != nil {
			return nil, err
		}
		p := template
		p.Name = cmp.Or(variant, root)
		p.Comment = fmt.Sprintf(template.Comment, p.Name)
		if variant != "" {
			p.Selector = append(slices.Clip(p.Selector), [2]string{"name", variant})
		}
		proposals = append(proposals, p)
	}
	return proposals, nil
}
