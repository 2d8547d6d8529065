package lint_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/derive/projection/lint"
	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/testkit"
	"github.com/indexerd/indexerd/internal/value"
)

const id = `text COLLATE "C"`

const project = `
sources: {chain: {type: evm, url: "http://127.0.0.1:1"}}
streams: {sends: {source: chain, events: {signature: Send()}}}
projections:
  ledger:
    tables:
      accounts: {key: holder, columns: {holder: text, balance: numeric, seen: timestamp}}
      orders: {key: [market, id], columns: {market: text, id: bigint, price: numeric, pairs: integer}}
      random: {key: n, columns: {n: integer}}
    apply:
      sends: {file: sends.sql}`

var (
	eventNames = []string{"_height", "_time", "from", "sender", "amount", "memo", "items"}
	eventTypes = []string{"bigint", "timestamptz", id, id, "numeric", "text", "jsonb"}
)

// A database holds a user's own tables and functions, and is used by a role that is no superuser.
type database struct {
	*pg.DB
	url string
}

func newDatabase(t *testing.T) database {
	t.Parallel()
	_, url := testkit.Owner(t, testkit.Postgres(t))
	testkit.Rows(t, url, `CREATE TABLE pairs (pair text); INSERT INTO pairs VALUES ('kept'); CREATE VIEW recent AS SELECT 1 AS n;
		CREATE TABLE accounts (holder text); CREATE SEQUENCE counter;
		CREATE FUNCTION pure(n numeric) RETURNS numeric IMMUTABLE RETURN n * 2;
		CREATE FUNCTION impure(n numeric) RETURNS numeric STABLE RETURN n * 2;
		CREATE FUNCTION picky(n numeric) RETURNS numeric IMMUTABLE LANGUAGE plpgsql AS 'BEGIN ASSERT n > 0; RETURN n; END'`)
	db, err := pg.Open(t.Context(), config.Database{URL: url, Schema: "public", Timeout: time.Hour})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(db.Close)
	return database{db, url}
}

// ledger reads its rule from a file of its own, so that errors give the rule's own lines.
func ledger(t *testing.T, sql string) config.Projection {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "sends.sql"), []byte(sql), 0o644); err != nil {
		t.Fatal(err)
	}
	cfg, err := config.Parse(filepath.Join(dir, "indexerd.yaml"), []byte(project))
	if err != nil {
		t.Fatal(err)
	}
	return cfg.Projections[0]
}

// check returns the mistake in a rule, or else its warnings, each as "line: message".
func (db database) check(t *testing.T, sql string, ids value.IDSpelling) (mistake string, warnings []string) {
	t.Helper()
	events := map[string]lint.Event{"sends": {Names: eventNames, Types: eventTypes, IDs: ids}}
	spell := func(err error) string {
		e, ok := errors.AsType[*config.Error](err)
		if !ok {
			t.Fatalf("%s: %v", sql, err)
		}
		return fmt.Sprintf("%d: %s", e.Line, e.Message)
	}
	err := db.DryRun(t.Context(), "checking", func(ctx context.Context, tx *pg.Tx) error {
		found, err := lint.Check(ctx, tx, ledger(t, sql), events)
		warnings = pg.Array(found, spell)
		return err
	})
	if err != nil {
		mistake = spell(err)
	}
	return mistake, warnings
}

var mistakes = map[string]string{
	"NULL;\nUPDATE accounts SET balance = ;":                                           `2: syntax error`,
	"-- é😀\n\nUPDAT accounts SET balance = 1;":                                         `3: syntax error`,
	"IF true THEN\n  NULL;\n\n":                                                        `2: the rule ends too early`,
	"NULL\nDELETE FROM accounts;":                                                      `2: syntax error at or near "DELETE"`,
	"NULL;\nRAISE 'open;\nNULL;":                                                       `2: unterminated quoted string`,
	"NULL;\nRAISE '% and %', 1;":                                                       `2: too few parameters`,
	"NULL;\ntotal := 1;":                                                               `2: "total" is not a known variable`,
	"NULL;\nRETURN 1;":                                                                 `2: RETURN cannot have a parameter`,
	"NULL;\nEXIT;":                                                                     `2: EXIT cannot be used outside a loop`,
	"DECLARE\n  n numerc;\nBEGIN END;":                                                 `2: type "numerc" does not exist`,
	"DECLARE\n  a acounts%ROWTYPE;\nBEGIN END;":                                        `2: ledger has no table "acounts"`,
	"IF false THEN\n  DELETE FROM\n    acounts;\nEND IF;":                              `3: ledger has no table "acounts", and a rule may use no others; did you mean "accounts"?`,
	"RETURN;\nDELETE FROM pairs;":                                                      `2: ledger has no table "pairs"`,
	"PERFORM pairs\nFROM orders, \n  pairs WHERE false;":                               `: ledger has no table "pairs"`,
	"IF EXISTS (\n  SELECT FROM recent) THEN END IF;":                                  `2: ledger has no table "recent"`,
	"PERFORM FROM pg_stat_activity;":                                                   `1: ledger has no table "pg_stat_activity"`,
	"DELETE FROM public.accounts;":                                                     `1: name the table accounts without a schema`,
	"DELETE FROM public.orders;":                                                       `1: name the table orders without a schema`,
	"DECLARE n int :=\n  (SELECT count(*) FROM pairs);\nBEGIN END;":                    `2: ledger has no table "pairs"`,
	"RAISE 'no %',\n  (SELECT pair FROM pairs);":                                       `2: ledger has no table "pairs"`,
	"RAISE 'no' USING DETAIL = 'x',\n  HINT = event.mem;":                              `2: sends has no column "mem"; did you mean "memo"?`,
	"UPDATE accounts\nSET balance = 1\nWHERE holdr = event.sender;":                    `3: column "holdr" does not exist. Perhaps you meant`,
	"INSERT INTO accounts (holder,\n  ballast) VALUES ('a', 1);":                       `2: column "ballast" of relation "accounts" does not exist`,
	"UPDATE accounts\nSET balance = event.amont;":                                      `2: sends has no column "amont"; did you mean "amount"?`,
	"PERFORM evnt.amount;":                                                             `1: missing FROM-clause entry for table "evnt"`,
	"CASE event.memo WHEN 'a' THEN NULL;\nWHEN event.x THEN NULL; END CASE;":           `2: sends has no column "x"`,
	"IF true THEN NULL;\nELSIF event.x THEN NULL; END IF;":                             `2: sends has no column "x"`,
	"FOR i IN 1..event.x LOOP END LOOP;":                                               `1: sends has no column "x"`,
	"WHILE false LOOP\nEXIT WHEN event.x; END LOOP;":                                   `2: sends has no column "x"`,
	"BEGIN NULL; EXCEPTION WHEN data_exception THEN\nPERFORM event.x; END;":            `2: sends has no column "x"`,
	"PERFORM picky(event.amount);\nPERFORM 1 / 0;\nPERFORM event.x;":                   `3: sends has no column "x"`,
	"DECLARE r record; BEGIN\nFOR r IN TABLE orders LOOP\nPERFORM r.x; END LOOP; END;": `3: record "r" has no field "x"`,
	"DECLARE a accounts; BEGIN\na.ballast := 1; END;":                                  `2: record "a" has no field "ballast"`,
	"DECLARE r record; BEGIN INSERT INTO accounts VALUES (event.sender) RETURNING holder INTO STRICT r;\nPERFORM r.balance; END;": `2: record "r" has no field "balance"`,
	"DECLARE balance numeric; BEGIN\nUPDATE accounts SET balance = balance + 1; END;":                                             `2: balance names both a variable and a column`,
	"UPDATE accounts SET balance = event.memo;":                                                                                   `1: column "balance" is of type numeric but expression is of type text`,
	"PERFORM event.amount =\n 'many';":                                                                                            `2: invalid input syntax for type numeric`,
	"PERFORM unit(1, 2);":                                                                                                         `1: function unit(integer, integer) does not exist`,
	"NULL;\nSELECT * FROM accounts;":                                                                                              `2: query has no destination for result data`,
	"INSERT INTO accounts VALUES ('a') ON CONFLICT (balance) DO NOTHING;":                                                         `1: there is no unique or exclusion constraint`,
	"UPDATE accounts\nSET seen = NOW ();":                                                                                         `2: now() depends on the clock`,
	"IF pg_catalog.random() > 0.5 THEN END IF;":                                                                                   `1: random() depends on`,
	`PERFORM "gen_random_uuid"();`:                                                                                                `1: gen_random_uuid() depends on`,
	"PERFORM age(event._time);":                                                                                                   `1: age() depends on`,
	"PERFORM nextval('counter');":                                                                                                 `1: nextval() depends on`,
	"PERFORM current_setting('a.b');":                                                                                             `1: current_setting() depends on`,
	"PERFORM txid_current();":                                                                                                     `1: txid_current() depends on`,
	"PERFORM impure(1);":                                                                                                          `1: impure() may read a table or the clock`,
	"DECLARE d date DEFAULT\n CURRENT_DATE; BEGIN END;":                                                                           `2: CURRENT_DATE is the server's clock`,
	"DECLARE user text; BEGIN\nDELETE FROM accounts WHERE holder = user; END;":                                                    `2: without quotes, user is a value of PostgreSQL's own`,
	"UPDATE accounts SET\n seen = 'now';":                                                                                         `2: the time 'now' is taken from the server's clock`,
	"DECLARE d date := 'Today'; BEGIN END;":                                                                                       `1: the time 'Today' is taken`,
	"NULL;\nEXECUTE 'SELECT 1';":                                                                                                  `2: a rule cannot use EXECUTE`,
	"DECLARE r record; BEGIN\nFOR r IN EXECUTE 'SELECT 1' LOOP END LOOP; END;":                                                    `2: a rule cannot use EXECUTE`,
	"IF true THEN\ncreate index on accounts (seen); END IF;":                                                                      `2: a rule cannot use CREATE`,
	"DROP TABLE pairs;":                                                                                                           `1: a rule cannot use DROP`,
	"SET TimeZone = 'Asia/Tokyo';":                                                                                                `1: a rule cannot use SET`,
	"TRUNCATE accounts;":                                                                                                          `1: a rule cannot use TRUNCATE`,
	"NULL;\nCOMMIT;":                                                                                                              `2: a rule cannot use COMMIT`,
	"DECLARE\nc CURSOR FOR SELECT 1; BEGIN END;":                                                                                  `2: a rule cannot use a cursor`,
	"BEGIN NULL;\nEXCEPTION WHEN unique_violation OR\nothers THEN NULL; END;":                                                     `3: WHEN others would catch a passing fault`,
	"BEGIN NULL; EXCEPTION WHEN SQLSTATE '40P01' THEN NULL; END;":                                                                 `1: WHEN SQLSTATE '40P01' would catch`,
	"PERFORM\n'0xC02aaA39b223FE8D0A0e5C4F27eAD9083C756Cc2';":                                                                      `2: '0xC02aaA39b223FE8D0A0e5C4F27eAD9083C756Cc2' equals no address or hash of sends`,
	"INSERT INTO accounts VALUES ('a')\nON CONFLICT ON CONSTRAINT accounts_holder_key DO NOTHING;":                                `2: a table's constraints have no fixed names`,
	"WITH a AS (SELECT),\norders(n) AS (SELECT 1) DELETE FROM accounts;":                                                          `2: orders is one of the projection's tables`,
	"DECLARE c text; BEGIN NULL; EXCEPTION WHEN unique_violation THEN\nGET STACKED DIAGNOSTICS c := CONSTRAINT_NAME; END;": `2: CONSTRAINT_NAME can differ in a replay`,
	"PERFORM event.from;": `1: from is a keyword`,
}

func TestMistakesHaveTheirLines(t *testing.T) {
	db := newDatabase(t)
	for sql, want := range mistakes {
		got, _ := db.check(t, sql, value.LowerHex)
		if !strings.Contains(got, want) {
			t.Errorf("%s\n  got  %s\n  want %s", sql, got, want)
		}
	}
	left := testkit.Rows(t, db.url, "SELECT pair, is_called FROM pairs, counter")
	if fmt.Sprint(left) != "[kept|f]" {
		t.Errorf("the check left %v", left)
	}
}

var soundRules = []string{
	`-- nothing yet`,
	`DELETE FROM accounts -- the last semicolon may be left out`,
	`-- now() COMMIT; DROP TABLE pairs;
	/* EXECUTE /* WHEN OTHERS */ random() */ RAISE NOTICE 'FROM pairs; now() %', $rule$ COMMIT; ' $rule$ || E'\'; EXECUTE';`,
	`WITH pairs AS (SELECT 1 AS n), recent(n) AS MATERIALIZED (SELECT 2), nextval(n) AS (SELECT 3)
	INSERT INTO random (n) SELECT n FROM pairs UNION SELECT n FROM recent UNION TABLE nextval;`,
	`UPDATE orders AS recent SET pairs = recent.pairs + 1 FROM accounts pairs WHERE pairs.holder = recent.market;`,
	`PERFORM EXTRACT(epoch FROM event._time), substring(event.memo FROM 2 FOR 3), trim(BOTH 'x' FROM event.memo), event.memo IS DISTINCT FROM event."from",
		date_trunc('day', event._time), to_char(event._time, 'YYYY'), age(event._time, event._time), concat_ws(',', 1, 2), format('%s', 1),
		jsonb_build_object(), to_jsonb(event), pg_typeof(1), 1::numeric(10, 2), 1 AS current_date, 'now', 'today' = event.memo,
		to_timestamp(0), pure(1), picky(event.amount), 1 / 0, lower('0xC02aaA39b223FE8D0A0e5C4F27eAD9083C756Cc2'), 'A0X1';`,
	`INSERT INTO orders (market, id) SELECT key, n FROM jsonb_each(event.items), generate_series(1, 3) AS setseed(n), LATERAL unnest(ARRAY[1]) version(v)
	ON CONFLICT (market, id) DO UPDATE SET price = excluded.price WHERE orders.price IS NULL;`,
	`DECLARE
		open numeric NOT NULL := event.amount; close CONSTANT numeric = 2; commit boolean DEFAULT false; now timestamptz := event._time;
		pairs int[] := '{}'; e ALIAS FOR event; a accounts%ROWTYPE; b accounts.balance%TYPE; name text COLLATE "C";
	DECLARE rows bigint;
	BEGIN
		open := open + close; commit = true; pairs[1] := 2; a.balance := e.amount; b := balance FROM accounts WHERE holder = name;
		INSERT INTO accounts SELECT a.*;
		GET DIAGNOSTICS rows = ROW_COUNT;
		SELECT INTO STRICT a.holder, b holder, balance FROM accounts;
		ASSERT commit AND now IS NOT NULL, 'no';
	END;`,
	`<<top>> DECLARE r record; x int; BEGIN
		<<each>> FOR r IN SELECT * FROM orders ORDER BY price, market, id LOOP
			FOR i IN REVERSE r.pairs..1 BY 2 LOOP CONTINUE each WHEN i > top.x; END LOOP;
			FOR i IN 1..array_length(ARRAY[x], 1) LOOP EXIT; END LOOP;
			FOR i IN x .. 3 LOOP x := i; END LOOP;
		END LOOP each;
		FOREACH x IN ARRAY ARRAY[1, 2] LOOP END LOOP;
		LOOP NULL; END LOOP;
		WHILE true LOOP x := CASE WHEN x > 1 THEN 1 ELSE 2 END; END LOOP;
		SELECT * INTO r FROM accounts WHERE holder = event.sender FOR UPDATE;
		CASE WHEN r.balance > 0 THEN
			DECLARE x text := 'a'; BEGIN x := upper(x);
			EXCEPTION WHEN data_exception OR SQLSTATE '23505' THEN RAISE 'bad: % %', SQLSTATE, SQLERRM; WHEN raise_exception THEN RAISE; END;
		WHEN (CASE x WHEN 1 THEN true END) THEN RAISE unique_violation USING MESSAGE = 'x' || x;
		ELSE RETURN; END CASE;
		IF count(*) > x FROM orders THEN NULL; ELSEIF FOUND THEN x := x + 1; ELSE RAISE EXCEPTION SQLSTATE '22012'; END IF;
	END top;`,
	`DECLARE o orders; p orders.price%TYPE; BEGIN
		SELECT * INTO o FROM orders WHERE (market, id) = (event.sender, 1);
		SELECT coalesce(max(price), 0) INTO p FROM orders;
		SELECT other.price INTO p FROM orders JOIN orders other USING (market, id) WHERE market = 'a' AND id = 1;
		FOR o IN SELECT * FROM orders LOOP END LOOP;
		IF o IS NULL OR o.id IS NOT NULL OR p IS NOT NULL THEN RAISE 'no' USING ERRCODE = 'check_violation'; END IF;
		RAISE NOTICE 'no' USING ERRCODE = '01000';
	END;`,
	`MERGE INTO accounts a USING (SELECT event.sender AS holder) s ON a.holder = s.holder
	WHEN MATCHED THEN UPDATE SET balance = 1 WHEN NOT MATCHED THEN INSERT VALUES (s.holder, 1);`,
	`DECLARE r record; BEGIN WITH gone AS (DELETE FROM orders RETURNING *) SELECT sum(price) AS total INTO r FROM gone; PERFORM r.total; END;`,
	`PERFORM * FROM orders o WHERE o.market = event.sender AND price <= 5 ORDER BY price DESC, o.id NULLS LAST LIMIT 1;
	PERFORM id, market FROM orders ORDER BY price, 2, 1 LIMIT 1;
	PERFORM (SELECT price * 2 FROM orders ORDER BY price LIMIT 1), EXISTS (SELECT * FROM orders LIMIT 1);
	PERFORM market, sum(price) FROM orders GROUP BY market ORDER BY 2, market LIMIT 3;
	PERFORM balance FROM orders JOIN accounts a ON a.holder = market ORDER BY market, id LIMIT 1;
	PERFORM * FROM unnest(ARRAY[1, 2]) LIMIT 1;
	PERFORM * FROM orders ORDER BY price FETCH FIRST ROW WITH TIES;`,
}

func TestSoundRulesPass(t *testing.T) {
	db := newDatabase(t)
	for _, sql := range soundRules {
		mistake, warnings := db.check(t, sql, value.LowerHex)
		if mistake != "" || len(warnings) > 0 {
			t.Errorf("%s\n  got %s %q", sql, mistake, warnings)
		}
	}
}

func TestWarnings(t *testing.T) {
	db := newDatabase(t)
	const tie = "rows can tie in the order of this LIMIT, and a replay may then pick others; add "
	for sql, want := range map[string]string{
		"PERFORM * FROM orders WHERE market = event.sender\nORDER BY price LIMIT 1;":                                                            "2: " + tie + "id to its ORDER BY",
		"DELETE FROM orders WHERE id IN (SELECT id FROM orders LIMIT 2);":                                                                       "1: " + tie + "market, id to",
		"PERFORM id FROM orders WHERE market >= 'a' ORDER BY id FETCH FIRST 1 ROW ONLY;":                                                        "",
		"PERFORM price FROM orders WHERE market >= 'a' ORDER BY id FETCH FIRST 1 ROW ONLY;":                                                     "1: " + tie + "market to",
		"PERFORM price FROM orders WHERE market = 'a' OR pairs = 1 ORDER BY id LIMIT 1;":                                                        "1: " + tie + "market to",
		"PERFORM market FROM orders GROUP BY market ORDER BY sum(price) LIMIT 1;":                                                               "1: " + tie + "market to",
		"DECLARE o orders; BEGIN\nSELECT * INTO o FROM orders WHERE market = 'a' ORDER BY price; END;":                                          "2: rows can tie in the order of this SELECT INTO",
		"DECLARE o orders; BEGIN\nFOR o IN SELECT * FROM orders ORDER BY price, id LOOP END LOOP; END;":                                         "2: rows can tie in the order of this FOR loop",
		"DECLARE a accounts%ROWTYPE; BEGIN\nIF a IS NOT NULL THEN END IF; END;":                                                                 "2: a IS NOT NULL is false if any field",
		"NULL;\nRAISE 'not the owner' USING ERRCODE = '45000';":                                                                                 "2: SQLSTATE 45000 does not reject the event",
		"RAISE EXCEPTION insufficient_privilege USING MESSAGE = event.memo;":                                                                    "1: SQLSTATE 42501 does not reject the event",
		"PERFORM event.memo = '0xc02aaa39b223fe8d0a0e5c4f27ead9083c756cc2';":                                                                    "1: '0xc02aaa39b223fe8d0a0e5c4f27ead9083c756cc2' equals no address",
		"DECLARE r record; BEGIN IF true THEN SELECT 1 AS a INTO r; ELSE SELECT 2 AS b INTO r; END IF;\nIF true THEN PERFORM r.a; END IF; END;": `2: record "r" has no field "a"`,
	} {
		mistake, warnings := db.check(t, sql, value.BareLowerHex)
		got := strings.Join(warnings, "\n")
		if mistake != "" || !strings.HasPrefix(got, want) || len(warnings) > min(len(want), 1) {
			t.Errorf("%s\n  got  %s %q\n  want %s", sql, mistake, warnings, want)
		}
	}
}

func TestAnEndlessFunctionDoesNotHideTheNextMistake(t *testing.T) {
	db := newDatabase(t)
	testkit.Rows(t, db.url, `CREATE FUNCTION root(n numeric) RETURNS numeric IMMUTABLE LANGUAGE plpgsql
		AS 'BEGIN LOOP EXIT WHEN n < 2; PERFORM pg_sleep(0.1); n := n / 2; END LOOP; RETURN n; END'`)
	got, _ := db.check(t, "PERFORM root(event.amount);\nPERFORM event.x;", value.LowerHex)
	if !strings.HasPrefix(got, `2: sends has no column "x"`) {
		t.Errorf("got %s", got)
	}
}
