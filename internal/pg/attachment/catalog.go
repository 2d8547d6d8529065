package attachment

import (
	"fmt"
	"strings"
)

// subjects names, for the queries of the kinds, the relation c and the objects that belong to it or mention it.
// `name` is what an object is called now, and `heir` what its counterpart is called.
const subjects = `WITH
	c AS (SELECT pg_class.*, $1::text AS name, $4::text AS heir, relkind = 'r' AS is_table, CASE relkind WHEN 'v' THEN 'VIEW' ELSE 'TABLE' END AS kind
		FROM pg_class WHERE oid = to_regclass($1)),
	mentions AS (SELECT classid, objid FROM c JOIN pg_depend ON refclassid = 'pg_class'::regclass AND refobjid = c.oid),
	columns AS (SELECT a.*, 'column ' || attname AS part FROM c JOIN pg_attribute a ON attrelid = c.oid WHERE attnum > 0 AND NOT attisdropped),
	indexes AS (SELECT i.oid, i.relname, i.reloptions, i.reltablespace, indisclustered, indisreplident, ours, successor,
			format('%s.%I', i.relnamespace::regnamespace, i.relname) AS name, format('%s.%I', i.relnamespace::regnamespace, successor) AS heir,
			CASE WHEN ours THEN 'index ' || successor END AS part
		FROM c JOIN pg_index ON indrelid = c.oid AND indisvalid JOIN pg_class i ON i.oid = indexrelid,
			starts_with(i.relname, 'ixd_') AS ours, regexp_replace(i.relname, '^ixd_[0-9]+_', $2) AS successor),
	constraints AS (SELECT k.*, ours, successor, conrelid::regclass AS host, CASE WHEN ours THEN 'constraint ' || successor END AS part
		FROM c JOIN pg_constraint k ON c.oid IN (conrelid, confrelid) AND contype IN ('c', 'f', 'p', 'u', 'x'),
			starts_with(conname, 'ixd_') AS ours, regexp_replace(conname, '^ixd_[0-9]+_', $2) AS successor),
	triggers AS (SELECT t.* FROM c JOIN pg_trigger t ON tgrelid = c.oid WHERE NOT tgisinternal),
	policies AS (SELECT *, polrelid::regclass AS host FROM pg_policy WHERE ('pg_policy'::regclass, oid) IN (TABLE mentions)),
	rules AS (SELECT *, ev_class::regclass AS host FROM pg_rewrite WHERE ('pg_rewrite'::regclass, oid) IN (TABLE mentions) AND rulename <> '_RETURN'),
	statistics AS (SELECT s.*, format('%s.%I', stxnamespace::regnamespace, stxname) AS name FROM c JOIN pg_statistic_ext s ON stxrelid = c.oid),
	objects (catalog, id, number, name, heir, part) AS (
		SELECT 'pg_class'::regclass, oid, 0, kind || ' ' || name, kind || ' ' || heir, NULL FROM c
		UNION ALL SELECT 'pg_class', c.oid, attnum, format('COLUMN %s.%I', name, attname), format('COLUMN %s.%I', heir, attname), part FROM c, columns
		UNION ALL SELECT 'pg_class', oid, 0, 'INDEX ' || name, 'INDEX ' || heir, part FROM indexes
		UNION ALL SELECT 'pg_constraint', oid, 0, format('CONSTRAINT %I ON %s', conname, host), format('CONSTRAINT %I ON %s', successor, host), part FROM constraints
		UNION ALL SELECT 'pg_trigger', oid, 0, name, name, NULL FROM triggers, format('TRIGGER %I ON %s', tgname, tgrelid::regclass) AS name
		UNION ALL SELECT 'pg_policy', oid, 0, name, name, NULL FROM policies, format('POLICY %I ON %s', polname, host) AS name
		UNION ALL SELECT 'pg_rewrite', oid, 0, name, name, NULL FROM rules, format('RULE %I ON %s', rulename, host) AS name
		UNION ALL SELECT 'pg_statistic_ext', oid, 0, 'STATISTICS ' || name, 'STATISTICS ' || name, NULL FROM statistics),
	tablespaces AS (SELECT oid, spcname FROM pg_tablespace
		UNION ALL SELECT 0, spcname FROM pg_tablespace t JOIN pg_database ON dattablespace = t.oid WHERE datname = current_database()),
	firing (code, words) AS (VALUES ('D', 'DISABLE'), ('R', 'ENABLE REPLICA'), ('A', 'ENABLE ALWAYS'))`

// A kind's query gives What, On, Off and Part for each attachment of that kind.
type kind struct {
	group Group
	query string
}

// kinds are in the order in which they can be put on.
var kinds = []kind{
	{query: `SELECT 'the owner ' || relowner::regrole, format('ALTER %s %s OWNER TO %s', kind, heir, relowner::regrole), NULL, NULL FROM c`},

	{group: Options, query: `SELECT 'the option ' || option_name, format('ALTER %s %s SET (%s = %L)', kind, heir, option_name, option_value),
			format('ALTER %s %s RESET (%s)', kind, name, option_name), NULL
		FROM c, pg_options_to_table(reloptions || ARRAY(SELECT 'toast.' || unnest(t.reloptions) FROM pg_class t WHERE t.oid = c.reltoastrelid))`},

	{group: Storage, query: `SELECT what, format('ALTER TABLE %s SET %s', heir, setting), NULL, NULL
		FROM c JOIN tablespaces t ON t.oid = reltablespace JOIN pg_am am ON am.oid = relam, LATERAL (VALUES
			('the tablespace ' || spcname, format('TABLESPACE %I', spcname)),
			('the access method ' || amname, format('ACCESS METHOD %I', amname)),
			('the logging of the table', CASE relpersistence WHEN 'u' THEN 'UNLOGGED' ELSE 'LOGGED' END)) AS settings (what, setting)`},

	{group: Storage, query: `SELECT 'the storage of the ' || part, format('ALTER TABLE %s ALTER %I SET STORAGE %s', heir, attname, chosen.word),
			format('ALTER TABLE %s ALTER %I SET STORAGE %s', name, attname, usual.word), part
		FROM c, columns JOIN pg_type t ON t.oid = atttypid AND typstorage <> attstorage,
			LATERAL (SELECT CASE attstorage WHEN 'p' THEN 'PLAIN' WHEN 'e' THEN 'EXTERNAL' WHEN 'm' THEN 'MAIN' ELSE 'EXTENDED' END) AS chosen (word),
			LATERAL (SELECT CASE typstorage WHEN 'p' THEN 'PLAIN' WHEN 'e' THEN 'EXTERNAL' WHEN 'm' THEN 'MAIN' ELSE 'EXTENDED' END) AS usual (word)
		WHERE is_table`},

	{group: Storage, query: `SELECT 'the compression of the ' || part,
			format('ALTER TABLE %s ALTER %I SET COMPRESSION %s', heir, attname, CASE attcompression WHEN 'l' THEN 'lz4' ELSE 'pglz' END),
			format('ALTER TABLE %s ALTER %I SET COMPRESSION default', name, attname), part
		FROM c, columns WHERE is_table AND attcompression <> ''`},

	{query: `SELECT 'the statistics target of the ' || part, format('ALTER TABLE %s ALTER %I SET STATISTICS %s', heir, attname, attstattarget),
			format('ALTER TABLE %s ALTER %I SET STATISTICS -1', name, attname), part
		FROM c, columns WHERE is_table AND attstattarget >= 0`},

	{query: `SELECT format('the option %s of the %s', option_name, part), format('ALTER TABLE %s ALTER %I SET (%s = %L)', heir, attname, option_name, option_value),
			format('ALTER TABLE %s ALTER %I RESET (%s)', name, attname, option_name), part
		FROM c, columns, pg_options_to_table(attoptions)`},

	{group: Defaults, query: `SELECT 'the default of the ' || part, format('ALTER %s %s ALTER %I SET DEFAULT %s', kind, heir, attname, pg_get_expr(adbin, adrelid)),
			format('ALTER %s %s ALTER %I DROP DEFAULT', kind, name, attname), part
		FROM c, columns JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum) WHERE attgenerated = ''`},

	{query: `SELECT 'NOT NULL on the ' || part, format('ALTER TABLE %s ALTER %I SET NOT NULL', heir, attname),
			format('ALTER TABLE %s ALTER %I DROP NOT NULL', name, attname), part
		FROM c, columns WHERE attnotnull AND attname = ANY ($3::text[])`},

	{query: `SELECT 'the index ' || relname, pg_get_indexdef(oid), 'DROP INDEX ' || name, NULL
		FROM indexes i WHERE NOT ours AND NOT EXISTS (SELECT FROM constraints WHERE conindid = i.oid AND contype <> 'f')`},

	// A foreign key may rest on one of the other constraints.
	{query: constraintQuery + `contype <> 'f'`},
	{query: constraintQuery + `contype = 'f'`},

	{query: `SELECT 'the tablespace of the index ' || relname, format('ALTER INDEX %s SET TABLESPACE %I', heir, spcname), NULL, part
		FROM indexes JOIN tablespaces t ON t.oid = reltablespace`},

	{query: `SELECT format('the option %s of the index %s', option_name, relname), format('ALTER INDEX %s SET (%s = %L)', heir, option_name, option_value),
			format('ALTER INDEX %s RESET (%s)', name, option_name), part
		FROM indexes, pg_options_to_table(reloptions)`},

	{query: `SELECT 'the statistics target of the index ' || relname, format('ALTER INDEX %s ALTER %s SET STATISTICS %s', heir, attnum, attstattarget),
			format('ALTER INDEX %s ALTER %s SET STATISTICS -1', name, attnum), part
		FROM indexes i JOIN pg_attribute ON attrelid = i.oid WHERE attstattarget >= 0`},

	{query: `SELECT 'the clustering', format('ALTER TABLE %s CLUSTER ON %I', c.heir, successor), format('ALTER TABLE %s SET WITHOUT CLUSTER', c.name), part
		FROM c, indexes WHERE indisclustered`},

	{query: `SELECT 'the replica identity', format('ALTER TABLE %s REPLICA IDENTITY %s', c.heir, coalesce('USING INDEX ' || quote_ident(successor),
			CASE relreplident WHEN 'f' THEN 'FULL' WHEN 'n' THEN 'NOTHING' ELSE 'DEFAULT' END)), NULL, part
		FROM c LEFT JOIN indexes ON indisreplident WHERE is_table`},

	{query: `SELECT 'the statistics ' || stxname, pg_get_statisticsobjdef(oid), 'DROP STATISTICS ' || name, NULL FROM statistics`},

	{query: `SELECT 'the statistics ' || stxname, format('ALTER STATISTICS %s %s', name, setting), NULL, NULL
		FROM statistics, unnest(ARRAY['SET STATISTICS ' || coalesce(stxstattarget, -1), 'OWNER TO ' || stxowner::regrole]) AS setting`},

	{query: `SELECT 'row security', format('ALTER TABLE %s %s ROW LEVEL SECURITY', heir, yes), format('ALTER TABLE %s %s ROW LEVEL SECURITY', name, no), NULL
		FROM c, LATERAL (VALUES (relrowsecurity, 'ENABLE', 'DISABLE'), (relforcerowsecurity, 'FORCE', 'NO FORCE')) AS switches (applies, yes, no) WHERE applies`},

	{query: `SELECT format('the policy %s on %s', polname, host), format('CREATE POLICY %I ON %s AS %s FOR %s TO %s %s %s', polname, host,
				CASE WHEN polpermissive THEN 'PERMISSIVE' ELSE 'RESTRICTIVE' END,
				CASE polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE' WHEN 'd' THEN 'DELETE' ELSE 'ALL' END,
				(SELECT string_agg(coalesce(nullif(role, 0)::regrole::text, 'PUBLIC'), ', ') FROM unnest(polroles) AS role),
				'USING (' || pg_get_expr(polqual, polrelid) || ')', 'WITH CHECK (' || pg_get_expr(polwithcheck, polrelid) || ')'),
			format('DROP POLICY %I ON %s', polname, host), NULL
		FROM policies`},

	{query: `SELECT 'the trigger ' || tgname, pg_get_triggerdef(t.oid), format('DROP TRIGGER %I ON %s', tgname, name), NULL
		FROM c, triggers t WHERE tgname NOT IN ('` + GuardTrigger + `', '` + JournalTrigger + `')`},

	{query: `SELECT 'the state of the trigger ' || tgname, format('ALTER TABLE %s %s TRIGGER %I', heir, words, tgname),
			format('ALTER TABLE %s ENABLE TRIGGER %I', name, tgname), NULL
		FROM c, triggers JOIN firing ON code = tgenabled::text`},

	{query: `SELECT format('the rule %s on %s', rulename, host), pg_get_ruledef(oid), format('DROP RULE %I ON %s', rulename, host), NULL FROM rules`},

	{query: `SELECT 'the state of the rule ' || rulename, format('ALTER TABLE %s %s RULE %I', host, words, rulename), NULL, NULL
		FROM rules JOIN firing ON code = ev_enabled::text`},

	// A body in standard SQL is bound to its tables, as a view is. No function can be replaced whose signature has the table's row type.
	{query: `SELECT 'the function ' || p.oid::regprocedure, pg_get_functiondef(p.oid), NULL, NULL
		FROM c, pg_proc p WHERE ('pg_proc'::regclass, p.oid) IN (TABLE mentions) AND c.reltype <> ALL (proargtypes::oid[] || prorettype)`},

	{group: Publications, query: `SELECT 'the publication ' || pubname, format('ALTER PUBLICATION %I ADD TABLE %s %s %s', pubname, heir,
				(SELECT '(' || string_agg(quote_ident(attname), ', ') || ')' FROM columns WHERE attnum = ANY (prattrs)),
				'WHERE (' || pg_get_expr(prqual, prrelid) || ')'),
			format('ALTER PUBLICATION %I DROP TABLE %s', pubname, name), NULL
		FROM c JOIN pg_publication_rel ON prrelid = c.oid JOIN pg_publication p ON p.oid = prpubid`},

	{query: `SELECT 'the comment on ' || name, format('COMMENT ON %s IS %L', heir, description), format('COMMENT ON %s IS NULL', name), part
		FROM objects JOIN pg_description ON (classoid, objoid, objsubid) = (catalog, id, number)`},

	{query: `SELECT 'the security label on ' || name, format('SECURITY LABEL FOR %I ON %s IS %L', provider, heir, label), NULL, part
		FROM objects JOIN pg_seclabel ON (classoid, objoid, objsubid) = (catalog, id, number)`},

	{query: `SELECT 'a grant to ' || role,
			format('GRANT %s %s ON %s TO %s %s', privilege_type, list, heir, role, CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END),
			format('REVOKE %s %s ON %s FROM %s CASCADE', privilege_type, list, name, role), part
		FROM c, LATERAL (SELECT NULL, NULL, relacl UNION ALL SELECT format('(%I)', attname), part, attacl FROM columns) AS acls (list, part, acl),
			aclexplode(acl), coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC') AS role
		WHERE grantee <> relowner`},

	{query: `SELECT 'a right that the owner has given up', format('REVOKE %s ON %s FROM %s', privilege_type, heir, relowner::regrole),
			format('GRANT %s ON %s TO %s', privilege_type, name, relowner::regrole), NULL
		FROM c, aclexplode(acldefault('r', relowner)) AS usual
		WHERE relacl IS NOT NULL AND usual.privilege_type NOT IN (SELECT privilege_type FROM aclexplode(relacl) WHERE grantee = relowner)`},
}

// The names of indexerd's own triggers. Every table has the guard, and a projection's has the journal too.
const (
	GuardTrigger   = "ixd_guard"
	JournalTrigger = "ixd_journal"
)

const constraintQuery = `SELECT 'the constraint ' || conname, format('ALTER TABLE %s ADD CONSTRAINT %I %s', host, conname, pg_get_constraintdef(oid)),
		format('ALTER TABLE %s DROP CONSTRAINT %I', host, conname), NULL
	FROM constraints WHERE NOT ours AND `

var listQuery = func() string {
	queries := make([]string, len(kinds))
	for rank, k := range kinds {
		queries[rank] = fmt.Sprintf("SELECT %d, '%s', * FROM (%s) AS found", rank, k.group, k.query)
	}
	return subjects + ` SELECT "group", what, "on", coalesce("off", ''), coalesce(part, '')
		FROM (` + strings.Join(queries, " UNION ALL ") + `) AS attachments (rank, "group", what, "on", "off", part) ORDER BY rank`
}()

const partsQuery = `SELECT 'column ' || attname FROM pg_attribute WHERE attrelid = $1::text::regclass
	UNION ALL SELECT 'index ' || relname FROM pg_index JOIN pg_class i ON i.oid = indexrelid WHERE indrelid = $1::text::regclass
	UNION ALL SELECT 'constraint ' || conname FROM pg_constraint WHERE conrelid = $1::text::regclass`

// tiedQuery finds what depends on a table or its row type without being a part of it, the sequences that it owns, and its parents.
// It describes them as they were before the table, then called $2, was moved to another schema.
const tiedQuery = `WITH
	t AS (SELECT c.oid, relnamespace, reltype, typarray FROM pg_class c JOIN pg_type t ON t.oid = reltype WHERE c.oid = $1::text::regclass),
	dependents AS (
		SELECT classid, objid, deptype FROM t JOIN pg_depend ON refclassid = 'pg_class'::regclass AND refobjid = t.oid
		UNION ALL SELECT classid, objid, deptype FROM t JOIN pg_depend ON refclassid = 'pg_type'::regclass AND refobjid IN (reltype, typarray)),
	tied AS (
		SELECT classid, objid FROM dependents GROUP BY 1, 2 HAVING every(deptype = 'n')
		UNION SELECT classid, objid FROM dependents JOIN pg_sequence ON classid = 'pg_class'::regclass AND seqrelid = objid
		UNION SELECT 'pg_class'::regclass, inhparent FROM t JOIN pg_inherits ON inhrelid = t.oid)
	SELECT replace(replace(pg_describe_object(classid, objid, 0), t.oid::regclass::text, $2), relnamespace::regnamespace || '.', '') FROM t, tied ORDER BY 1`
