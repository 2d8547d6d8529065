package config

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"
)

var (
	parserMessage = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)`)
	unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)
)

// A hint knows a common mistake by the line that holds it.
type hint struct {
	line   *regexp.Regexp
	advice string
}

// pasted mistakes come with text from a web page. The parser may notice them far away, or not at all.
var pasted = []hint{
	{regexp.MustCompile("^```"), "remove the ``` lines, which belong to Markdown"},
	{regexp.MustCompile(`^[ -]*(\x{a0}+ *\S|[\w.-]+:\x{a0})`), "replace the no-break spaces with plain ones"},
}

var typed = []hint{
	{regexp.MustCompile(`^ *\t`), "indent with spaces, not tabs"},
	{regexp.MustCompile(`[:-] +[\[{].*[^"'\w]\$\{|[:-] +\[\$\{`), `inside { } and [ ], put quotes around a variable: "${NAME}"`},
	{regexp.MustCompile(`[:-] +[\[{].*\w\[`), "inside { } and [ ], put quotes around a path with brackets, or write inputs.0 for inputs[0]"},
	{regexp.MustCompile("[:-] +\\[?(\\*([^\\w]|$)|[@%`])"), "put quotes around a value that starts with *, @, % or `"},
	{regexp.MustCompile(`: +"[^"]*" *[^\s#,}\]]`), `put single quotes around a value that starts with a "quoted" name`},
	{regexp.MustCompile(`^[^{#]*\w: +[^\s{\["'][^#]*: `), "put quotes around a value that holds a colon and a space"},
}

// YAMLHint returns the line and the fix of a common mistake that explains the parser's error, or "".
func YAMLHint(text []byte, err error) (line int, advice string) {
	if line, advice = pastedHint(text); advice != "" {
		return line, advice
	}
	// The parser may name the line before the mistake.
	line, _ = splitParserError(err)
	return findHint(typed, text, line, line+1)
}

func pastedHint(text []byte) (line int, advice string) { return findHint(pasted, text, 1, len(text)) }

func findHint(hints []hint, text []byte, first, last int) (number int, advice string) {
	for line := range bytes.Lines(text) {
		number++
		for _, h := range hints {
			if number >= first && number <= last && h.line.Match(line) {
				return number, h.advice
			}
		}
	}
	return 0, ""
}

func splitParserError(err error) (line int, problem string) {
	m := parserMessage.FindStringSubmatch(err.Error())
	if m == nil {
		return 1, err.Error()
	}
	line, _ = strconv.Atoi(m[1])
	return max(line, 1), m[2]
}

// syntaxError rewords the parser's error. It never quotes the file, which may hold secrets.
func syntaxError(f *file, text []byte, err error) error {
	line, problem := splitParserError(err)
	if m := unknownAnchor.FindStringSubmatch(problem); m != nil {
		before, _, _ := strings.Cut(string(text), "*"+m[1])
		at := Section{file: f, line: strings.Count(before, "\n") + 1}
		return at.Errorf("this alias has no anchor above it; define one with &, or put quotes around a value that starts with *")
	}
	if line, advice := YAMLHint(text, err); advice != "" {
		return Section{file: f, line: line}.Errorf("not valid YAML: %s", advice)
	}
	return Section{file: f, line: line}.Errorf("not valid YAML: %s; check the indentation, quotes and brackets from here on", problem)
}
