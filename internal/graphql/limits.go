package graphql

import "time"

// The limits that the config does not set. docs/graphql.md lists them.
const (
	maxRequestBytes  = 1 << 20
	maxResponseBytes = 64 << 20
	maxTokens        = 50_000
	maxNameBytes     = 256
	maxNesting       = 64   // of brackets, in the text and in the variables
	maxFields        = 1000 // in the text, and again once fragments are spread
	maxReads         = 50   // of tables, through fields, aliases, filters and orders
	maxConditions    = 1000
	maxOrderTerms    = 8
	maxPages         = 100 // rows in all lists together, as a multiple of max_rows
	maxErrors        = 20

	// maxArgumentBytes counts a variable or a fragment each time that it is used.
	maxArgumentBytes = 2 * maxRequestBytes
	// maxOutlineBytes is for the answer as if every list were full, and every value took valueBytes.
	maxOutlineBytes = 4 * maxResponseBytes
	valueBytes      = 16
	// Introspection may give a multiple of the schema's text. The query that asks for all of it gives about ten.
	maxIntrospection = 50

	// maxHeldBytes is for the answers on their way to clients, and again for the last ones of live queries.
	// Those up to smallAnswerBytes do not count, so that they pass whatever else goes on.
	maxHeldBytes     = 4 * maxResponseBytes
	smallAnswerBytes = 256 << 10

	connections = 8
	maxWaiting  = 1000 // requests in the queue for a connection

	cacheEntries   = 512
	maxCachedBytes = 8 << 10

	// catalogAge is how long the tables' shapes are trusted while queries succeed.
	catalogAge = time.Second
)
