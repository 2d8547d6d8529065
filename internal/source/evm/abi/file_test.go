package abi_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/indexerd/indexerd/internal/source/evm/abi"
)

func TestOutputOfCompilersAndExplorers(t *testing.T) {
	const vote, paid = `[{"type":"event","name":"Vote","inputs":[]}]`, `[{"type":"event","name":"Paid","inputs":[]}]`
	for text, want := range map[string]string{
		fmt.Sprintf(`{"status":"1","result":[{"SourceCode":"","ABI":%q}]}`, vote):                             "Vote",
		fmt.Sprintf(`{"contracts":{"B.sol:B":{"abi":%s},"A.sol:A":{"abi":%q,"bin":"00"}}}`, vote, paid):       "Paid Vote",
		fmt.Sprintf(`{"contracts":{"A.sol":{"A":{"abi":%s},"Lib":{"abi":[]},"abi":{"abi":%s}}}}`, vote, paid): "Vote Paid",
		fmt.Sprintf(`{"input":{},"output":{"contracts":{"A.sol":{"A":{"abi":%s}}}}}`, vote):                   "Vote",
		`{"result":[{"ABI":"Contract source code not verified"}]}`:                                            "not verified",
		`{"contracts":{"A.sol":{"A":{"bin":"00"}}}}`:                                                          "neither a JSON array",
	} {
		events, err := abi.Parse([]byte(text))
		var names []string
		for _, event := range events {
			names = append(names, event.Name)
		}
		if got := fmt.Sprint(names, err); !strings.Contains(got, want) {
			t.Errorf("%s: %s, want %s", text, got, want)
		}
	}
}
