// Package config reads indexerd.yaml. Every error names the line, the key and the likely fix.
package config

import "time"

// Config is a validated configuration file, with its defaults filled in.
type Config struct {
	At          Section
	Database    Database     `yaml:"database" doc:"Where the tables live."`
	Sources     []Source     `yaml:"sources" doc:"The nodes to read, by name."`
	Streams     []Stream     `yaml:"streams" doc:"The tables to fill from a source, by name."`
	Rollups     []Rollup     `yaml:"rollups" doc:"Tables of aggregates over event streams, by name."`
	Projections []Projection `yaml:"projections" doc:"Tables that rules keep, event by event, by the projection's name."`
	Views       []View       `yaml:"views" doc:"SELECT statements to serve like tables, by name."`
	Webhooks    []Webhook    `yaml:"webhooks" doc:"URLs that receive a stream's changes, by name."`
	Sinks       []Sink       `yaml:"sinks" doc:"Copies of tables in Kafka or in Parquet files, by name."`
	Memory      Memory       `yaml:"memory" default:"512MiB" doc:"About how much memory indexing may hold."`
	Supervisor  Supervisor   `yaml:"supervisor" doc:"How a stream is restarted."`
	Listen      Listen       `yaml:"listen" doc:"The addresses to serve on."`
	GraphQL     GraphQL      `yaml:"graphql" doc:"The limits of the GraphQL API, and its read replica."`
	Log         Log          `yaml:"log" doc:"The daemon's log."`
}

// An Entry is one named item of a mapping, such as a stream under `streams`.
type Entry struct {
	Name string
	At   Section
}

// Database says where the tables live.
type Database struct {
	// URL is empty for the embedded database.
	URL     string        `yaml:"url" doc:"A PostgreSQL connection string. Without it DATABASE_URL is used, or else an embedded database."`
	Schema  string        `yaml:"schema" default:"public" doc:"The schema of the tables. Deployments that share a database need one each."`
	Timeout time.Duration `yaml:"timeout" default:"30s" min:"1ms" doc:"The deadline of a database call."`
}

// A Source is a chain's node.
type Source struct {
	Entry
	Type        string            `yaml:"type,required" doc:"The kind of chain or node."`
	URL         []string          `yaml:"url" doc:"The node's URL, or a list of them for failover."`
	Headers     map[string]string `yaml:"headers" doc:"Headers to send with every request."`
	Follow      Follow            `yaml:"follow" default:"finalized" doc:"How close to the head streams go: finalized, latest, or a number of confirmations."`
	Start       string            `yaml:"start" doc:"The start of each stream that gives none."`
	Concurrency int               `yaml:"concurrency" default:"8" min:"1" doc:"The most requests in flight."`
	// RateLimit and CallLimit are 0 for none. PageSize and PollInterval are 0 for the type's default.
	RateLimit    float64       `yaml:"rate_limit" min:"0" doc:"The most requests a second."`
	CallLimit    float64       `yaml:"call_limit" min:"0" doc:"The most calls a second, where each call of a batch counts."`
	PageSize     int           `yaml:"page_size" min:"1" doc:"The most that one request asks for."`
	PollInterval time.Duration `yaml:"poll_interval" min:"1ms" doc:"The pause between two reads of the head."`
	Timeout      time.Duration `yaml:"timeout" default:"30s" min:"1ms" doc:"The deadline of a request."`
	// Options holds the keys that only this type of source knows.
	Options Section `yaml:",rest"`
	// Memory is that of the whole config, and others is how many more sources share it.
	Memory Memory
	others int
}

// Follow says how close to the head streams go. The zero value is final data only.
type Follow struct {
	Tip           bool
	Confirmations int64
}

// A Stream fills one table from one source.
type Stream struct {
	Entry
	// Sources and PerSource are as the file has them. Parse makes a stream for each of a list, and Source names its own.
	Sources   []string   `yaml:"source,required" doc:"The name of a source. A list gives a stream for each source, and a view of their union."`
	PerSource []Override `yaml:"per_source" doc:"What differs for some of a list of sources, by the source's name."`
	Source    string
	// Union is the name in the file of a stream that is one of several, and otherwise empty.
	Union string

	Description string `yaml:"description" doc:"What the table holds."`
	Table       string `yaml:"table" doc:"The table's name, if not the stream's."`
	GraphQL     bool   `yaml:"graphql" default:"true" doc:"Whether GraphQL serves the table."`
	// Start is a height in plain decimal, "latest", a form that the source knows, or empty.
	Start        string     `yaml:"start" doc:"The first height, or latest for the head at the first run."`
	End          *int64     `yaml:"end" min:"0" doc:"The last height, inclusive."`
	Events       Section    `yaml:"events" doc:"Selects history: a row for each event."`
	State        Section    `yaml:"state" doc:"Selects current state: a row for each key."`
	Each         string     `yaml:"each" doc:"The path of an array. Each element gives a row, and paths see it as item."`
	Columns      []Column   `yaml:"columns" doc:"The columns, in place of the default ones."`
	ExtraColumns []Column   `yaml:"extra_columns" doc:"Columns to add to the default ones."`
	Where        string     `yaml:"where" doc:"An SQL condition on the columns. Only rows that meet it are kept."`
	Indexes      [][]string `yaml:"indexes" doc:"Indexes, each a list of columns."`
	Relations    []Relation `yaml:"relations" doc:"GraphQL fields that lead to a row of another table, by name."`
	OnInvalid    string     `yaml:"on_invalid" default:"quarantine" enum:"quarantine stop" doc:"What a record that cannot be decoded or stored leads to."`
}

// An Override is what a stream with a list of sources has for one of them alone.
type Override struct {
	Entry
	Start  string  `yaml:"start" doc:"The first height on this source."`
	End    *int64  `yaml:"end" min:"0" doc:"The last height on this source, inclusive."`
	Events Section `yaml:"events" doc:"Keys that replace or join those of the stream's events."`
	State  Section `yaml:"state" doc:"Keys that replace or join those of the stream's state."`
}

// A Column has a Path, an SQL expression or a Lookup.
type Column struct {
	Entry
	Path        string       `yaml:"path,short" doc:"Where the value is in the decoded record, such as data.amount."`
	SQL         string       `yaml:"sql" doc:"An SQL expression over the other columns."`
	Lookup      string       `yaml:"lookup" doc:"A column of another event stream, as stream.column, whose value as of this row to take."`
	Match       []Expression `yaml:"match" doc:"Columns of the stream that is looked up, each with the SQL expression over this row that it must equal."`
	Type        string       `yaml:"type" enum:"text integer bigint numeric double boolean timestamp bytes json" doc:"The column's type, if not the one that the source infers."`
	Description string       `yaml:"description" doc:"What the column holds."`
	Index       bool         `yaml:"index" doc:"Whether to index the column."`
	Required    bool         `yaml:"required" doc:"Whether a record without the value is invalid."`
	Default     *string      `yaml:"default" doc:"The value for a record that has none."`
}

// A Relation leads from a row to one row of another stream, rollup or view.
type Relation struct {
	Entry
	Columns []string `yaml:"column,required" doc:"A column of this table, or a list of them."`
	// References are each "name.column", all of one name.
	References []string `yaml:"references,required" doc:"What it equals, as name.column of a stream, rollup or view; or a list of them."`
	Reverse    string   `yaml:"reverse" doc:"The name of the field on the other table that lists these rows."`
}

// A Rollup is a table of aggregates over event streams.
type Rollup struct {
	Entry
	Description string `yaml:"description" doc:"What the table holds."`
	GraphQL     bool   `yaml:"graphql" default:"true" doc:"Whether GraphQL serves the table."`
	// Inputs all have the same By names, in the same order.
	Inputs    []RollupInput `yaml:"inputs,required,short" doc:"Each stream's share of the rollup."`
	Indexes   [][]string    `yaml:"indexes" doc:"Indexes, each a list of columns."`
	Relations []Relation    `yaml:"relations" doc:"GraphQL fields that lead to a row of another table, by name."`
}

// A RollupInput is one stream's share of a rollup.
type RollupInput struct {
	At    Section
	From  string       `yaml:"from,required" doc:"The name of an event stream."`
	Where string       `yaml:"where" doc:"An SQL condition. Only rows that meet it count."`
	By    []Expression `yaml:"by" doc:"The key's columns, each with an SQL expression."`
	Sum   []Expression `yaml:"sum" doc:"Columns that add up an SQL expression."`
	Count []string     `yaml:"count" doc:"A column that counts the rows, or a list of them."`
	Min   []Expression `yaml:"min" doc:"Columns that keep the least value of an SQL expression."`
	Max   []Expression `yaml:"max" doc:"Columns that keep the greatest value of an SQL expression."`
	First []Expression `yaml:"first" doc:"Columns that keep the earliest value of an SQL expression, NULL aside."`
	Last  []Expression `yaml:"last" doc:"Columns that keep the latest value of an SQL expression, NULL aside."`
}

// An Expression is SQL that fills the column Name.
type Expression struct {
	Entry
	SQL string `yaml:"sql,required,short" doc:"An SQL expression over the stream's columns."`
}

// A View is a SELECT that is served like a table.
type View struct {
	Entry
	Description string     `yaml:"description" doc:"What the view holds."`
	GraphQL     bool       `yaml:"graphql" default:"true" doc:"Whether GraphQL serves the view."`
	SQL         string     `yaml:"sql,required,short" doc:"A SELECT statement."`
	Key         []string   `yaml:"key" doc:"The columns that identify a row."`
	Relations   []Relation `yaml:"relations" doc:"GraphQL fields that lead to a row of another table, by name."`
	// Members are set for the view of a stream with a list of sources. Its key is theirs, and then SourceColumn.
	Members []Stream
}

// A Webhook posts a stream's changes to a URL.
type Webhook struct {
	Entry
	Stream  string `yaml:"stream,required" doc:"The name of a stream or rollup."`
	URL     string `yaml:"url,required" doc:"Where to post its changes."`
	Secret  string `yaml:"secret" doc:"The key that signs each request."`
	Where   string `yaml:"where" doc:"An SQL condition. Only rows that meet it are sent."`
	History bool   `yaml:"history" doc:"Whether to send rows from before the webhook's first start too."`
}

// Supervisor paces the restarts of a stream.
type Supervisor struct {
	InitialBackoff time.Duration `yaml:"initial_backoff" default:"1s" min:"1ms" doc:"The pause before the first restart."`
	MaxBackoff     time.Duration `yaml:"max_backoff" default:"30s" min:"1ms" doc:"The longest pause between restarts."`
	StaleAfter     time.Duration `yaml:"stale_after" default:"5m" min:"1ms" doc:"How long a stream may show no progress before it counts as stale."`
}

// Listen holds the addresses to serve on. One that is off is empty.
type Listen struct {
	HTTP    string `yaml:"http" default:"127.0.0.1:8080" doc:"The address of the status page, REST API, probes and metrics, or off."`
	GRPC    string `yaml:"grpc" default:"127.0.0.1:9090" doc:"The address of the gRPC admin API, or off."`
	GraphQL string `yaml:"graphql" default:"127.0.0.1:4000" doc:"The address of the GraphQL API, or off."`
	TLS     TLS    `yaml:"tls" doc:"The certificate that secures every listener."`
}

// TLS holds the absolute paths of the files that secure every listener. Both are empty for plain text.
type TLS struct {
	Cert string `yaml:"cert,required" doc:"A PEM file with the certificate chain."`
	Key  string `yaml:"key,required" doc:"A PEM file with the private key."`
}

// GraphQL holds the settings of the public API.
type GraphQL struct {
	DatabaseURL    string        `yaml:"database_url" doc:"The connection string of a read replica, which then answers all queries."`
	MaxRows        int           `yaml:"max_rows" default:"1000" min:"1" doc:"The greatest limit of a list."`
	MaxDepth       int           `yaml:"max_depth" default:"8" min:"1" doc:"How deep a query may nest."`
	MaxSubscribers int           `yaml:"max_subscribers" default:"1000" min:"1" doc:"The most subscriptions at a time."`
	Timeout        time.Duration `yaml:"timeout" default:"10s" min:"1ms" doc:"The deadline of a query."`
	Origins        []string      `yaml:"origins" doc:"The origins of the web pages that may call the API besides its own and those on loopback, or * for any."`
}

// Log shapes the daemon's log.
type Log struct {
	Level string `yaml:"level" default:"info" enum:"debug info warn error" doc:"The least severe level to write."`
	// Format is empty to go by the terminal.
	Format string `yaml:"format" enum:"text json" doc:"The form of a line. By default, text on a terminal and json elsewhere."`
}
