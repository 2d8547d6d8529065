package plugin

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/indexerd/indexerd/api/gen/pluginv1"
	"github.com/indexerd/indexerd/internal/source"
)

const (
	// changeHeights is the widest range of changes that a mirror asks for, unless page_size says otherwise.
	changeHeights = 1000
	versionsPage  = 5000
)

// A mirror is a state feed that begins with a snapshot. It then follows the final
// height by the plugin's changes or, if it has none, by further snapshots.
type mirror struct{ *feed }

func (m mirror) Mirror(ctx context.Context, replica source.Replica) error {
	seal := source.Seal{Height: -1}
	for {
		head, err := m.plugin.recentHead(ctx)
		switch {
		case err != nil:
		case head.Final <= seal.Height:
		case seal.Height >= 0 && m.opened.Changes:
			seal, err = m.follow(ctx, replica, seal, head.Final)
		default:
			seal, err = m.snapshot(ctx, replica, seal)
		}
		if err == nil {
			err = source.Sleep(ctx, m.plugin.pollInterval())
		}
		if err != nil {
			return err
		}
	}
}

// follow applies the changes after a seal, through the final height.
func (m mirror) follow(ctx context.Context, replica source.Replica, seal source.Seal, final int64) (source.Seal, error) {
	span := cmp.Or(m.info.Page, changeHeights)
	for seal.Height < final {
		request := source.Request{From: seal.Height + 1, To: min(seal.Height+span, final), Final: true}
		batch, err := fetcher(m).Fetch(ctx, request)
		switch {
		case err != nil:
			return seal, err
		case m.info.Linked && batch.Parent != seal.Hash:
			return seal, breach("height %d names the parent %.100q, but the final height before it had the hash %.100q", batch.From, batch.Parent, seal.Hash)
		case slices.ContainsFunc(batch.Records, func(r source.Raw) bool { return r.Pending }):
			return seal, breach("a feed with snapshots cannot have pending records")
		}
		if err := replica.Advance(ctx, batch.Records, batch.Seal); err != nil {
			return seal, err
		}
		seal = batch.Seal
	}
	return seal, nil
}

// snapshot lists every key, deletes the rest, and returns the seal of the first page.
func (m mirror) snapshot(ctx context.Context, replica source.Replica, last source.Seal) (source.Seal, error) {
	var seal source.Seal
	listed, cursors := map[string]bool{}, map[string]bool{}
	for cursor := ""; cursor != "" || len(cursors) == 0; {
		if cursors[cursor] {
			return last, breach("Snapshot gave the cursor %.100q twice", cursor)
		}
		cursors[cursor] = true
		page, records, err := m.page(ctx, cursor)
		switch {
		case err != nil:
			return last, err
		case page.Height < max(last.Height, seal.Height):
			return last, fmt.Errorf("the plugin's snapshot went back from height %d to %d", max(last.Height, seal.Height), page.Height)
		case cursor == "":
			seal = m.seal(page.Height, page.Hash)
		}
		for _, r := range records {
			listed[r.Key] = true
		}
		if err := putChanged(ctx, replica, records, page.Height); err != nil {
			return last, err
		}
		cursor = page.NextCursor
	}
	if err := deleteUnlisted(ctx, replica, listed, seal.Height); err != nil {
		return last, err
	}
	return seal, replica.Advance(ctx, nil, seal)
}

func (m mirror) page(ctx context.Context, cursor string) (*pluginv1.SnapshotResponse, []source.Raw, error) {
	page, err := call(ctx, m.plugin, client.Snapshot, &pluginv1.SnapshotRequest{Selector: m.selector, Cursor: cursor})
	if err != nil {
		return nil, nil, err
	}
	if err := unchanged("fetch_key", m.opened.FetchKey, page.FetchKey); err != nil {
		return nil, nil, err
	}
	head, err := m.plugin.headThat(ctx, func(shown shownHead) bool { return shown.Final >= page.Height })
	switch {
	case err != nil:
		return nil, nil, err
	case page.Height > head.Final:
		return nil, nil, fmt.Errorf("the plugin's snapshot shows height %d, but only %d is final", page.Height, head.Final)
	case m.info.Linked && page.Hash == "":
		return nil, nil, breach("the snapshot of a linked feed has no hash")
	}
	records, err := m.accept(page.Records)
	for _, r := range records {
		if r.Height < 0 || r.Height > page.Height || r.Index < 0 || r.Pending || r.Deleted {
			return nil, nil, breach("in the snapshot of height %d, %s is pending, deleted or out of range", page.Height, describe(r))
		}
	}
	return page, records, err
}

// putChanged spares the rows that are as they were. A record that does not know when it changed gets the page's height.
func putChanged(ctx context.Context, replica source.Replica, records []source.Raw, height int64) error {
	keys := make([]string, len(records))
	for i, r := range records {
		keys[i] = r.Key
	}
	found, err := replica.Get(ctx, keys)
	if err != nil {
		return err
	}
	stored := make(map[string]source.Raw, len(found))
	for _, r := range found {
		stored[r.Key] = r
	}
	var changed []source.Raw
	for _, r := range records {
		old, known := stored[r.Key]
		if known && !old.Deleted && bytes.Equal(old.Data, r.Data) && r.Height <= old.Height {
			continue
		}
		r.Height = cmp.Or(r.Height, height)
		// The page is the truth about every height up to its own, whatever version is stored.
		if known && old.Height <= height && r.Compare(old.Position) < 0 {
			r.Position = old.Position
		}
		changed = append(changed, r)
	}
	if len(changed) == 0 {
		return nil
	}
	return replica.Put(ctx, changed)
}

func deleteUnlisted(ctx context.Context, replica source.Replica, listed map[string]bool, height int64) error {
	for after := ""; ; {
		versions, err := replica.Versions(ctx, after, versionsPage)
		if err != nil || len(versions) == 0 {
			return err
		}
		after = versions[len(versions)-1].Key
		var gone []source.Raw
		for _, r := range versions {
			if !listed[r.Key] && r.Height <= height {
				gone = append(gone, source.Raw{Position: source.Position{Height: height, Index: r.Index}, Key: r.Key, Deleted: true})
			}
		}
		if len(gone) > 0 {
			if err := replica.Put(ctx, gone); err != nil {
				return err
			}
		}
	}
}
