package source

import "context"

// A KeyHasher is a state feed whose blocks name each changed key by a hash. Its batches list those as Writes.
// A write to a key that any record has named makes that key pending. Any other is counted as untraced until its key is known.
type KeyHasher interface {
	// HashKey is pure. It returns "" for a record that has no key on the chain.
	HashKey(key string) string
	// ListKeys returns every key that the node has, at a height or later. It returns none if the node does not list them.
	ListKeys(ctx context.Context, since int64) ([]string, error)
}

// A Write is a change to a key that is known only by its hash.
type Write struct {
	Position
	KeyHash string
	Removed bool
	// Data goes into the key's pending record.
	Data []byte
}
