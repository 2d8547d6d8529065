package evm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/evm/abi"
	"github.com/indexerd/indexerd/internal/source/jsonrpc"
)

// Scaffold proposes a stream for each event of an ABI, from the contract's first block if the node can tell it.
func (c *chain) Scaffold(ctx context.Context, hints source.Hints) (source.Scaffold, error) {
	declarations, err := readHintedABI(hints)
	if err != nil {
		return source.Scaffold{}, err
	}
	var scaffold source.Scaffold
	var common source.Proposal
	if hints.Address != "" {
		var contract address
		if err := abi.ParseHex(contract[:], hints.Address); err != nil {
			return source.Scaffold{}, fmt.Errorf("--address: %w", err)
		}
		common.Selector = [][2]string{{"address", hints.Address}}
		if hints.Start == "" {
			common.Start, scaffold.Warnings = c.proposeStart(ctx, contract)
		}
	}
	var proposed []string
	var invalid error
	overloads := map[string]int{}
	for _, d := range declarations {
		event, err := d.Compile()
		if err != nil {
			scaffold.Warnings = append(scaffold.Warnings, fmt.Sprintf("the event %s gets no stream: %v", d.Name, err))
			invalid = fmt.Errorf("%s: %w", hints.ABI, err)
			continue
		}
		_, ambiguity := lookalikes(event, declarations)
		if slices.Contains(proposed, event.String()) || event.Anonymous && (hints.Address == "" || ambiguity != nil) {
			continue
		}
		proposed = append(proposed, event.String())
		stream, name := common, event.Name
		stream.Name, stream.Comment = event.Name, event.String()
		if _, err := pick(declarations, name); err != nil {
			name = event.String()
		}
		if overloads[event.Name]++; overloads[event.Name] > 1 {
			stream.Name += "_" + strconv.Itoa(overloads[event.Name])
		}
		stream.Selector = slices.Concat(common.Selector, [][2]string{{"abi", hints.ABI}, {"name", name}})
		scaffold.Streams = append(scaffold.Streams, stream)
	}
	if len(scaffold.Streams) == 0 {
		return scaffold, cmp.Or(invalid, fmt.Errorf("%s has only anonymous events, which need --address and layouts that differ", hints.ABI))
	}
	return scaffold, nil
}

func readHintedABI(hints source.Hints) ([]abi.Declaration, error) {
	if hints.Program != "" {
		return nil, errors.New("an EVM contract is named by --address, not --program")
	}
	if hints.ABI == "" {
		return nil, errors.New("an EVM node does not know a contract's events; give --abi with its ABI file or build artifact")
	}
	path := hints.ABI
	if !filepath.IsAbs(path) {
		path = filepath.Join(hints.Dir, path)
	}
	text, err := config.ReadText(path)
	if err != nil {
		return nil, err
	}
	declarations, err := abi.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", hints.ABI, err)
	}
	return declarations, nil
}

// proposeStart returns a start below which the node has shown that a contract has no logs, or else none.
// Where its code first appears is only a guess: the node may have pruned older state, or the contract may have been deployed twice.
func (c *chain) proposeStart(ctx context.Context, contract address) (start string, warnings []string) {
	const maxFetches = 32
	guess, err := c.deployedAt(ctx, contract)
	if err != nil {
		return "", nil // most nodes keep no old state
	}
	everyEvent := &feed{chain: c, addresses: []address{contract}}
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
