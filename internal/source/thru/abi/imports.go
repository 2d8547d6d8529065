package abi

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/indexerd/indexerd/internal/config"
)

// A Loader gets the text of imports.
type Loader struct {
	Read func(path string) ([]byte, error)
	// Published reads an `onchain` import from the chain.
	Published func(Import) ([]byte, error)
}

// A library is a file and all that it imports, each loaded once.
type library struct {
	loader Loader
	loaded map[string]loaded
}

type loaded struct {
	file *File
	err  error
}

// standardAddress is where Thru has published its standard types.
const standardAddress = "ta1blxgaYR0dei5aldWJe1vbUtt-LkVEBOzNJtSRhHQcTG"

//go:embed primitives.abi.yaml
var primitivesText []byte

var standard = sync.OnceValue(func() *File {
	f, err := Parse("the standard types", primitivesText, Loader{})
	if err != nil {
		panic(err)
	}
	return f
})

// resolve finds the file that defines a type, and the type's bare name. It tries the cheap places first,
// and the chain only for a name that an ABI or a package vouches for: a user's may be misspelt.
func (f *File) resolve(ref typeRef, vouched bool) (*File, string, error) {
	dot := strings.LastIndexByte(ref.Name, '.')
	if dot >= 0 && f.types[ref.Name] == nil {
		ref = typeRef{Package: ref.Name[:dot], Name: ref.Name[dot+1:]}
	}
	if ref.Package == standard().Package && standard().defines(ref) {
		return standard(), ref.Name, nil
	}
	// A flattened file keeps the package names of the types that it has taken in.
	bare := typeRef{Name: ref.Name}
	var s search
	for _, try := range []func() *File{
		func() *File { return s.from(f, ref, false) },
		func() *File { return f.neighbour(ref) },
		func() *File { return s.from(f, bare, false) },
		func() *File { return s.from(standard(), bare, false) },
		func() *File { return s.from(f, ref, vouched || ref.Package != "") },
	} {
		s.seen, s.failures = map[*File]bool{}, nil
		found := try()
		if found != nil {
			return found, ref.Name, nil
		}
	}
	if len(s.failures) > 0 {
		return nil, "", fmt.Errorf("the type %s needs an import that cannot be loaded; save that ABI beside %s and import it by path: %w",
			ref.Name, filepath.Base(f.path), errors.Join(s.failures...))
	}
	return nil, "", fmt.Errorf("%s has no type %q; %s", filepath.Base(f.path), ref.Name, config.Suggest(ref.Name, f.names))
}

// Has reports whether a type exists, which a root need not.
func (f *File) Has(typeName string) bool {
	if typeName == "" {
		return false
	}
	_, _, err := f.resolve(typeRef{Name: typeName}, false)
	return err == nil
}

func (f *File) defines(ref typeRef) bool {
	return f.types[ref.Name] != nil && (ref.Package == "" || ref.Package == f.Package)
}

// A search walks imports, depth first.
type search struct {
	seen     map[*File]bool
	failures []error
}

func (s *search) from(f *File, ref typeRef, remote bool) *File {
	if f.defines(ref) {
		return f
	}
	s.seen[f] = true
	for _, i := range f.imports {
		if i.Type != "path" && !remote {
			continue
		}
		next, err := f.load(i)
		if err != nil {
			s.failures = append(s.failures, err)
		} else if !s.seen[next] {
			found := s.from(next, ref, remote)
			if found != nil {
				return found
			}
		}
	}
	return nil
}

// neighbour satisfies an import as Thru's tools do offline: with a file of the right package in the same directory.
func (f *File) neighbour(ref typeRef) *File {
	if ref.Package == "" || len(f.imports) == 0 {
		return nil
	}
	entries, _ := os.ReadDir(filepath.Dir(f.path)) // then there are no neighbours
	for _, entry := range entries {
		if !strings.HasSuffix(strings.ToLower(entry.Name()), ".abi.yaml") {
			continue
		}
		next, err := f.load(Import{Type: "path", Path: entry.Name()})
		if err == nil && next.defines(ref) {
			return next
		}
	}
	return nil
}

func (f *File) load(i Import) (*File, error) {
	l, path := f.library, cmp.Or(i.Address, i.Path)
	switch {
	case i.Address == standardAddress:
		return standard(), nil
	case i.Type != "path" && i.Type != "onchain":
		return nil, fmt.Errorf("an import of type %q is never downloaded", i.Type)
	case !filepath.IsAbs(path):
		path = filepath.Join(filepath.Dir(f.path), path)
	}
	result, known := l.loaded[path]
	if !known {
		var text []byte
		if i.Type == "path" {
			text, result.err = l.loader.Read(path)
		} else {
			text, result.err = l.loader.Published(i)
		}
		if result.err == nil {
			result.file, result.err = l.parse(path, text)
		}
		l.loaded[path] = result
	}
	return result.file, result.err
}
