package evm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/evm/abi"
	"github.com/indexerd/indexerd/internal/source/jsonrpc"
)

// Scaffold proposes a stream for each event of an ABI, and of its children's, from the contracts' first block if the node can tell it.
func (c *chain) Scaffold(ctx context.Context, hints source.Hints) (source.Scaffold, error) {
	contracts, err := checkHints(hints)
	if err != nil {
		return source.Scaffold{}, err
	}
	var scaffold source.Scaffold
	events, err := proposeEvents(&scaffold, hints.Dir, hints.ABI, source.Proposal{Addresses: hints.Addresses})
	if err != nil {
		return source.Scaffold{}, err
	}
	if hints.ChildABI != "" {
		if err := proposeChildren(&scaffold, hints, events); err != nil {
			return source.Scaffold{}, err
		}
	}
	if len(contracts) > 0 && hints.Start == "" {
		start, warnings := c.proposeStart(ctx, contracts)
		scaffold.Warnings = append(scaffold.Warnings, warnings...)
		for i := range scaffold.Streams {
			scaffold.Streams[i].Start = start
		}
	}
	hasChosen := c.cfg.At.Get("follow").Present() || c.FinalityDepth != nil
	if !hasChosen && c.isForDevelopment(ctx) {
		scaffold.Settings = map[string]string{"follow": "latest"}
	}
	return scaffold, nil
}

// checkHints returns the hinted contracts, sorted.
func checkHints(hints source.Hints) ([]address, error) {
	switch {
	case hints.Program != "":
		return nil, errors.New("an EVM contract is named by --address, not --program")
	case hints.ABI == "":
		return nil, errors.New("an EVM node does not know a contract's events; give --abi with its ABI file or build artifact")
	case len(hints.Children) > 0 && hints.ChildABI == "":
		return nil, errors.New("--child needs --child-abi, with the ABI of the factory's children")
	}
	contracts := make([]address, len(hints.Addresses))
	for i, text := range hints.Addresses {
		if err := abi.ParseHex(contracts[i][:], text); err != nil {
			return nil, fmt.Errorf("--address: %w", err)
		}
	}
	slices.SortFunc(contracts, compareAddresses)
	return slices.Compact(contracts), nil
}

// proposeEvents adds a stream like common for each event of an ABI file, and returns the events of those streams.
func proposeEvents(scaffold *source.Scaffold, dir, file string, common source.Proposal) ([]proposedEvent, error) {
	declarations, err := readABI(dir, file)
	if err != nil {
		return nil, err
	}
	takesAnyContract := len(common.Addresses)+len(common.Parents) == 0
	var proposed []proposedEvent
	var invalid error
	overloads := map[string]int{}
	for _, d := range declarations {
		event, err := d.Compile()
		if err != nil {
			scaffold.Warnings = append(scaffold.Warnings, fmt.Sprintf("the event %s gets no stream: %v", d.Name, err))
			invalid = fmt.Errorf("%s: %w", file, err)
			continue
		}
		_, ambiguity := lookalikes(event, declarations)
		isRepeated := slices.ContainsFunc(proposed, func(other proposedEvent) bool { return other.String() == event.String() })
		if isRepeated || event.Anonymous && (takesAnyContract || ambiguity != nil) {
			continue
		}
		proposed = append(proposed, proposedEvent{Event: event, inputs: d.Inputs})
		name := event.Name
		if _, err := pick(declarations, name); err != nil {
			name = event.String()
		}
		stream := common
		stream.Name += event.Name
		stream.Comment = event.String()
		stream.Selector = [][2]string{{"abi", file}, {"name", name}}
		overloads[event.Name]++
		if overloads[event.Name] > 1 {
			stream.Name += "_" + strconv.Itoa(overloads[event.Name])
		}
		scaffold.Streams = append(scaffold.Streams, stream)
	}
	if len(proposed) == 0 {
		return nil, cmp.Or(invalid, fmt.Errorf("%s has only anonymous events, which need --address and layouts that differ", file))
	}
	return proposed, nil
}

type proposedEvent struct {
	*abi.Event
	inputs []abi.Parameter
}

// proposeChildren adds streams for the children of a factory, whose events are those of the scaffold so far.
// They are named after their ABI's file, since a child often has events like its factory's.
func proposeChildren(scaffold *source.Scaffold, hints source.Hints, events []proposedEvent) error {
	var choices []string
	parents := map[string][]source.ProposedParent{}
	for stream, event := range events {
		for i, field := range event.Shape().Fields {
			if event.inputs[i].Type != "address" {
				continue
			}
			choice := event.Name + "." + field.Name
			if parents[choice] == nil {
				choices = append(choices, choice)
			}
			parents[choice] = append(parents[choice], source.ProposedParent{Stream: stream, Field: field.Name})
		}
	}
	chosen := hints.Children
	switch {
	case len(choices) == 0:
		return fmt.Errorf("no event of %s has an address among its inputs, so none can name a child", hints.ABI)
	case len(chosen) == 0 && len(choices) > 1:
		return fmt.Errorf("say with --child which input names the children: %s", strings.Join(choices, " or "))
	case len(chosen) == 0:
		chosen = choices
	}
	contract, _, _ := strings.Cut(filepath.Base(hints.ChildABI), ".")
	common := source.Proposal{Name: contract + "_"}
	for _, choice := range chosen {
		if parents[choice] == nil {
			return fmt.Errorf("--child: %s has no address input %q; %s", hints.ABI, choice, config.Suggest(choice, choices))
		}
		common.Parents = append(common.Parents, parents[choice]...)
	}
	_, err := proposeEvents(scaffold, hints.Dir, hints.ChildABI, common)
	return err
}

// A development node that forks a live chain has that chain's id, but still tells its own name.
var developmentClient = regexp.MustCompile(`(?i)^(anvil|hardhat|ganache)`)

// isForDevelopment reports whether the node is one that mines on demand, so that nothing becomes final by itself.
func (c *chain) isForDevelopment(ctx context.Context) bool {
	var id int64
	var client string
	// A node that does not answer is taken for a live one, for which the default is right.
	_ = c.try(ctx, func(n *node) error {
		id = n.id.Load()
		err := n.send(ctx, &jsonrpc.Call{Method: "web3_clientVersion", Result: &client})
		if isRefusal(err) {
			return source.Refused(err)
		}
		return err
	})
	return developmentChains[id] || developmentClient.MatchString(client)
}

func readABI(dir, file string) ([]abi.Declaration, error) {
	path := file
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	text, err := config.ReadText(path)
	if err != nil {
		return nil, err
	}
	declarations, err := abi.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return declarations, nil
}

// proposeStart returns a start below which the node has shown that some contracts have no logs, or else none.
// Where code first appears is only a guess: the node may have pruned older state, or a contract may have been deployed twice.
func (c *chain) proposeStart(ctx context.Context, contracts []address) (start string, warnings []string) {
	const maxFetches = 32
	guess := int64(math.MaxInt64)
	for _, contract := range contracts {
		height, err := c.deployedAt(ctx, contract)
		if err != nil {
			return "", nil // most nodes keep no old state
		}
		guess = min(guess, height)
	}
	everyEvent := &feed{chain: c, addresses: contracts}
	from := int64(0)
	for fetches := 0; from < guess && fetches < maxFetches; fetches++ {
		batch, err := everyEvent.Fetch(ctx, source.Request{From: from, To: guess - 1, Final: true})
		if err != nil {
			break
		}
		if len(batch.Records) > 0 {
			return strconv.FormatInt(batch.Records[0].Height, 10), nil
		}
		from = batch.Seal.Height + 1
	}
	if from < guess {
		return "", []string{fmt.Sprintf("the node first shows the contract's code in block %d, but not that there are no logs before it; "+
			"if that block deployed the contract, save time with `start: %[1]d`", guess)}
	}
	return strconv.FormatInt(guess, 10), nil
}

// deployedAt bisects for the first block in which an address has code.
func (c *chain) deployedAt(ctx context.Context, contract address) (height int64, err error) {
	head, err := c.Head(ctx)
	if err != nil {
		return 0, err
	}
	without, with := int64(-1), head.Latest+1
	for with-without > 1 {
		middle := (with + without) / 2
		var code string
		err := c.try(ctx, func(n *node) error {
			err := n.send(ctx, &jsonrpc.Call{Method: "eth_getCode", Params: []any{contract, quantity(middle)}, Result: &code})
			if isRefusal(err) {
				return source.Refused(err)
			}
			return err
		})
		if err != nil {
			return 0, err
		}
		if len(code) > len("0x") {
			with = middle
		} else {
			without = middle
		}
	}
	if with > head.Latest {
		return 0, errors.New("no contract is there")
	}
	return with, nil
}
