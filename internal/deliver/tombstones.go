package deliver

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/rowjson"
	"github.com/indexerd/indexerd/internal/status"
)

// A topic learns of a lost row in one of three ways. The write log names the keys of state and derived tables.
// book.removals names events and items. After a swap or a restore neither can tell, and a sweep reads the topic's own keys.

// keysAtOnce is how many keys one query looks up.
const keysAtOnce = 5000

// A removal is a row of book.removals.
type removal struct {
	Number int64
	Key    []*string
}

// sendRemovals sends tombstones for the next removed keys that have not come back. It reports whether any keys were listed.
func (p *producer) sendRemovals(ctx context.Context) (found bool, err error) {
	removals, err := pg.Read(ctx, p.hub.db, "reading the removed keys of "+p.Stream, func(ctx context.Context, tx *pg.Tx) ([]removal, error) {
		return pg.CollectPage(ctx, tx, pgx.RowToStructByPos[removal],
			tx.SQL("SELECT number, key FROM book.removals WHERE reader = $1 AND number > $2 ORDER BY number LIMIT $3"),
			p.outbox.name, p.outbox.removedThrough, keysAtOnce)
	})
	if err != nil || len(removals) == 0 {
		return false, err
	}
	var tombstones []Record
	err = p.onTable(ctx, func(ctx context.Context, tx *pg.Tx, b backlog) error {
		// Before a rebuild entry the keys may be those of another kind of table. That entry's sweep takes care of them.
		found = b.table != nil && b.lastRebuild <= p.reader.Sequence && !b.expired
		if !found {
			return nil
		}
		keys, err := b.table.lookUp(ctx, tx, pg.Array(removals, func(r removal) []*string { return r.Key }))
		for _, key := range keys {
			if !key.hasRow {
				tombstones = append(tombstones, Record{Key: key.json})
			}
		}
		return err
	})
	if err != nil || !found {
		return false, err
	}
	if err := p.send(ctx, tombstones); err != nil {
		return false, err
	}
	p.outbox.removedThrough = removals[len(removals)-1].Number
	return true, p.save(ctx)
}

// sweep sends a tombstone for each key that the topic has and the table lacks. Every row is sent again afterwards.
func (p *producer) sweep(ctx context.Context) (caughtUp bool, err error) {
	const errNoTable pg.Answer = "there is no table"
	show := func(detail string) { p.tracker.Update(func(st *status.Stream) { st.Detail = detail }) }
	show("reading the topic for keys that the table has lost")
	defer show("")

	lastRemoval, err := pg.Read(ctx, p.hub.db, "reading the removed keys of "+p.Stream, func(ctx context.Context, tx *pg.Tx) (number int64, err error) {
		err = tx.Scan(ctx, tx.SQL("SELECT coalesce(max(number), 0) FROM book.removals WHERE reader = $1"), []any{p.outbox.name}, &number)
		return number, err
	})
	if err != nil {
		return false, err
	}
	var ownErr error
	err = p.topic.Keys(ctx, func(keys [][]byte) error {
		for chunk := range slices.Chunk(keys, keysAtOnce) {
			var tombstones []Record
			ownErr = p.onTable(ctx, func(ctx context.Context, tx *pg.Tx, b backlog) (err error) {
				if b.table == nil {
					return errNoTable
				}
				tombstones, err = b.table.lost(ctx, tx, chunk)
				return err
			})
			// Some keys are of a type that the table no longer has. Those of them that it does have come again with their rows.
			if pg.HasCode(ownErr, pg.CodeBadData) {
				tombstones, ownErr = pg.Array(chunk, func(key []byte) Record { return Record{Key: key} }), nil
			}
			if ownErr == nil {
				ownErr = p.send(ctx, tombstones)
			}
			if ownErr != nil {
				return ownErr
			}
			p.tracker.Advanced()
		}
		return nil
	})
	switch {
	case errors.Is(ownErr, errNoTable):
		return true, nil
	case ownErr != nil:
		return false, ownErr
	case err != nil:
		return false, p.failed(ctx, err)
	}
	p.outbox.progress.Sweep = false
	p.outbox.removedThrough = lastRemoval
	return false, p.save(ctx)
}

// onTable runs a transaction on the serving table, and runs it again if another table has taken over in its middle.
func (p *producer) onTable(ctx context.Context, work func(context.Context, *pg.Tx, backlog) error) error {
	for {
		var b backlog
		err := p.hub.read(ctx, "looking up keys of "+p.Stream, func(ctx context.Context, tx *pg.Tx) (err error) {
			b, err = readBacklog(ctx, tx, p.reader.cursor)
			if err != nil {
				return err
			}
			if err := work(ctx, tx, b); err != nil {
				return err
			}
			// A tombstone tells of this moment, which a failover could undo. An expired cursor stays so, for the reader to find.
			if !b.expired {
				queueNewestStamp(tx, p.Stream, &p.reader.Seen)
			}
			return nil
		})
		if err == nil || !p.hub.wasReplaced(ctx, p.Stream, b.build) {
			return err
		}
	}
}

// wasReplaced reports whether a stream is known to serve another table than the one with some id.
func (h *Hub) wasReplaced(ctx context.Context, stream string, build int64) bool {
	now, _, err := h.look(ctx, stream)
	return err == nil && build != 0 && now.build != build
}

// lost returns tombstones for those of a topic's keys that are not the key of a row, byte for byte.
func (t *servingTable) lost(ctx context.Context, tx *pg.Tx, keys [][]byte) (tombstones []Record, err error) {
	var (
		candidates [][]byte
		texts      [][]*string
	)
	for _, key := range keys {
		values, fits := t.textsOf(key)
		if fits {
			candidates = append(candidates, key)
			texts = append(texts, values)
		} else {
			tombstones = append(tombstones, Record{Key: key})
		}
	}
	found, err := t.lookUp(ctx, tx, texts)
	for i, key := range found {
		if !key.hasRow || !bytes.Equal(key.json, candidates[i]) {
			tombstones = append(tombstones, Record{Key: candidates[i]})
		}
	}
	return tombstones, err
}

// textsOf turns the JSON of a key back into the text of each column. fits is false for the key of another kind of table.
func (t *servingTable) textsOf(key []byte) (texts []*string, fits bool) {
	var members map[string]jsontext.Value
	columns := t.uniqueKey()
	if json.Unmarshal(key, &members) != nil || len(members) != len(columns) {
		return nil, false
	}
	for _, c := range columns {
		value, present := members[c.name]
		text := string(value)
		switch {
		case !present:
			return nil, false
		case text == "null":
			texts = append(texts, nil)
			continue
		case value.Kind() == '"' && c.sqlType != "jsonb":
			unquoted, _ := jsontext.AppendUnquote(nil, value) // it has been parsed
			text = string(unquoted)
		}
		if c.sqlType == "bytea" {
			text = `\` + strings.TrimPrefix(text, "0")
		}
		texts = append(texts, &text)
	}
	return texts, true
}

// A foundKey is a primary key as a Record spells it.
type foundKey struct {
	json   []byte
	hasRow bool
}

// lookUp returns a foundKey for each of some primary keys, which are given as the text of each column.
func (t *servingTable) lookUp(ctx context.Context, tx *pg.Tx, keys [][]*string) (found []foundKey, err error) {
	if len(keys) == 0 {
		return nil, nil
	}
	columns := t.uniqueKey()
	values, conditions := lookups(columns, keys)
	arrays := []string{"generate_series(1, $1::integer)"}
	names := []string{"_number"}
	selected := []string{"_has_row IS TRUE"}
	args := []any{len(keys)}
	for i, c := range columns {
		args = append(args, values[i])
		arrays = append(arrays, fmt.Sprintf("unnest($%d::text[])", len(args)))
		names = append(names, keyValue(i))
		selected = append(selected, c.sent(keyValue(i)+"::"+c.sqlType))
	}
	rows := pg.Join(conditions, " UNION ALL ", func(condition string) string { return "SELECT true FROM " + t.name + " WHERE " + condition })
	conn, err := pageConn(ctx, tx)
	if err != nil {
		return nil, err
	}
	// The lateral join keeps the order of the keys.
	result := queryText(ctx, conn, fmt.Sprintf("SELECT %s FROM ROWS FROM (%s) AS _key (%s) LEFT JOIN LATERAL (%s LIMIT 1) AS _row (_has_row) ON true",
		strings.Join(selected, ", "), strings.Join(arrays, ", "), strings.Join(names, ", "), rows), args...)
	defer result.Close()
	var encoder *rowjson.Encoder
	for result.Next() {
		if encoder == nil {
			encoder = rowjson.NewEncoder(result.FieldDescriptions(), columnRange(1, len(selected)))
		}
		texts := result.RawValues()
		found = append(found, foundKey{json: encoder.Object(texts), hasRow: string(texts[0]) == "t"})
	}
	if err := result.Err(); err != nil {
		return nil, err
	}
	return found, nil
}
