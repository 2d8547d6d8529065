package lint

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/sqltext"
	"github.com/indexerd/indexerd/internal/value"
)

const codeBadTime = "22007"

var clockLiteral = regexp.MustCompile(`(?i)^\s*(now|today|tomorrow|yesterday)\b`)

// checkLiterals refuses strings that PostgreSQL takes without a word, but not as their writer means them. The steps all run.
func (c *checker) checkLiterals(ctx context.Context, steps []step) error {
	for _, s := range steps {
		for i, token := range s.source {
			if s.kind != planning || token.Kind != sqltext.String {
				continue
			}
			if err := c.checkID(s.source, i); err != nil {
				return err
			}
			if err := c.checkTime(ctx, steps, token); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkTime finds a time such as 'today'. A literal is a time if PostgreSQL wants one in its place.
func (c *checker) checkTime(ctx context.Context, steps []step, literal sqltext.Token) error {
	if !clockLiteral.MatchString(literal.Value) {
		return nil
	}
	altered := pg.Array(steps, func(s step) step {
		if slices.Contains(s.source, literal) {
			s.code = strings.ReplaceAll(s.code, literal.Text, "'no time'")
		}
		return s
	})
	failed, _, err := c.tryOnce(ctx, altered)
	if failed != nil && failed.Code == codeBadTime {
		return c.Errorf(literal.Line, "the time %s is taken from the server's clock, so a replay would give other tables; %s", literal.Text, blockTime)
	}
	return err
}

var wholeID = regexp.MustCompile(`(?i)^(0x)?([0-9a-f]{40}|[0-9a-f]{64})$`)

// checkID finds an address or hash that is not spelled as the chain's are.
func (c *checker) checkID(sql tokens, i int) error {
	literal := sql[i]
	right := c.event.IDs.Respell(literal.Value)
	lowered := sql.is(i-2, "lower") && right == strings.ToLower(literal.Value)
	if !wholeID.MatchString(literal.Value) || right == literal.Value || lowered {
		return nil
	}
	const message = "%s equals no address or hash of %s, which are stored in lower case%s; write '%s'"
	switch {
	case c.event.IDs == value.LowerHex:
		return c.Errorf(literal.Line, message, literal.Text, c.stream, "", right)
	case c.mentionsID(sql):
		return c.Errorf(literal.Line, message, literal.Text, c.stream, " and without 0x", right)
	}
	// A payload may well hold another chain's address.
	c.warnf(literal.Line, message, literal.Text, c.stream, " and without 0x", right)
	return nil
}

// mentionsID reports whether SQL uses an address or hash of the event. Those columns have the collation "C".
func (c *checker) mentionsID(sql tokens) bool {
	return slices.ContainsFunc(sql.names(), func(name string) bool {
		at := slices.Index(c.event.Names, name)
		return at >= 0 && strings.HasSuffix(c.event.Types[at], `COLLATE "C"`)
	})
}
