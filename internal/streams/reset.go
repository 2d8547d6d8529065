package streams

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/store"
)

// A History is what the streams of one source have stored. A reset gives it up.
type History struct {
	Source string
	// Streams are in the order in which they are locked.
	Streams []string
	// Chain is the identity of the stored chain, and Height the highest checkpoint.
	Chain  string
	Height int64
	// Development says that all of the history is known to come from a development chain.
	Development bool

	node     *node
	datasets []streamDataset
}

type streamDataset struct {
	store.Dataset
	stream *Stream
}

// Histories returns a history for each source that has stored something.
func (d *Deployment) Histories(ctx context.Context, db *store.Store) ([]History, error) {
	var histories []History
	for _, cfg := range d.Config.Sources {
		history, err := d.historyOf(ctx, db, d.nodes[cfg.Name])
		if err != nil {
			return nil, err
		}
		if len(history.datasets) > 0 {
			histories = append(histories, history)
		}
	}
	return histories, nil
}

func (d *Deployment) historyOf(ctx context.Context, db *store.Store, n *node) (History, error) {
	history := History{Source: n.cfg.Name, Development: n.isDevelopment != nil, node: n}
	for _, s := range slices.SortedFunc(slices.Values(d.Streams), lockOrder) {
		if s.node != n {
			continue
		}
		st, err := db.State(ctx, s.Config.Name)
		if errors.Is(err, store.ErrUnknownStream) {
			continue
		}
		if err != nil {
			return History{}, err
		}
		history.Streams = append(history.Streams, s.Config.Name)
		for _, build := range []store.Build{st.Serving, st.Next} {
			if build.HasHistory() {
				history.add(s, build.Dataset)
			}
		}
	}
	return history, nil
}

func (h *History) add(s *Stream, dataset store.Dataset) {
	if len(h.datasets) == 0 || dataset.Checkpoint.Height > h.Height {
		h.Chain = dataset.Chain
		h.Height = dataset.Checkpoint.Height
	}
	h.Development = h.Development && h.node.isDevelopment(dataset.Chain)
	h.datasets = append(h.datasets, streamDataset{dataset, s})
}

// Loss asks the node, and says in words how the node has lost the history. It returns "" if the node has the history,
// or has only forked above finality, which the streams repair by themselves.
func (h History) Loss(ctx context.Context, db *store.Store) (string, error) {
	chain, err := h.node.Identity(ctx)
	if err != nil {
		return "", fmt.Errorf("asking for the node's chain: %w", err)
	}
	head, err := h.node.Head(ctx)
	if err != nil {
		return "", fmt.Errorf("asking for the node's head: %w", err)
	}
	if head.SyncingTo > 0 {
		return "", errors.New(syncingText(head))
	}
	for _, dataset := range h.datasets {
		if !source.SameChain(dataset.Chain, chain) {
			return "the node is on " + chain, nil
		}
		if dataset.Checkpoint.Height >= dataset.Start && head.Latest < dataset.Checkpoint.Height {
			return fmt.Sprintf("the node's head is at height %d", head.Latest), nil
		}
		feed, err := dataset.stream.Open(ctx, db)
		if err != nil {
			return "", fmt.Errorf("opening %s: %w", dataset.stream.Config.Name, err)
		}
		verdict, err := feed.verdictOn(ctx, dataset.Final)
		if err != nil {
			return "", fmt.Errorf("checking the final block of %s: %w", dataset.stream.Config.Name, err)
		}
		if verdict == source.Forked {
			return fmt.Sprintf("the node has another block at height %d", dataset.Final.Height), nil
		}
	}
	return "", nil
}
