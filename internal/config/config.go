// Package config reads indexerd.yaml. Every error names the line, the key and the likely fix.
package config

import "time"

// Config is a validated configuration file, with its defaults filled in.
type Config struct {
	At         Section
	Database   Database   `yaml:"database"`
	Sources    []Source   `yaml:"sources"`
	Streams    []Stream   `yaml:"streams"`
	Rollups    []Rollup   `yaml:"rollups"`
	Views      []View     `yaml:"views"`
	Webhooks   []Webhook  `yaml:"webhooks"`
	Supervisor Supervisor `yaml:"supervisor"`
	Listen     Listen     `yaml:"listen"`
	GraphQL    GraphQL    `yaml:"graphql"`
	Log        Log        `yaml:"log"`
}

// An Entry is one named item of a mapping, such as a stream under `streams`.
type Entry struct {
	Name string
	At   Section
}

// Database says where the tables live.
type Database struct {
	URL     string        `yaml:"url"` // empty for the embedded database
	Schema  string        `yaml:"schema"`
	Timeout time.Duration `yaml:"timeout"`
}

// A Source is a chain's node.
type Source struct {
	Entry
	Type         string            `yaml:"type"`
	URL          []string          `yaml:"url"`
	Headers      map[string]string `yaml:"headers"`
	Follow       Follow            `yaml:"follow"`
	Start        string            `yaml:"start"`
	Concurrency  int               `yaml:"concurrency"`
	RateLimit    float64           `yaml:"rate_limit"`    // 0 for none
	PageSize     int               `yaml:"page_size"`     // 0 for the type's default
	PollInterval time.Duration     `yaml:"poll_interval"` // 0 for the type's default
	Timeout      time.Duration     `yaml:"timeout"`
	// Options holds the keys that only this type of source knows.
	Options Section `yaml:",rest"`
}

// Follow says how close to the head streams go. The zero value is final data only.
type Follow struct {
	Tip           bool
	Confirmations int64
}

// A Stream fills one table from one source.
type Stream struct {
	Entry
	Source       string     `yaml:"source"`
	Description  string     `yaml:"description"`
	Table        string     `yaml:"table"`
	GraphQL      bool       `yaml:"graphql"`
	Start        string     `yaml:"start"` // a height, "latest", a form that the source knows, or empty
	End          *int64     `yaml:"end"`
	Events       Section    `yaml:"events"`
	State        Section    `yaml:"state"`
	Each         string     `yaml:"each"`
	Columns      []Column   `yaml:"columns"`
	ExtraColumns []Column   `yaml:"extra_columns"`
	Where        string     `yaml:"where"`
	Indexes      [][]string `yaml:"indexes"`
	Relations    []Relation `yaml:"relations"`
	OnInvalid    string     `yaml:"on_invalid"` // "quarantine" or "stop"
}

// A Column has a Path or an SQL expression.
type Column struct {
	Entry
	Path        string  `yaml:"path"`
	SQL         string  `yaml:"sql"`
	Type        string  `yaml:"type"`
	Description string  `yaml:"description"`
	Index       bool    `yaml:"index"`
	Required    bool    `yaml:"required"`
	Default     *string `yaml:"default"`
}

// A Relation leads from a row to one row of another stream, rollup or view.
type Relation struct {
	Entry
	Columns    []string `yaml:"column"`
	References []string `yaml:"references"` // each "name.column", all of one name
	Reverse    string   `yaml:"reverse"`
}

// A Rollup is a table of aggregates over event streams.
type Rollup struct {
	Entry
	Description string        `yaml:"description"`
	Inputs      []RollupInput `yaml:"inputs"`
	Indexes     [][]string    `yaml:"indexes"`
	Relations   []Relation    `yaml:"relations"`
}

// A RollupInput is one stream's share of a rollup.
type RollupInput struct {
	At    Section
	From  string       `yaml:"from"`
	Where string       `yaml:"where"`
	By    []Expression `yaml:"by"`
	Sum   []Expression `yaml:"sum"`
	Count []string     `yaml:"count"`
	Min   []Expression `yaml:"min"`
	Max   []Expression `yaml:"max"`
	First []Expression `yaml:"first"`
	Last  []Expression `yaml:"last"`
}

// An Expression is SQL that fills the column Name.
type Expression struct {
	Entry
	SQL string
}

// A View is a SELECT that is served like a table.
type View struct {
	Entry
	Description string     `yaml:"description"`
	SQL         string     `yaml:"sql"`
	Key         []string   `yaml:"key"`
	Relations   []Relation `yaml:"relations"`
}

// A Webhook posts a stream's changes to a URL.
type Webhook struct {
	Entry
	Stream  string `yaml:"stream"`
	URL     string `yaml:"url"`
	Secret  string `yaml:"secret"`
	Where   string `yaml:"where"`
	History bool   `yaml:"history"`
}

// Supervisor paces the restarts of a stream.
type Supervisor struct {
	InitialBackoff time.Duration `yaml:"initial_backoff"`
	MaxBackoff     time.Duration `yaml:"max_backoff"`
	StaleAfter     time.Duration `yaml:"stale_after"`
}

// Listen holds the addresses to serve on. One that is off is empty.
type Listen struct {
	HTTP    string `yaml:"http"`
	GRPC    string `yaml:"grpc"`
	GraphQL string `yaml:"graphql"`
	TLS     TLS    `yaml:"tls"`
}

// TLS names the files that secure every listener. Both are empty for plain text.
type TLS struct {
	Cert string `yaml:"cert"`
	Key  string `yaml:"key"`
}

// GraphQL holds the limits of the public API.
type GraphQL struct {
	MaxRows        int           `yaml:"max_rows"`
	MaxDepth       int           `yaml:"max_depth"`
	MaxSubscribers int           `yaml:"max_subscribers"`
	Timeout        time.Duration `yaml:"timeout"`
	Origins        []string      `yaml:"origins"`
}

// Log shapes the daemon's log.
type Log struct {
	Level  string `yaml:"level"`
	Format string `yaml:"format"` // "text", "json", or empty to go by the terminal
}
