// Package source defines what a chain must offer to be indexed, and the transport that all chains share.
// A source knows one chain and nothing of SQL.
package source

import (
	"context"
	"errors"
	"reflect"
	"strings"
	"time"

	"github.com/indexerd/indexerd/internal/config"
)

// A Driver makes the sources of one type.
type Driver struct {
	Type string
	// PollInterval is the default pause between two reads of the head.
	PollInterval time.Duration
	// FinalityAdvice, unless empty, tells a user what to set when the node's finality stands still.
	FinalityAdvice string
	// IsDevelopment, unless nil, reports whether an identity is that of a development chain, whose history is lost when its node restarts.
	IsDevelopment func(identity string) bool
	// New validates the source's options. It does no I/O on the network.
	New func(cfg config.Source, transport *Transport) (Source, error)
	// Options, Events and State are the structs that the type's own keys decode into, or nil.
	// The JSON Schema for editors is made from them.
	Options, Events, State reflect.Type
}

// A Source is one chain, behind one or more nodes. It and its feeds are safe for concurrent use.
type Source interface {
	// Identity tells this chain from another. A reset under the same identity shows in seals.
	Identity(ctx context.Context) (string, error)
	Head(ctx context.Context) (Head, error)
	// Open checks a selector, and reports its mistakes as *config.Error.
	// It reaches the node only through the selector's Recall, and starts nothing.
	Open(ctx context.Context, selector Selector) (Feed, error)
	Close() error
}

// SameChain reports whether two identities may be one chain's. An identity can end in " with " and a detail that not every node knows.
func SameChain(a, b string) bool {
	return a == b || strings.HasPrefix(a, b+" with ") || strings.HasPrefix(b, a+" with ")
}

// Head is how far the chain has come. A height is -1 while there is none.
type Head struct {
	Latest int64
	// Final is the highest height that is final and completely readable.
	Final int64
	// Hash is the seal of Latest, where that costs no further request.
	Hash string
	// FinalLag is how much older the final block is than the latest, or 0 if that is not known.
	FinalLag time.Duration
	// SyncingTo, unless 0, is the height that the node says it has yet to reach.
	SyncingTo int64
}

// A Selector is what a stream asks of its source.
type Selector struct {
	// State tells a stream's `state` section from its `events` section.
	State   bool
	Section config.Section
	// Start is the stream's `start` unless that is a height or "latest": then it is empty, and HasStart is set.
	// A source that knows such a form resolves it in Info.Start.
	Start    string
	HasStart bool
	// Each is the stream's `each`, or empty.
	Each   string
	Recall Recall
}

// Recall returns what fetch returned when the stream first asked for name, so that
// what a feed needs from the node, such as a program's text, is read only once.
// While a config is checked offline it fails with ErrOffline.
type Recall func(ctx context.Context, name string, fetch func(context.Context) ([]byte, error)) ([]byte, error)

// ErrOffline means that a feed cannot open without its node.
var ErrOffline = errors.New("the node is needed")

// A Scaffolder is a source that can propose streams, for `indexerd init`.
type Scaffolder interface {
	Scaffold(ctx context.Context, hints Hints) (Scaffold, error)
}

// Hints are the flags of `indexerd init`. ABI and ChildABI are files' paths, which Dir resolves.
type Hints struct {
	Program, ABI string
	Addresses    []string
	// ChildABI is that of a factory's children. Children say where the factory names them, each as Event.input.
	ChildABI string
	Children []string
	// Start, unless empty, replaces the start of every proposal, so the source need not find one.
	Start string
	// Dir is the config file's directory.
	Dir string
}

// OneAddress returns the address, if any, for a type that proposes neither lists of addresses nor factories.
func (h Hints) OneAddress() (string, error) {
	switch {
	case h.ChildABI != "" || len(h.Children) > 0:
		return "", errors.New("--child-abi and --child are for the type evm only")
	case len(h.Addresses) > 1:
		return "", errors.New("this type takes one --address; run init again for each further one")
	case len(h.Addresses) == 0:
		return "", nil
	}
	return h.Addresses[0], nil
}

// A Scaffold is a proposal that runs unedited.
type Scaffold struct {
	Streams []Proposal
	// Settings are keys that the source lacks, and needs for this node.
	Settings map[string]string
	// Files are to be written beside the config, such as an ABI that was read from the chain.
	Files map[string][]byte
	// Warnings tell what was left out, or could not be found.
	Warnings []string
}

// A Proposal is one stream.
type Proposal struct {
	Name    string // in the chain's spelling
	Comment string
	State   bool
	Start   string
	// Selector holds the keys and values of the stream's `events` or `state`, in order.
	Selector [][2]string
	// Addresses or Parents, if either is set, give the selector's `address`.
	Addresses []string
	Parents   []ProposedParent
}

// A ProposedParent is a field of an earlier proposal's records that names a stream's addresses.
type ProposedParent struct {
	// Stream is a position in the scaffold's Streams, and Field is a field of data.
	Stream int
	Field  string
}
