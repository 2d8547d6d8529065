package aleo

import (
	"context"
	"fmt"
	"slices"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source/aleo/syntax"
	"github.com/indexerd/indexerd/internal/value"
)

type triggerSelector struct {
	Program string   `yaml:"program" doc:"The program that is called. By default, the mapping's own."`
	Name    string   `yaml:"name,required" doc:"The function whose accepted calls show a key."`
	Key     []string `yaml:"key,required" doc:"A path into the call, such as inputs.0; or one for each member of a struct key."`
}

// A trigger says that each accepted call of a function may have changed a key.
type trigger struct {
	program, function string
	key               syntax.Key
}

func (l *library) trigger(ctx context.Context, at config.Section, s triggerSelector, keyType syntax.Type) (trigger, error) {
	program, err := l.programID(at)
	if err != nil {
		return trigger{}, err
	}
	function, err := l.function(ctx, at)
	if err != nil {
		return trigger{}, err
	}
	at = at.Get("key")
	wanted := []syntax.Type{keyType}
	if len(s.Key) > 1 {
		wanted = nil
		for _, m := range keyType.Members {
			wanted = append(wanted, m.Type)
		}
	}
	if len(s.Key) != len(wanted) {
		return trigger{}, at.Errorf("the mapping's key is %s: give one path, or one for each member of a struct", keyType)
	}
	t := trigger{program: program, function: s.Name}
	for i, text := range s.Key {
		path, err := keyPath(text, function, wanted[i])
		if err != nil {
			return trigger{}, at.Errorf("%w", err)
		}
		t.key.Parts = append(t.key.Parts, syntax.Key{Path: path})
	}
	if len(s.Key) == 1 {
		t.key = t.key.Parts[0]
	}
	return t, nil
}

func keyPath(text string, function *syntax.Function, wanted syntax.Type) (value.Path, error) {
	path, err := value.ParsePath(text)
	if err != nil {
		return nil, err
	}
	found, err := functionShape(function).At(path)
	if err != nil {
		return nil, err
	}
	if found.Kind != value.None && found.Kind != value.JSON && found.Kind != wanted.Shape().Kind {
		return nil, fmt.Errorf("%s of %s is not a public value of the type %s", path, function.Name, wanted)
	}
	return path, nil
}

// A plan says which keys of a mapping to read, after which calls.
type plan struct {
	// programs holds the mapping's own first.
	programs []string
	// keys is by program and function. It has an entry for every function of the mapping's program.
	keys map[[2]string][]syntax.Key
	// deployed holds the keys that a deployment may write.
	deployed []syntax.Key
	warnings []string
	// editions are those of the program's history that went into the plan.
	editions []*syntax.Program
}

// plan works out the triggers again whenever another edition is known.
func (f *mappingFeed) plan() *plan {
	editions := f.state().history.known()
	last := f.planned.Load()
	if last != nil && slices.Equal(last.editions, editions) {
		return last
	}
	p := &plan{programs: []string{f.program}, keys: map[[2]string][]syntax.Key{}, editions: editions}
	for _, t := range f.triggers {
		if !slices.Contains(p.programs, t.program) {
			p.programs = append(p.programs, t.program)
		}
		called := [2]string{t.program, t.function}
		p.keys[called] = append(p.keys[called], t.key)
	}
	for _, edition := range append([]*syntax.Program{f.declared}, editions...) {
		for _, function := range edition.Functions {
			called := [2]string{f.program, function.Name}
			p.keys[called] = append(p.keys[called], f.written(p, edition, function)...)
		}
		p.deployed = append(p.deployed, f.written(p, edition, &edition.Constructor)...)
	}
	if f.rewarded() {
		p.warnings = append(p.warnings, fmt.Sprintf("rewards change %s/%s without any call, so a row can be behind until its key is next written; "+
			"list a key under keys to have it read every %d blocks", f.program, f.mapping.Name, rewardPeriod))
	}
	f.planned.Store(p)
	return p
}

// written returns the keys that a function may write. Where the text does not tell,
// they are the configured ones, and the plan gets a warning unless a trigger names the function.
func (f *mappingFeed) written(p *plan, edition *syntax.Program, function *syntax.Function) (keys []syntax.Key) {
	unknown := false
	for _, w := range function.Writes {
		if w.Mapping != f.mapping.Name {
			continue
		}
		traced := f.resolved(edition, w.Keys)
		keys = append(keys, traced...)
		if len(traced) > 0 {
			continue
		}
		unknown = true
		covered := slices.ContainsFunc(f.triggers, func(t trigger) bool { return t.program == f.program && t.function == function.Name })
		advice := fmt.Sprintf("if a call shows the key, add triggers: [{name: %s, key: PATH}]; or list known keys under keys", function.Name)
		if function.Name == syntax.ConstructorName {
			advice = "list its keys under keys"
		}
		warning := fmt.Sprintf("%s/%s writes %s[%s], a key that is computed on chain. Unless another call shows that key too, its row is missing, "+
			"and the table says that it is incomplete; %s",
			f.program, function.Name, w.Mapping, w.Operand, advice)
		if !covered && !slices.Contains(p.warnings, warning) {
			p.warnings = append(p.warnings, warning)
		}
	}
	if unknown {
		keys = append(keys, f.listed...)
	}
	return keys
}

// resolved returns no key if any hashes a type that is not at hand, as when an upgrade adds an import.
func (f *mappingFeed) resolved(edition *syntax.Program, keys []syntax.Key) (resolved []syntax.Key) {
	for _, key := range keys {
		key, err := key.Resolve(edition, func(id string) (*syntax.Program, error) {
			if f.imports[id] == nil {
				return nil, fmt.Errorf("%s was not read", id)
			}
			return f.imports[id], nil
		})
		if err != nil {
			return nil
		}
		resolved = append(resolved, key)
	}
	return resolved
}

// rewardPeriod is how many blocks pass between two reads of a listed key that rewards change.
const rewardPeriod = 50

func (f *mappingFeed) rewarded() bool {
	return f.program == creditsID && slices.Contains([]string{"account", "bonded", "committee", "delegated"}, f.mapping.Name)
}
