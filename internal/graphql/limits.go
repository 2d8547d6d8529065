package graphql

import "time"

// The limits that the config does not set. docs/graphql.md lists them.
const (
	maxRequestBytes  = 1 << 20
	maxResponseBytes = 64 << 20
	maxTokens        = 50_000
	maxNesting       = 64   // of brackets, in the text and in the variables
	maxFields        = 1000 // in the text, and again once fragments are spread
	maxReads         = 50   // of tables, through fields, aliases, filters and orders
	maxConditions    = 1000
	maxOrderTerms    = 8
	maxPages         = 100 // rows in all lists together, as a multiple of max_rows
	maxErrors        = 20

	connections = 8
	maxWaiting  = 1000 // requests in the queue for a connection

	cacheEntries   = 512
	maxCachedBytes = 8 << 10

	// catalogAge is how long the tables' shapes are trusted while queries succeed.
	catalogAge = time.Second
)
