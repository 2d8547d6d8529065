package cli_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/indexerd/indexerd/internal/sim/thru"
	"github.com/indexerd/indexerd/internal/testkit"
)

func TestStateOnSeveralSources(t *testing.T) {
	p := testkit.NewProject(t, "")
	url := simulate(t, p, "thru --slots 10 --events 3 --accounts 7 --interval 0")
	p.WriteFile("indexerd.yaml", fmt.Sprintf(`
sources:
  a: {type: thru, url: %q}
  b: {type: thru, url: %[1]q}
streams:
  accounts:
    source: [a, b]
    table: holdings
    state: {program: %q, abi: %q, name: token_account}
`, url, thru.TokenProgram, filepath.Join(testkit.Root(t), "examples", "thru-token", "token.abi.yaml")))
	if ddl := p.MustRun("check", "--sql").Stdout; !strings.Contains(ddl, `FROM "holdings_b"`) {
		t.Errorf("the view is not in:\n%s", ddl)
	}
	daemon := p.Start()
	daemon.WaitSynced()
	expect(t, fmt.Sprint(p.Rows("SELECT _source, count(*) FROM holdings GROUP BY 1 ORDER BY 1")), "[a|7 b|7]")
	address := p.Rows("SELECT min(address) FROM holdings_b")[0]
	query := fmt.Sprintf(`{ holdings_by_pk(address: %q, _source: "b") { _source } }`, address)
	testkit.Eventually(t, query, func() bool { return strings.Contains(daemon.Query(query), `{"_source":"b"}`) })
}
