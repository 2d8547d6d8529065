package evm

import (
	"fmt"
	"slices"
	"strings"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/evm/abi"
)

// A selection is a stream's `events`.
type selection struct {
	Kind      string              `yaml:"kind" doc:"What a record is: log, which is the default, block, transaction or call."`
	Address   config.Section      `yaml:"address" doc:"A contract, a list of them, or {stream, column} for a factory's children. Absent means any."`
	ABI       string              `yaml:"abi" doc:"A JSON ABI file, or a build artifact that holds one."`
	Name      string              `yaml:"name" doc:"The event or function in the ABI; for an overload, with its types: Transfer(address,address,uint256)."`
	Signature string              `yaml:"signature" doc:"In place of abi and name, the event or function as Solidity declares it."`
	Match     map[string][]string `yaml:"match" doc:"The values, one or a list, that indexed inputs must have."`
	Every     int64               `yaml:"every" doc:"For blocks: take the heights that are a multiple of this."`
	From      config.Section      `yaml:"from" doc:"For transactions and calls: a sender, or a list of them. With address, either is enough."`
	Failed    bool                `yaml:"failed" doc:"For transactions and calls: add those that reverted, and the column status."`
	With      []string            `yaml:"with" doc:"Any of transaction, receipt and block, which become paths of the record."`
	Reads     []readSelection     `yaml:"reads" doc:"Contract reads at the end of the record's block, by name. Each is a column, and the path reads.NAME."`
}

func (f *feed) selectLogs(section config.Section) error {
	var s selection
	if err := section.Decode(&s); err != nil {
		return err
	}
	// A key that was left blank is a slip, and must not select every contract.
	var err error
	if hasKey(section, "address") {
		f.addresses, f.info.Factory, err = parseContracts(section.Get("address"))
		if err != nil {
			return err
		}
	}
	switch {
	case s.Signature != "" && s.ABI == "" && s.Name == "":
		err = f.selectBySignature(section.Get("signature"))
	case s.Signature == "" && s.ABI != "":
		err = f.selectFromABI(section.Get("abi"), section.Get("name"))
	default:
		err = section.Errorf("give either abi and name, or signature")
	}
	if err != nil {
		return err
	}
	if f.event.Anonymous && len(f.addresses) == 0 && f.info.Factory == nil {
		return section.Errorf("%s is anonymous, so only its contract tells its logs from others; give an address", f.event.Name)
	}
	return f.selectTopics(section.Get("match"), s.Match)
}

// parseContracts returns either a sorted list of addresses, or the factory that names them.
func parseContracts(section config.Section) ([]address, source.Factory, error) {
	if source.NamesFactory(section) {
		factory, err := source.DecodeFactory(section)
		return nil, factory, err
	}
	addresses, err := parseAddresses(section)
	return addresses, nil, err
}

func parseAddresses(section config.Section) (addresses []address, _ error) {
	for _, item := range section.Items() {
		var a address
		if err := abi.ParseHex(a[:], item.Text()); err != nil {
			return nil, item.Errorf("%v", err)
		}
		addresses = append(addresses, a)
	}
	if len(addresses) == 0 {
		return nil, section.Errorf("is empty; to take every address, leave the key out")
	}
	slices.SortFunc(addresses, compareAddresses)
	return slices.Compact(addresses), nil
}

func (f *feed) selectBySignature(section config.Section) error {
	declaration, err := abi.ParseSignature(section.Text())
	if err == nil {
		f.event, err = declaration.Compile()
	}
	if err != nil {
		return section.Errorf("%v", err)
	}
	inputs := declaration.Inputs
	if len(inputs) > 0 && !slices.ContainsFunc(inputs, func(p abi.Parameter) bool { return p.Indexed || p.Name != "" }) {
		f.info.Warnings = append(f.info.Warnings,
			fmt.Sprintf("%s marks no input as indexed; if the contract does, all its logs are skipped until the signature says which", f.event.Signature))
	}
	return nil
}

func (f *feed) selectFromABI(file, name config.Section) error {
	text, err := file.ReadFile()
	if err != nil {
		return err
	}
	declarations, err := abi.Parse(text)
	if err != nil {
		return file.Errorf("%s: %v", file.Text(), err)
	}
	f.event, err = pick(declarations, name.Text())
	if err != nil {
		return name.Errorf("%v", err)
	}
	f.lookalikes, err = lookalikes(f.event, declarations)
	if err != nil {
		return name.Errorf("%v", err)
	}
	return nil
}

// pick finds an event by its name, or its name and types. An ABI with one event needs neither.
func pick(declarations []abi.Declaration, wanted string) (*abi.Event, error) {
	name, _, typed := strings.Cut(wanted, "(")
	var names, spellings []string
	var found []*abi.Event
	var invalid error
	for _, d := range declarations {
		names = append(names, d.Name)
		if d.Name != strings.TrimSpace(name) && (wanted != "" || len(declarations) > 1) {
			continue
		}
		event, err := d.Compile()
		if err != nil {
			invalid = err
			continue
		}
		if !slices.Contains(spellings, event.String()) {
			spellings, found = append(spellings, event.String()), append(found, event)
		}
	}
	// An overload that is named with its types can do without the others.
	if invalid != nil && (!typed || len(found) == 0) {
		return nil, invalid
	}
	if len(found) == 0 {
		slices.Sort(names)
		return nil, fmt.Errorf("the ABI has no event %q; %s", name, config.Suggest(name, slices.Compact(names)))
	}
	if typed {
		return pickOverload(found, wanted)
	}
	if len(found) > 1 {
		return nil, errOverloaded(found)
	}
	return found[0], nil
}

// pickOverload goes by types and, where those are alike, by which inputs are indexed.
func pickOverload(overloads []*abi.Event, signature string) (*abi.Event, error) {
	declaration, err := abi.ParseSignature(signature)
	if err != nil {
		return nil, err
	}
	wanted, err := declaration.Compile()
	if err != nil {
		return nil, err
	}
	alike := slices.DeleteFunc(slices.Clone(overloads), func(e *abi.Event) bool { return e.Signature != wanted.Signature })
	for _, event := range alike {
		if len(alike) == 1 || event.String() == wanted.String() {
			return event, nil
		}
	}
	return nil, errOverloaded(overloads)
}

func errOverloaded(overloads []*abi.Event) error {
	choices := make([]string, len(overloads))
	for i, event := range overloads {
		choices[i] = fmt.Sprintf("%q", event)
	}
	return fmt.Errorf("say which %s is meant: %s", overloads[0].Name, strings.Join(choices, " or "))
}

// lookalikes returns the topics that rule a log out as one of an anonymous event.
func lookalikes(event *abi.Event, declarations []abi.Declaration) ([]hash, error) {
	if !event.Anonymous {
		return nil, nil
	}
	var topics []hash
	for _, d := range declarations {
		other, err := d.Compile()
		switch {
		case err != nil:
			return nil, err
		case other.String() == event.String() || !event.Resembles(other):
		case other.Anonymous:
			return nil, fmt.Errorf("the logs of the anonymous events %s and %s cannot be told apart; to take both as one, give its signature", event.Signature, other.Signature)
		default:
			topics = append(topics, other.Topic)
		}
	}
	slices.SortFunc(topics, compareHashes)
	return slices.Compact(topics), nil
}

func (f *feed) selectTopics(section config.Section, match map[string][]string) error {
	topics := make(topicFilter, abi.MaxTopics)
	if !f.event.Anonymous {
		topics[0] = []hash{f.event.Topic}
	}
	for _, input := range section.Entries() {
		at, values := section.Get(input.Name), match[input.Name]
		indexed := f.event.Indexed()
		if !slices.Contains(indexed, input.Name) {
			return at.Errorf("%s has no indexed input %q (filter on other inputs with where); %s", f.event.Name, input.Name, config.Suggest(input.Name, indexed))
		}
		if len(values) == 0 || len(values) > maxChoices {
			return at.Errorf("give from 1 to %d values; filter on more with where", maxChoices)
		}
		for _, text := range values {
			position, topic, err := f.event.TopicOf(input.Name, text)
			if err != nil {
				return at.Errorf("%v", err)
			}
			topics[position] = append(topics[position], topic)
		}
	}
	for i, choices := range topics {
		slices.SortFunc(choices, compareHashes)
		topics[i] = slices.Compact(choices)
		if choices != nil {
			f.topics = topics[:i+1]
		}
	}
	return nil
}
