package deliver

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/pg"
)

// A loggedKey is one key of a change.
type loggedKey struct {
	Sequence int64
	// Number counts the change's keys from 1.
	Number int64
	Text   string
}

// loggedKeys returns enough of the keys of some changes for a page.
// With items, they begin with the key at which the last page ended, since that may have more rows.
func (q pageQuery) loggedKeys(ctx context.Context, changes []change) ([]loggedKey, error) {
	var passed int64
	if q.after != nil {
		passed = q.after.Keys
	}
	if q.table.items {
		passed = max(passed-1, 0)
	}
	keys, err := pg.Collect(ctx, q.tx, pgx.RowToStructByPos[loggedKey], q.tx.SQL(`SELECT sequence, passed + number, text
		FROM (SELECT sequence, keys, CASE WHEN sequence = $2 THEN $4::integer ELSE 0 END AS passed
			FROM book.changes WHERE stream = $1 AND sequence BETWEEN $2 AND $3 ORDER BY sequence) AS changes,
		LATERAL unnest(keys[passed + 1 : passed + $5::integer]) WITH ORDINALITY AS k (text, number)
		LIMIT $5::integer`), q.stream, changes[0].Sequence, lastSequence(changes), passed, q.limit+1)
	if err != nil {
		return nil, fmt.Errorf("reading the changed keys: %w", err)
	}
	return keys, nil
}

// changedKeys reads the rows of the keys of some changes. A key without rows is deleted.
// So is a key with items, ahead of its first row, since it may have lost some.
// With deleteUnwanted, so is a key whose row the filter refuses, since the filter may have passed the row before.
func (q pageQuery) changedKeys(ctx context.Context, changes []change, deleteUnwanted bool) (page, error) {
	keys, err := q.loggedKeys(ctx, changes)
	if err != nil || len(keys) == 0 {
		return page{}, err
	}
	texts := make([][]*string, len(keys))
	for i, key := range keys {
		texts[i], err = q.table.parseKey(key.Text)
		if err != nil {
			return page{}, err
		}
	}
	values, conditions := lookups(q.table.key, texts)
	after := cmp.Or(q.after, &offset{})
	resumed := fmt.Sprintf("(_sequence = %d AND _number = %d)", changes[0].Sequence, after.Keys)
	deleted := "_wanted IS NULL"
	switch {
	case q.table.items:
		deleted += fmt.Sprintf(" OR NOT %s AND _height >= %d", resumed, q.filter.from)
	case deleteUnwanted:
		deleted += " OR NOT _wanted"
	}

	arrays := []string{"$2::bigint[]", "$3::bigint[]", "$4::text[]"}
	names := []string{"_sequence", "_number", "_text"}
	selected := append(slices.Clone(names), deleted)
	args := []any{
		q.limit,
		pg.Array(keys, func(k loggedKey) int64 { return k.Sequence }),
		pg.Array(keys, func(k loggedKey) int64 { return k.Number }),
		pg.Array(keys, func(k loggedKey) string { return k.Text }),
	}
	for i, c := range q.table.key {
		args = append(args, values[i])
		arrays = append(arrays, fmt.Sprintf("$%d::text[]", len(args)))
		names = append(names, keyValue(i))
		selected = append(selected, c.sent(keyValue(i)+"::"+c.sqlType))
	}
	rows := pg.Join(conditions, " UNION ALL ", func(lookup string) string {
		return fmt.Sprintf("(SELECT %s IS TRUE AS _wanted, %s FROM %s WHERE %s AND %s > CASE WHEN %s THEN %d ELSE -1 END %s LIMIT $1)",
			q.filter.sql(), q.table.columns, q.table.name, lookup, q.table.item(), resumed, after.Item, q.table.orderBy())
	})
	return q.read(ctx, fmt.Sprintf(`SELECT %s, _row.* FROM unnest(%s) AS _key (%s) LEFT JOIN LATERAL (%s) AS _row ON true
		WHERE _wanted IS NOT NULL OR NOT %s LIMIT $1`,
		strings.Join(selected, ", "), strings.Join(arrays, ", "), strings.Join(names, ", "), rows, resumed), args...)
}

// keyValue names the text of a key's ith column in the query of changedKeys.
func keyValue(i int) string { return "_value_" + strconv.Itoa(i) }

// lookups returns the values of some keys, column by column, and conditions of which exactly one finds each key's rows.
// No index serves IS NOT DISTINCT FROM, so there is a condition for each pattern of NULLs among the keys.
func lookups(columns []keyColumn, keys [][]*string) (values [][]*string, conditions []string) {
	values = make([][]*string, len(columns))
	for k, texts := range keys {
		for i := range columns {
			values[i] = append(values[i], texts[i])
		}
		if k > 0 && slices.EqualFunc(keys[k-1], texts, func(a, b *string) bool { return (a == nil) == (b == nil) }) {
			continue
		}
		condition := "true"
		for i, c := range columns {
			if texts[i] == nil {
				condition += " AND " + keyValue(i) + " IS NULL AND " + pg.Quote(c.name) + " IS NULL"
			} else {
				condition += " AND " + pg.Quote(c.name) + " = " + keyValue(i) + "::" + c.sqlType
			}
		}
		conditions = append(conditions, condition)
	}
	slices.Sort(conditions)
	return values, slices.Compact(conditions)
}

// allKeys reads the next rows of a whole keyed table.
func (q pageQuery) allKeys(ctx context.Context) (page, error) {
	ranges, err := q.table.rangesAfter(q.after)
	if err != nil || len(ranges) == 0 {
		return page{}, err
	}
	selected := []string{"0", "0", q.table.keyText(), "false"}
	for range q.table.key {
		selected = append(selected, "NULL") // no key is deleted
	}
	sql := pg.Join(ranges, " UNION ALL ", func(inRange string) string {
		return fmt.Sprintf("(SELECT %s, true, %s FROM %s WHERE %s AND %s %s LIMIT $1)",
			strings.Join(selected, ", "), q.table.columns, q.table.name, inRange, q.filter.sql(), q.table.orderBy())
	})
	return q.read(ctx, "SELECT * FROM ("+sql+") AS _rows LIMIT $1", q.limit)
}

// rangesAfter returns conditions for the stretches of the unique index that follow a row, in order.
// One comparison of whole keys would not do, since it passes over NULLs, which sort last.
func (t *servingTable) rangesAfter(after *offset) ([]string, error) {
	if after == nil {
		return []string{"true"}, nil
	}
	texts, err := t.parseKey(after.Key)
	if err != nil {
		return nil, ErrBadCursor
	}
	if t.items {
		texts = append(texts, new(strconv.FormatInt(after.Item, 10)))
	}
	var ranges []string
	samePrefix := ""
	for i, c := range t.uniqueKey() {
		name := pg.Quote(c.name)
		if texts[i] == nil {
			samePrefix += name + " IS NULL AND "
			continue
		}
		value := pg.Literal(*texts[i]) + "::" + c.sqlType
		ranges = slices.Insert(ranges, 0, samePrefix+name+" > "+value, samePrefix+name+" IS NULL")
		samePrefix += name + " = " + value + " AND "
	}
	return ranges, nil
}
