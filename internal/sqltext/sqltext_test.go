package sqltext_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/indexerd/indexerd/internal/sqltext"
)

func TestTokensHaveTheirValuesAndLines(t *testing.T) {
	sql := "SELECT \"A\"\"b\", 'it''s\\' -- 'no\r\n/* a /* nested\n */ one */ E'\\'\n' $f$ $$ ' $f$\n1.5e-3+Été$1 $2"
	var got []string
	for _, token := range sqltext.Tokens(sql) {
		got = append(got, fmt.Sprintf("%d:%s", token.Line, token.Value))
	}
	want := "1:select|1:A\"b|1:,|1:it's\\|3:\\'\n|4: $$ ' |5:1.5e-3|5:+|5:Été$1|5:$|5:2"
	if strings.Join(got, "|") != want {
		t.Errorf("got  %q\nwant %q", strings.Join(got, "|"), want)
	}
}

func TestOnlyNamesAreMentions(t *testing.T) {
	for sql, want := range map[string]bool{
		`big + 1`: true, `t.BIG`: true, `"big"`: true, `'\' || big`: true, "-- x\nbig": true,
		`'big'`: false, `"Big"`: false, `"a big one"`: false, `bigger`: false, `1 -- big`: false, `/* /* */ big */`: false,
		`$$big$$`: false, `E'\' big'`: false, `'"big"'`: false, `'big`: false,
	} {
		if got := sqltext.Mentions(sql, "big"); got != want {
			t.Errorf("%s: got %v", sql, got)
		}
	}
}

func TestAnyTextIsSplitIntoPartsOfItself(t *testing.T) {
	pieces := []string{"'", `"`, "$", "a", "e", `\`, "/*", "*/", "--", "\n", " ", "1", ".", "\xff", "é", "u&"}
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		var sql string
		for range random.IntN(12) {
			sql += pieces[random.IntN(len(pieces))]
		}
		tokens := sqltext.Tokens(sql)
		texts := map[int]string{}
		for i, token := range tokens {
			texts[i] = token.Text
		}
		if got := sqltext.Rewrite(sql, tokens, texts); got != sql {
			t.Fatalf("%q became %q", sql, got)
		}
	}
}
