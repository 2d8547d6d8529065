// Package abi decodes event payloads and account data by Thru's ABI files (*.abi.yaml).
package abi

import (
	"errors"
	"fmt"

	"go.yaml.in/yaml/v3"

	"github.com/indexerd/indexerd/internal/config"
)

// maxFileBytes is the most that an account, and so a published ABI, can hold.
const maxFileBytes = 16 << 20

// A File is one ABI. Its types are read, and its imports loaded, only as they are needed,
// so a flaw in a part that nobody decodes does no harm. It is not safe for concurrent use.
type File struct {
	Package string
	// The roots name the types of payloads, of account data and of instruction data, or are empty.
	EventsRoot, AccountRoot, InstructionRoot string

	path    string
	imports []Import
	names   []string
	types   map[string]*yaml.Node
	library *library
}

// An Import is another ABI whose types a file uses.
type Import struct {
	Type    string // path, git, http or onchain
	Path    string
	URL     string
	Address string
	Target  string // what Address is: program (the default), abi-meta or abi
}

// Parse reads the ABI that was found at path.
func Parse(path string, text []byte, loader Loader) (*File, error) {
	return (&library{loader: loader, loaded: map[string]loaded{}}).parse(path, text)
}

// Types returns the names of the file's own types, in order.
func (f *File) Types() []string { return f.names }

func (l *library) parse(path string, text []byte) (*File, error) {
	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("%s is larger than %d MiB", path, maxFileBytes>>20)
	}
	if err := config.CheckYAMLSize(text); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	var document struct {
		ABI struct {
			Package string
			Imports []Import
			Options struct {
				Program struct {
					Roots struct {
						Events      string
						Account     string `yaml:"account-root"`
						Instruction string `yaml:"instruction-root"`
					} `yaml:"root-types"`
				} `yaml:"program-metadata"`
			}
		}
		Types []yaml.Node
	}
	err := yaml.Unmarshal(text, &document)
	if err == nil && document.ABI.Package == "" {
		err = errors.New("it has no abi.package")
	}
	if err != nil {
		line, advice := config.YAMLHint(text, err)
		if advice != "" {
			err = fmt.Errorf("%w; on line %d, %s", err, line, advice)
		}
		return nil, fmt.Errorf("%s is not a Thru ABI: %w", path, err)
	}
	roots := document.ABI.Options.Program.Roots
	f := &File{
		EventsRoot: roots.Events, AccountRoot: roots.Account, InstructionRoot: roots.Instruction,
		path: path, Package: document.ABI.Package, imports: document.ABI.Imports,
		types: map[string]*yaml.Node{}, library: l,
	}
	for i := range document.Types {
		var named struct{ Name string }
		err := document.Types[i].Decode(&named)
		if err != nil || named.Name == "" {
			return nil, fmt.Errorf("%s:%d: a type needs a name and a kind", path, document.Types[i].Line)
		}
		if f.types[named.Name] == nil {
			f.names, f.types[named.Name] = append(f.names, named.Name), &document.Types[i]
		}
	}
	return f, nil
}

type typeDecl struct {
	Format string
	Kind   kindDecl
}

// A kindDecl has one of its members set.
type kindDecl struct {
	Primitive string
	Struct    *structDecl
	Array     *arrayDecl
	Enum      *choiceDecl
	Union     *choiceDecl
	BySize    *choiceDecl `yaml:"size-discriminated-union"`
	Ref       *typeRef    `yaml:"type-ref"`
}

type typeRef struct{ Name, Package string }

type structDecl struct {
	Packed  bool
	Aligned uint32
	Fields  []fieldDecl
}

type fieldDecl struct {
	Name   string
	Role   string `yaml:"type"` // "synthetic" for a field that is only displayed
	Format string
	Kind   kindDecl `yaml:"field-type"`
}

type arrayDecl struct {
	Size    exprDecl
	Element kindDecl `yaml:"element-type"`
}

type choiceDecl struct {
	Packed   bool
	Aligned  uint32
	Tag      exprDecl `yaml:"tag-ref"`
	Variants []variantDecl
}

type variantDecl struct {
	Name string
	Tag  string    `yaml:"tag-value"`
	Size string    `yaml:"expected-size"`
	Kind *kindDecl `yaml:"variant-type"` // nil for a variant without bytes
}

// An exprDecl maps one operator to its operands.
type exprDecl map[string]operandsDecl

type operandsDecl struct {
	Left, Right, Operand exprDecl
	Path                 []string
	TypeName             string `yaml:"type-name"`
	// Literal maps an integer primitive to the digits.
	Literal map[string]yaml.Node `yaml:",inline"`
}
