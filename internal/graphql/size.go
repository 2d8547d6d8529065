package graphql

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// PostgreSQL builds an answer whole, and aliases and relations can repeat one large value without end.
// So a statement tallies the values before it copies them, and stops at maxResponseBytes.
// It then sends the answer in pieces, each with the size of the whole, so that the engine can find room first.

const (
	tallySetting = "indexerd.answer_bytes"
	// outgrownSetting does not exist. Reading it is how a plain SELECT raises an error of its own.
	outgrownSetting = "indexerd.answer_too_large"
	pieceBytes      = 32 << 10
)

// size returns SQL for the least that the JSON of a value takes, or "" for a type whose values are all small.
func (s *scalar) size(expr string) string {
	switch s {
	case stringScalar:
		return "octet_length(" + expr + ")"
	case byteaScalar:
		return "2 * octet_length(" + expr + ")::int8"
	case jsonbScalar, numericScalar:
		return "octet_length((" + expr + ")::text)"
	}
	return ""
}

// tallied returns SQL that adds some sizes to the tally, and only then evaluates expr.
func tallied(expr string, sizes []string) string {
	uses := map[string]int{}
	for _, size := range sizes {
		if size != "" {
			uses[size]++
		}
	}
	if len(uses) == 0 {
		return expr
	}
	sum := "current_setting('" + tallySetting + "')::int8"
	for _, size := range slices.Sorted(maps.Keys(uses)) {
		sum += " + " + strconv.Itoa(uses[size]) + "::int8 * coalesce(" + size + ", 0)"
	}
	return fmt.Sprintf("CASE WHEN set_config('%s', (%s)::text, true)::int8 <= %d THEN %s ELSE current_setting('%s') END",
		tallySetting, sum, maxResponseBytes, expr, outgrownSetting)
}

// outgrown reports whether a statement stopped at its tally.
func outgrown(err error) bool {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	return ok && strings.Contains(pgErr.Message, outgrownSetting)
}

// inPieces returns a SELECT of the pieces of a text. Of a text that is too large, it gives only the first.
func inPieces(text string) string {
	return fmt.Sprintf(`SELECT octet_length(answer), substr(answer, generate_series(1, CASE WHEN octet_length(answer) > %d THEN 1 ELSE octet_length(answer) END, %d), %[2]d)
FROM (SELECT convert_to(%s, 'UTF8') AS answer OFFSET 0) whole`, maxResponseBytes, pieceBytes, text)
}

// readPiece reads a row of inPieces.
func readPiece(columns [][]byte) (size int, piece []byte) {
	return int(binary.BigEndian.Uint32(columns[0])), columns[1]
}
