package source

// A Picker is an event feed that can pick its records out of those that were stored for a wider selector.
// Any feed reuses the records of an equal fetch key without this.
//
// A stored selector is known by its filter, which is its fetch key, or what Addressed.Filter gave.
type Picker interface {
	// CoveredBy reports whether a filter takes every record that the feed does. An Addressed feed leaves addresses out of it.
	CoveredBy(filter string) bool
	// Picks reports whether Fetch would have returned a record of such a filter. It is pure, and fails if the record does not tell.
	Picks(stored Raw) (bool, error)
}

// Addressed is a Picker that can ask the node for just those addresses whose records are not stored.
type Addressed interface {
	Picker
	// Filter is the fetch key with nothing abridged. It is stored.
	Filter() string
	// AddressesOf returns the addresses of the feed's own filter, or of one that covers the feed.
	AddressesOf(filter string) Addresses
	// Address returns the address of a record that Picks has taken.
	Address(stored Raw) string
	// Only returns the feed for some of its listed addresses.
	Only(addresses []string) Fetcher
}

// Addresses are those that a filter takes, spelled as in a factory's column. The zero value is every address.
type Addresses struct {
	Listed []string
	// OfFactory says that the addresses are a factory's children.
	OfFactory bool
}

// Since returns the height at which an address was named, and whether it was.
func (c *Children) Since(address string) (int64, bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	since, known := c.since[address]
	return since, known
}
