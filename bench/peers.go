package main

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/template"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/indexerd/indexerd/internal/sim/evm"
)

// A job is what a peer is to index. It fills in the templates in bench/peers.
type job struct {
	URL string
	// End is the last block, or 0 to follow the head at intervals of Poll.
	End  int
	Poll time.Duration

	Events []evm.Event
	// Index names an input that is to have one.
	Index string
	// WithAddress stores each log's contract. Enriched stores each transaction's sender, and reads each new pair's symbol.
	WithAddress, Enriched bool

	// Only Envio's project has these. With an Opening balance, a transfer counts only if its sender can cover it.
	// With HotRow, one row keeps the number of the transfers that count.
	Balances, HotRow bool
	Opening          string
	Totals           []total

	// These are the settings under which each peer was fastest: the blocks in one of Envio's log queries, and how often Ponder lists the URL.
	LogsRange, Copies int
}

// A total sums an input of one stream by another.
type total struct{ Name, From, By, Sum string }

func (job) ChainID() int { return chainID }

func (j job) Contracts() (contracts []evm.Contract) {
	for _, e := range j.Events {
		contracts = append(contracts, e.Contract)
	}
	return slices.CompactFunc(contracts, func(a, b evm.Contract) bool { return a.Name == b.Name })
}

func (j job) EventsOf(contract evm.Contract) []evm.Event {
	return slices.DeleteFunc(slices.Clone(j.Events), func(e evm.Event) bool { return e.Contract.Name != contract.Name })
}

// entity returns Envio's name for a table.
func entity(table string) string { return strings.ToUpper(table[:1]) + table[1:] }

func envioTable(table string) string { return `"` + entity(table) + `"` }

var templateFunctions = template.FuncMap{
	"entity": entity,
	"json":   func(v any) string { return string(must(json.Marshal(v))) },
}

// project writes a peer's project for a job, and returns its directory.
func (b *bench) project(peer string, j job) string {
	dir := must(os.MkdirTemp(b.scratch, peer))
	check(os.Symlink(b.installed(peer+"/node_modules"), filepath.Join(dir, "node_modules")))
	files := os.DirFS(filepath.Join("bench", "peers", peer))
	check(fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		target := filepath.Join(dir, strings.TrimSuffix(name, ".tmpl"))
		if err != nil {
			return err
		}
		if entry.IsDir() {
			return os.MkdirAll(target, 0o755)
		}
		var filled bytes.Buffer
		check(must(template.New(entry.Name()).Funcs(templateFunctions).ParseFS(files, name)).Execute(&filled, j))
		return os.WriteFile(target, filled.Bytes(), 0o644)
	}))
	return dir
}

// startNode starts a script, whose servers then listen on loopback only.
func (b *bench) startNode(dir string, env []string, args ...string) *process {
	loopback := must(filepath.Abs("bench/peers/loopback.mjs"))
	return b.start(dir, env, b.installed("node/bin/node"), append([]string{"--import", loopback}, args...)...)
}

// startEnvio turns off the terminal's display, which asks Envio's servers, and Hasura.
func (b *bench) startEnvio(db *database, j job) *process {
	settings := db.conn.Config()
	return b.startNode(b.project("envio", j), []string{
		"ENVIO_TUI=false", "ENVIO_HASURA=false", "ENVIO_INDEXER_PORT=" + freePort(),
		"ENVIO_PG_HOST=" + settings.Host, fmt.Sprint("ENVIO_PG_PORT=", settings.Port), "ENVIO_PG_DATABASE=" + settings.Database,
		"ENVIO_PG_USER=" + settings.User, "ENVIO_PG_PASSWORD=" + settings.Password,
	}, "node_modules/envio/bin.mjs", "start")
}

// runEnvio times Envio until it has ended, with its indexes built.
func (b *bench) runEnvio(j job) result {
	db := b.newDatabase()
	r := b.startEnvio(db, j).finish()
	r.db = db
	return r
}

// A ponder is Ponder once it is ready. It goes on serving.
type ponder struct {
	result
	process *process
	url     string
}

func (b *bench) runPonder(db *database, schema string, j job) ponder {
	port := freePort()
	env := []string{"PONDER_TELEMETRY_DISABLED=1", "PORT=" + port, "DATABASE_URL=" + db.url, "DATABASE_SCHEMA=" + schema}
	p := ponder{url: "http://127.0.0.1:" + port}
	p.process = b.startNode(b.project("ponder", j), env, "node_modules/.bin/ponder", "start")
	p.result = b.until(p.process, "Ponder to be ready", func() bool {
		time.Sleep(90 * time.Millisecond)
		_, err := request("GET", p.url+"/ready", "")
		return err == nil
	})
	p.db = db
	return p
}
