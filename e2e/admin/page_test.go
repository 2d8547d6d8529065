package admin

import (
	"testing"

	"github.com/indexerd/indexerd/internal/sim/evm"
	"github.com/indexerd/indexerd/internal/testkit"
)

const markup = `<img src=x onerror="document.title='run'"><b>café</b>`

func TestStatusPageInChromium(t *testing.T) {
	playwright, chromium := testkit.NodeModule(t, "playwright-core/index.mjs"), testkit.Tool(t, "chromium")
	d := deploy(t, `
  notes:
    source: chain
    events: {address: "`+evm.Token+`", signature: Note(string text)}
`+narrowStream+"    graphql: false\n")
	d.Env = append(d.Env, "INDEXERD_ADMIN_TOKEN="+token)
	padded := append([]byte(markup), make([]byte, 32-len(markup)%32)...)
	d.node.Mine(
		evm.Transfer(evm.Token, 1, 2, 1<<53+1),
		evm.Log{Address: evm.Token, Topics: []string{evm.Topic("Note(string)")}, Data: append(evm.Data(32, len(markup)), padded...)},
	)
	testkit.RunTool(t, "", "node", "e2e/admin/testdata/page.mjs", playwright, chromium, "http://"+d.start().HTTP, markup, token)
}
