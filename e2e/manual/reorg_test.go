package manual_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/indexerd/indexerd/internal/sim/evm"
	"github.com/indexerd/indexerd/internal/testkit"
)

// A receiver keeps the messages of a webhook, a line for each.
type receiver struct {
	mu       sync.Mutex
	messages string
}

func (r *receiver) ServeHTTP(_ http.ResponseWriter, request *http.Request) {
	body, _ := io.ReadAll(request.Body) // a part of a body fails the comparison
	r.mu.Lock()
	defer r.mu.Unlock()
	r.messages += strings.TrimSpace(string(body)) + "\n"
}

func (r *receiver) text() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.messages
}

func TestTheWorkedReorg(t *testing.T) {
	t.Parallel()
	const page, a, b, c = "docs/reorg.md", 0xa, 0xb, 0xc
	node, hook := evm.New(evm.Behaviour{Finality: 10}), new(receiver)
	server := httptest.NewServer(hook)
	t.Cleanup(server.Close)
	p := extendedDemo(t, page, node)
	p.Env = append(p.Env, "HOOK_URL="+server.URL)
	expectTables := func(session string) {
		for _, example := range strings.Split(session, "$ indexerd sql ")[1:] {
			statement, shown, _ := strings.Cut(example, "\n")
			awaitText(t, statement, shown, func() string { return p.Run("sql", strings.Trim(statement, `"`)).Stdout })
		}
	}
	sessions := inLanguage("console", blocks(t, page))

	daemon := p.Start()
	for i, log := range []evm.Log{evm.Transfer(evm.Token, 0, a, 100), evm.Transfer(evm.Token, a, b, 30), evm.Transfer(evm.Token, b, c, 10)} {
		node.Mine(log)
		testkit.Eventually(t, "the block's message", func() bool { return strings.Count(hook.text(), `"amount"`) > i })
	}
	expectTables(sessions[0])

	earlier := hook.text()
	node.Reorg(1, nil, []evm.Log{evm.Transfer(evm.Token, a, b, 5)})
	messages := strings.ReplaceAll(strings.Join(inLanguage("json", blocks(t, page)), ""), " ", "")
	awaitText(t, "the webhook", messages, func() string { return strings.TrimPrefix(hook.text(), earlier) })
	expectTables(sessions[1])
	awaitText(t, "the log", `…"msg":"rewound","stream":"transfers","height":2,…`, daemon.Logs)
}
