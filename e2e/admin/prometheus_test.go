package admin

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"regexp"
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
	owner, other := d.start(), d.start()
	// Some metrics appear only with the first error.
	d.node.Change(func(b *evm.Behaviour) { b.Before = func(string) error { return errors.New("down") } })
	waitForError(t, owner, status.PhaseFetch)
	d.node.Change(func(b *evm.Behaviour) { b.Before = nil })
	_, metrics := owner.Get("/metrics")
	testkit.RunTool(t, metrics, "promtool", "check", "metrics")

	rules, dashboard, manual := readRepository(t, "deploy/prometheus/alerts.yaml"), readRepository(t, "deploy/grafana/dashboard.json"), readRepository(t, "docs/operations.md")
	prometheus := testkit.FreeAddress(t)
	d.WriteFile("prometheus.yaml", fmt.Sprintf(`
global: {scrape_interval: 1s}
scrape_configs: [{job_name: indexerd, static_configs: [{targets: [%q, %q]}]}]
`, owner.HTTP, other.HTTP))
	testkit.StartTool(t, prometheus, "prometheus", "--web.listen-address", prometheus,
		"--config.file", filepath.Join(d.Dir, "prometheus.yaml"), "--storage.tsdb.path", t.TempDir())

	queries := []string{
		`count(indexerd_stream_checkpoint_height{stream="transfers", kind="events"} == 50) == 2`,
		`sum(indexerd_stream_records_total) == 50`,
		`sum(indexerd_stream_owned) == 1`,
		`indexerd_errors_total{phase="fetch"} > 0`,
	}
	queries = append(queries, metricName.FindAllString(rules+dashboard, -1)...)
	queries = append(queries, panelQueries(t, dashboard)...)
	for _, query := range queries {
		testkit.Eventually(t, "data for "+query, func() bool { return hasData(t, prometheus, query) })
	}

	for _, name := range regexp.MustCompile(`(?:alert:|# TYPE) ((?:Indexerd|indexerd_)\w+)`).FindAllStringSubmatch(rules+metrics, -1) {
		if !strings.Contains(manual, "`"+strings.TrimPrefix(name[1], "indexerd_")+"`") {
			t.Errorf("docs/operations.md does not explain %s", name[1])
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
