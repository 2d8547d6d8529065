package graphql

import "time"

// The limits of one request that the config does not set. docs/graphql.md lists them.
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
	maxErrorLength   = 1000

	// maxArgumentBytes counts a variable or a fragment each time that it is used.
	maxArgumentBytes = 2 * maxRequestBytes
	// maxOutlineBytes is for the answer as if every list were full, and every value took valueBytes.
	maxOutlineBytes = 4 * maxResponseBytes
	valueBytes      = 16
	// Introspection may give a multiple of the schema's text. The query that asks for all of it gives about ten.
	maxIntrospection = 50
)

// The limits of all requests together. A request passes through these budgets in order.
const (
	requestsBytes   = 16 << 20             // arriving, or waiting for their answers
	statementsBytes = 16 << 20             // compiled, and waiting for the database
	answersBytes    = 2 * maxResponseBytes // on their way to clients
	liveBytes       = maxResponseBytes     // the requests and the latest answers of subscriptions

	// Each budget has reserveBytes more for small amounts.
	reserveBytes      = 8 << 20
	smallRequestBytes = 16 << 10
	smallAnswerBytes  = 256 << 10
	// leastRequestBytes stands for what any request takes, such as its goroutine.
	leastRequestBytes = 8 << 10

	// A request can take a hundred times its size while it is compiled, so few are at a time.
	smallCompilations = 2
	largeCompilations = 1
	// roomPatience is how long a request waits for room while it keeps others from a connection or a compilation.
	roomPatience = 2 * time.Second

	connections = 8
	maxWaiting  = 1000 // requests in the queue for a connection

	// cacheBytes is for parsed queries, and again for statements.
	cacheBytes = 8 << 20
	// tokenBytes is about what a token takes once it is parsed.
	tokenBytes = 256
)
