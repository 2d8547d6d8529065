package aleo

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/aleo/syntax"
	"github.com/indexerd/indexerd/internal/value"
)

type callSelector struct {
	Program  string `yaml:"program,required" doc:"The program's id, such as credits.aleo."`
	Name     string `yaml:"name" doc:"The function. Without it, calls of every function."`
	Rejected bool   `yaml:"rejected" doc:"Also index rejected calls, which had no effect."`
	ABI      string `yaml:"abi" doc:"A file with the program in Aleo instructions. Without it, the text is read from the node."`
}

// A callFeed keeps every call of its program, so that another `name` or `rejected` costs no second
// walk of the chain. Fees are kept only when selected: every transaction pays one to credits.aleo.
type callFeed struct {
	walker
	info     source.Info
	function *syntax.Function // nil for any
	rejected bool
	fees     bool
}

func (c *chain) openCalls(ctx context.Context, selector source.Selector) (source.Feed, error) {
	var s callSelector
	if err := selector.Section.Decode(&s); err != nil {
		return nil, err
	}
	lib, info, err := c.begin(ctx, selector)
	if err != nil {
		return nil, err
	}
	f := &callFeed{walker: walker{chain: c, program: s.Program}, info: info, rejected: s.Rejected}
	f.needsTime = f.keepsAny
	f.info.FetchKey = "calls of " + s.Program
	f.fees = s.Program == creditsID && (s.Name == "" || strings.HasPrefix(s.Name, "fee_"))
	if f.fees {
		f.info.FetchKey += ", with fees"
	}
	f.info.DecodeKey = fmt.Sprintf("function %q, rejected %t", s.Name, s.Rejected)
	if s.Rejected {
		f.addColumn("status", "status")
	}
	if s.Name == "" {
		list := value.ListOf(value.Type{})
		f.info.Shape = callShape(list, list, list)
		for _, name := range []string{"function", "inputs", "outputs", "finalize"} {
			f.addColumn(name, value.Step(name))
		}
		return f, nil
	}
	f.function, err = lib.function(ctx, selector.Section)
	if err != nil {
		return nil, err
	}
	f.info.Shape = functionShape(f.function)
	f.addParameters("input", "inputs", f.function.Inputs)
	f.addParameters("output", "outputs", f.function.Outputs)
	f.addParameters("finalize", "finalize", f.function.Finalize)
	return f, nil
}

func (f *callFeed) addColumn(name string, path ...value.Step) {
	f.info.Columns = append(f.info.Columns, source.Column{Name: name, Path: path})
}

func (f *callFeed) addParameters(prefix string, list value.Step, parameters []syntax.Parameter) {
	f.info.DecodeKey += fmt.Sprintf(", %d %s", len(parameters), list)
	for i, p := range parameters {
		if p.Mode == syntax.Public {
			f.addColumn(fmt.Sprintf("%s_%d", prefix, i), list, value.Step(fmt.Sprint(i)))
		}
	}
}

func functionShape(f *syntax.Function) value.Type {
	finalize := parameterShape(f.Finalize, value.Type{Kind: value.JSON})
	future := value.StructOf(value.Member("program_id", value.Text), value.Member("function_name", value.Text), value.Field{Name: "arguments", Type: finalize})
	return callShape(parameterShape(f.Inputs, future), parameterShape(f.Outputs, future), finalize)
}

func parameterShape(parameters []syntax.Parameter, future value.Type) value.Type {
	list := value.Type{Kind: value.List}
	for _, p := range parameters {
		shape := value.Type{Kind: value.Text} // a ciphertext
		switch p.Mode {
		case syntax.Public:
			shape = p.Type.Shape()
		case syntax.Future:
			shape = future
		}
		list.Fields = append(list.Fields, value.Field{Type: shape})
	}
	return list
}

func (f *callFeed) Info() source.Info {
	info := f.info
	info.Warnings = f.state().list.warnings()
	return info
}

func (f *callFeed) keeps(c call) bool { return !c.isFee || f.fees }

func (f *callFeed) keepsAny(b *block) bool {
	for c := range b.calls(f.program) {
		if f.keeps(c) {
			return true
		}
	}
	return false
}

func (f *callFeed) Fetch(ctx context.Context, request source.Request) (source.Batch, error) {
	return f.walk(ctx, request, func(batch *source.Batch, b *block) error {
		for c := range b.calls(f.program) {
			if !f.keeps(c) {
				continue
			}
			stored, err := c.stored()
			if err != nil {
				return err
			}
			data, err := json.Marshal(stored, lenient)
			if err != nil {
				return err
			}
			position := source.Position{Height: b.height(), Index: c.index}
			batch.Records = append(batch.Records, source.Raw{Position: position, Time: time.Unix(b.Header.Metadata.Timestamp, 0), Data: data})
		}
		return nil
	})
}

func (f *callFeed) Decode(raw source.Raw) (source.Record, error) {
	var c storedCall
	if err := json.Unmarshal(raw.Data, &c, lenient); err != nil {
		return source.Record{}, err
	}
	if c.Status != accepted && !f.rejected || f.function != nil && c.Function != f.function.Name {
		return source.Record{Tx: c.Tx}, source.ErrSkip
	}
	record := c.record()
	if f.function != nil && !fits(record, f.function) {
		return source.Record{Tx: c.Tx}, errSignature
	}
	return source.Record{Tx: c.Tx, Value: record}, nil
}
