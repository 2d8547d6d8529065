package projection

import (
	"strings"
	"testing"
)

// In each case @ is the table, # the table where it needs its name as an alias, and a plain t something else of the same name.
func TestBindFindsEveryTableAndNothingElse(t *testing.T) {
	for _, text := range []string{
		"INSERT INTO # (t) VALUES (1) ON CONFLICT (t) DO UPDATE SET a = 1, t = t.t + 1",
		"INSERT INTO # SELECT t, t FROM # ON CONFLICT DO NOTHING RETURNING a, t INTO x, t",
		"INSERT INTO @ AS a VALUES (event.t)",
		"UPDATE ONLY # SET t = 1 FROM @ other, # WHERE t IS DISTINCT FROM t",
		"DELETE FROM @ d USING #, @ AS u RETURNING t",
		"MERGE INTO # USING @ s ON true WHEN MATCHED THEN UPDATE SET a = 1, t = 2",
		"PERFORM 1 FROM (SELECT a, t FROM #) s, # LEFT JOIN @ \"b\" USING (t, a) JOIN # ON ARRAY[a, t] = f(a, t), # ORDER BY a, t FOR UPDATE OF t",
		"PERFORM t.* FROM (# CROSS JOIN (@ x NATURAL JOIN #)), LATERAL f(t), t(1)",
		"x := extract(day FROM t) + (SELECT substring(a FROM t) FROM #); y := t FROM # LIMIT 1",
		"FOR r IN SELECT * FROM # LOOP RAISE '% %', a, t USING t = 'x'; END LOOP",
		"IF EXISTS (TABLE @) THEN PERFORM NULL::@, CAST(x AS @), a AS t; END IF",
		"DECLARE a @; b CONSTANT @[] := NULL; c @%ROWTYPE; d @.t%TYPE; t integer := t; BEGIN SELECT 1 INTO t; PERFORM t; END",
		"NULL; DECLARE t @; BEGIN NULL; DECLARE t @%ROWTYPE; BEGIN PERFORM FROM ONLY (@) a; END; END",
		"PERFORM 'FROM t', event.from, t /* FROM t */ -- JOIN t",
	} {
		body := strings.NewReplacer("@", "t", "#", "t").Replace(text)
		want := strings.NewReplacer("@", "s.ixd_1", "#", `s.ixd_1 AS "t"`).Replace(text)
		got := bind(body, map[string]string{"t": "s.ixd_1"})
		if got != want {
			t.Errorf("\n got %s\nwant %s", got, want)
		}
	}
}

func TestBindHeedsLetterCaseAsPostgreSQLDoes(t *testing.T) {
	got := bind(`delete from T using "T", "t" x`, map[string]string{"t": "lower", "T": "upper"})
	if want := `delete from lower AS "t" using upper AS "T", lower x`; got != want {
		t.Errorf("got %s", got)
	}
}

// In each case ! is a RAISE that has nothing to undo.
func TestOnlyARaiseBeforeAnyWriteBecomesAShortcut(t *testing.T) {
	for _, text := range []string{
		"IF a THEN ! END IF; PERFORM FROM t FOR UPDATE; IF b THEN ! END IF; DELETE FROM t; RAISE 'no';",
		"UPDATE t SET a = 1; IF NOT FOUND THEN ! ELSIF a THEN RAISE 'no'; END IF; DELETE FROM t; IF NOT FOUND THEN RAISE 'no'; END IF;",
		"IF a THEN INSERT INTO t VALUES (1) ON CONFLICT (a) DO UPDATE SET b = 1 WHERE c; IF NOT FOUND THEN ! END IF; END IF;",
		"UPDATE t SET a = 1; PERFORM FROM t; IF NOT FOUND THEN RAISE 'no'; END IF;",
		"UPDATE t SET a = 1; IF NOT FOUND OR a THEN RAISE 'no'; END IF;",
		"WITH d AS (DELETE FROM t RETURNING a) SELECT a INTO b FROM d WHERE false; IF NOT FOUND THEN RAISE 'no'; END IF;",
		"FOR i IN 1..2 LOOP IF i = 2 THEN RAISE 'no'; END IF; DELETE FROM t; END LOOP;",
		"BEGIN RAISE 'no'; EXCEPTION WHEN raise_exception THEN DELETE FROM t; END;",
		"RAISE '100%%'; RAISE 'no' USING ERRCODE = '42000'; RAISE NOTICE 'no'; RAISE division_by_zero;",
	} {
		got := addShortcuts(strings.ReplaceAll(text, "!", "RAISE 'no';"))
		if want := strings.ReplaceAll(text, "!", "ixd_reason := 'no'; RETURN;"); got != want {
			t.Errorf("\n got %s\nwant %s", got, want)
		}
	}
	if got := addShortcuts("raise exception\n'it''s';"); got != "ixd_reason := \n'it''s'; RETURN;" {
		t.Errorf("got %q", got)
	}
}
