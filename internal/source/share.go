package source

import "context"

// A Sharer is a Fetcher whose node can be asked once for several feeds, though they select different records.
// Feeds with equal fetch keys share their requests without being one.
type Sharer interface {
	// ShareKey is equal for the feeds of a source that one request can serve.
	ShareKey() string
	// FetchShared is Fetch for this feed and some others with its ShareKey, which may be none.
	// Unlike Fetch, it may rely on what the source's polls and other fetches have just read.
	FetchShared(ctx context.Context, request Request, others []Peer) (Shared, error)
}

// A Peer is one of the feeds that a shared request is for.
type Peer struct {
	Feed Feed
	// Children is set for a feed with a Factory. In a request they may be incomplete, and in Select they may not.
	Children *Children
}

// Shared is the answer to a shared request. Its records are those of all the feeds, in any order.
type Shared struct {
	Batch
	// Select returns exactly the records that Fetch would give a peer, or false if the answer cannot tell those.
	// It is nil if every record is every peer's.
	Select func(Peer) ([]Raw, bool)
}

// BatchOf returns a peer's part of the answer, or false if the peer has to ask for itself.
func (s Shared) BatchOf(peer Peer) (Batch, bool) {
	batch, ok := s.Batch, true
	if s.Select != nil {
		batch.Records, ok = s.Select(peer)
	}
	return batch, ok
}
