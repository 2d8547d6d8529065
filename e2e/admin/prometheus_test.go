package admin

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/indexerd/indexerd/internal/sim/evm"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/testkit"
)

var metricName = regexp.MustCompile(`\b(?:indexerd|process)_\w+`)

func TestPrometheus(t *testing.T) {
	testkit.RunTool(t, "", "promtool", "test", "rules", "deploy/prometheus/alerts_test.yaml")
	d := deploy(t, "")
	// Some metrics appear only with a rate limit, a pending record, or the first error.
	d.WriteFile("indexerd.yaml", strings.Replace(d.ReadFile("indexerd.yaml"), "type: evm", "type: evm, rate_limit: 1000", 1))
	d.MustRun("run", "--once")
	d.Exec("INSERT INTO public_indexerd.pending (dataset, key, height, index) SELECT id, '', 1, 0 FROM public_indexerd.datasets")
	d.mine(5)
	owner, other := d.start(), d.start()
	d.node.Change(func(b *evm.Behaviour) { b.Before = func(string) error { return errors.New("down") } })
	waitForError(t, owner, status.PhaseFetch)
	d.node.Change(func(b *evm.Behaviour) { b.Before = nil })
	_, metrics := owner.Get("/metrics")
	testkit.RunTool(t, metrics, "promtool", "check", "metrics")

	rules, dashboard := readRepository(t, "deploy/prometheus/alerts.yaml"), readRepository(t, "deploy/grafana/dashboard.json")
	prometheus := testkit.FreeAddress(t)
	d.WriteFile("prometheus.yaml", fmt.Sprintf(`
global: {scrape_interval: 1s}
scrape_configs: [{job_name: indexerd, static_configs: [{targets: [%q, %q]}]}]
`, owner.HTTP, other.HTTP))
	testkit.StartTool(t, prometheus, "prometheus", "--web.listen-address", prometheus,
		"--config.file", filepath.Join(d.Dir, "prometheus.yaml"), "--storage.tsdb.path", t.TempDir())

	queries := []string{
		`count(indexerd_stream_checkpoint_height{stream="transfers", kind="events"} == 55) == 2`,
		`sum(indexerd_stream_records_total) == 5`,
		`sum(indexerd_stream_owned) == 1`,
		`indexerd_errors_total{phase="fetch"} > 0`,
	}
	queries = append(queries, metricName.FindAllString(rules+dashboard, -1)...)
	queries = append(queries, panelQueries(t, dashboard)...)
	for _, query := range queries {
		testkit.Eventually(t, "data for "+query, func() bool { return hasData(t, prometheus, query) })
	}

	for _, name := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(rules, -1) {
		contains(t, readRepository(t, "docs/operations.md"), "`"+name[1]+"`")
	}
	expectDocumented(t, metrics)
}

var (
	servedMetric = regexp.MustCompile(`# TYPE indexerd_(\w+)`)
	// In the table of metrics, the names are in the first column, without their prefix.
	firstColumn = regexp.MustCompile(`(?m)^\| ([^|]+)`)
	codeSpan    = regexp.MustCompile("`(\\w+)`")
	// Elsewhere a metric is known by its prefix, or by the way in which its name begins and ends.
	mentionedMetric = regexp.MustCompile("\\bindexerd_([a-z]+_\\w+)|`(stream_\\w+|\\w+_(?:total|duration_seconds))[`{]")
)

// expectDocumented compares the metrics that a daemon serves with those that the manual names, in both directions.
func expectDocumented(t *testing.T, metrics string) {
	served := map[string]bool{}
	for _, match := range servedMetric.FindAllStringSubmatch(metrics, -1) {
		served[match[1]] = true
	}
	_, table, _ := strings.Cut(readRepository(t, "docs/operations.md"), "| Metric | Is |")
	table, _, _ = strings.Cut(table, "\n\n")
	listed := map[string]bool{}
	for _, cell := range firstColumn.FindAllStringSubmatch(table, -1) {
		for _, name := range codeSpan.FindAllStringSubmatch(cell[1], -1) {
			listed[name[1]] = true
		}
	}
	if !maps.Equal(served, listed) {
		t.Errorf("the daemon serves\n%v\nand docs/operations.md lists\n%v", slices.Sorted(maps.Keys(served)), slices.Sorted(maps.Keys(listed)))
	}

	for _, pattern := range []string{"*.md", "docs/*.md", "docs/*/*.md"} {
		pages, err := fs.Glob(os.DirFS(testkit.Root(t)), pattern)
		must(t, err)
		for _, page := range pages {
			for _, match := range mentionedMetric.FindAllStringSubmatch(readRepository(t, page), -1) {
				name := strings.TrimPrefix(match[1]+match[2], "indexerd_")
				if !served[name] {
					t.Errorf("%s names the metric %s, which the daemon does not serve", page, name)
				}
			}
		}
	}
}

func panelQueries(t *testing.T, text string) (queries []string) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	must(t, json.Unmarshal([]byte(text), &dashboard))
	variables := strings.NewReplacer("$job", "indexerd", "$stream", ".*", "$__rate_interval", "1m")
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, variables.Replace(target.Expr))
		}
	}
	if len(queries) == 0 {
		t.Fatal("the dashboard has no queries")
	}
	return queries
}

func hasData(t *testing.T, prometheus, query string) bool {
	response, err := http.PostForm("http://"+prometheus+"/api/v1/query", url.Values{"query": {query}})
	must(t, err)
	defer func() { _ = response.Body.Close() }()
	var answer struct {
		Data struct{ Result []json.RawMessage }
	}
	return json.NewDecoder(response.Body).Decode(&answer) == nil && len(answer.Data.Result) > 0
}
