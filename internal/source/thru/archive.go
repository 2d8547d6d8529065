package thru

import (
	"bytes"
	"cmp"
	"context"
	"fmt"

	"github.com/indexerd/indexerd/internal/source"
)

// A doubt is all that is known of an account whose read did not give its present bytes. It may be deleted, or archived.
type doubt struct {
	key string
	// stored is the replica's version, told is the newest that a listing or the stream has named, and read is the node's answer. Each may be nil.
	stored, told, read *account
	// changed is a version at which the bytes are known to have changed.
	changed source.Position
}

// resolve returns what to store for a doubtful account. An archived account keeps its row, and is marked as pending unless the row is shown to be current.
func (f *accountFeed) resolve(d doubt) []source.Raw {
	var described, whole *account
	if d.read != nil && (d.read.owner != nil || d.read.deleted) {
		described = d.read
	}
	if d.read != nil && d.read.whole() {
		whole = d.read
	}
	latest, content := newest(d.stored, d.told, described), newest(d.stored, whole)
	if latest == nil {
		return nil
	}
	now := *latest
	if now.isBlank() && content != nil {
		now.owner, now.size = content.owner, cmp.Or(now.size, content.size)
	}
	unconfirmed := d.told == nil && described == nil
	switch {
	case d.read == nil && !now.archived, !f.selects(&now):
		return []source.Raw{tombstone(d.key, now.version)}
	case unconfirmed && d.read != nil && now.archived:
		return nil // The node no longer keeps an account that was seen to be archived.
	case !unconfirmed && content != nil && content.version.Compare(d.changed) >= 0 && content.lastsUntil(&now):
		now.data = content.data
		return []source.Raw{f.record(&now)}
	}
	records := []source.Raw{{Position: now.version, Key: d.key, Pending: true}}
	if content != nil && f.selects(content) {
		// No page is laid over an account that is stored as archived, so the old bytes cannot pass for new ones.
		old := *content
		old.archived = true
		records = append(records, f.record(&old))
	}
	return records
}

// isBlank reports whether an archived account's metadata lacks its size or its owner, as a node may send it.
func (a *account) isBlank() bool {
	return a.archived && (a.size == 0 || len(bytes.Trim(a.owner, "\x00")) == 0)
}

// lastsUntil reports whether an account's bytes are also those of a later version, because nothing but its archiving lies between.
func (a *account) lastsUntil(later *account) bool {
	return a.version == later.version || later.archived && later.size == a.size && (later.seq == a.seq || later.seq == a.seq+1)
}

// newest returns the greatest version, and of equal ones the last. It passes over nil.
func newest(versions ...*account) (latest *account) {
	for _, a := range versions {
		if a != nil && (latest == nil || a.version.Compare(latest.version) >= 0) {
			latest = a
		}
	}
	return latest
}

// storedAccounts returns the replica's accounts among some keys.
func (m *mirror) storedAccounts(ctx context.Context, keys []string) (map[string]*account, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	raws, err := m.replica.Get(ctx, keys)
	if err != nil {
		return nil, fmt.Errorf("reading stored accounts: %w", err)
	}
	stored := make(map[string]*account, len(raws))
	for _, raw := range raws {
		if raw.Deleted {
			continue
		}
		// Of a damaged record only the version counts, and a size that no account has.
		a, err := storedAccount(raw)
		if err != nil {
			a = account{key: raw.Key, version: raw.Position, size: -1}
		}
		a.owner = m.program
		stored[a.key] = &a
	}
	return stored, nil
}
