package store

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/config"
)

// A swap gives a name to the table book.ixd_<id>. The table that had it becomes book.ixd_<oldID>.
type swap struct {
	old, name string // old is empty if no table is serving
	oldID, id int64
	discard   bool
}

// An attachment is something that users have put on a table or view, as the SQL that puts it on and takes it off.
type attachment struct{ What, On, Off string }

// A dependent is a view that reads a table directly.
type dependent struct {
	Name string
	// Rebind defines it again, so that it reads whichever table has the name now.
	Rebind string
	// Managed is the name under which the config defined it, if it did.
	Managed      string
	Materialized bool
}

// exchange does the swaps and updates the config's views. Readers wait for a moment, and then see all of it.
func (t *tx) exchange(ctx context.Context, swaps []swap, views []config.View) error {
	var outgoing []string
	for _, s := range swaps {
		if s.old != "" {
			outgoing = append(outgoing, t.public(s.old))
		}
	}
	if err := t.lock(ctx, "SHARE UPDATE EXCLUSIVE", outgoing...); err != nil { // as in alter
		return err
	}
	return t.politely(ctx, func() error {
		// Readers lock a view before its tables, so the same order cannot deadlock with them.
		dependents, err := t.dependents(ctx, outgoing)
		if err == nil {
			err = t.rebind(ctx, dependents)
		}
		if err == nil {
			err = t.lock(ctx, "ACCESS EXCLUSIVE", outgoing...)
		}
		if err != nil {
			return err
		}
		return t.swapLocked(ctx, swaps, views)
	})
}

func (t *tx) swapLocked(ctx context.Context, swaps []swap, views []config.View) error {
	// A table that changes its name does so first, so that all that is attached to it speaks of the new one.
	var names []string
	for _, s := range swaps {
		if s.old != "" && s.old != s.name {
			if err := t.run(ctx, "ALTER TABLE "+t.public(s.old)+" RENAME TO "+quote(s.name)); err != nil {
				return err
			}
		}
		names = append(names, t.public(s.name))
	}
	dependents, err := t.dependents(ctx, names)
	if err != nil {
		return err
	}
	for _, s := range swaps {
		if err := t.swapTable(ctx, s); err != nil {
			return err
		}
	}
	var users []dependent
	stale := map[string]string{}
	for _, d := range dependents {
		if d.Managed != "" {
			stale[d.Managed] = d.Rebind
		} else {
			users = append(users, d)
		}
	}
	if err := t.syncViews(ctx, views, stale); err != nil {
		return err
	}
	if err := t.rebind(ctx, users); err != nil {
		return err
	}
	for _, s := range swaps {
		if s.discard {
			if err := t.run(ctx, "DROP TABLE "+quote(t.book, ownedName(s.oldID))); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *tx) swapTable(ctx context.Context, s swap) error {
	var (
		attached   []attachment
		statements []string
	)
	if s.old != "" {
		var err error
		if attached, err = t.attachments(ctx, t.public(s.name)); err != nil {
			return err
		}
		statements = append(each(attached, func(a attachment) string { return a.Off }),
			"ALTER TABLE "+t.public(s.name)+" RENAME TO "+quote(ownedName(s.oldID)),
			"ALTER TABLE "+t.public(ownedName(s.oldID))+" SET SCHEMA "+quote(t.book))
	}
	err := t.run(ctx, append(statements,
		"ALTER TABLE "+quote(t.book, ownedName(s.id))+" SET SCHEMA "+quote(t.schema),
		"ALTER TABLE "+t.public(ownedName(s.id))+" RENAME TO "+quote(s.name))...)
	if err != nil {
		return err
	}
	return t.attach(ctx, attached)
}

func (t *tx) attach(ctx context.Context, attached []attachment) error {
	for _, a := range attached {
		if err := t.run(ctx, a.On); err != nil {
			return obstructed(a.What, err)
		}
	}
	return nil
}

func (t *tx) rebind(ctx context.Context, dependents []dependent) error {
	for _, d := range dependents {
		if d.Materialized {
			return permanent("the materialized view %s reads a table that is to be replaced; drop it, and create it again after the rebuild", d.Name)
		}
		if err := t.run(ctx, d.Rebind); err != nil {
			return obstructed("the view "+d.Name, err)
		}
	}
	return nil
}

func obstructed(what string, err error) error {
	if hasCode(err, "22", "23", codeBadSQL) {
		return permanent("%s does not fit the new table, so the old one goes on serving; change or drop it: %w", what, err)
	}
	return err
}

// dependents returns the views on some tables, the youngest first.
func (t *tx) dependents(ctx context.Context, tables []string) ([]dependent, error) {
	if len(tables) == 0 {
		return nil, nil
	}
	return collect(ctx, t, pgx.RowToStructByPos[dependent], t.sql(`SELECT v.oid::regclass::text,
			format('CREATE OR REPLACE VIEW %s %s AS %s', v.oid::regclass, 'WITH (' || array_to_string(v.reloptions, ', ') || ')', pg_get_viewdef(v.oid)),
			coalesce((SELECT name FROM book.views WHERE name = v.relname AND v.relnamespace = to_regnamespace($2)), ''), v.relkind = 'm'
		FROM pg_class v WHERE v.relkind IN ('v', 'm') AND v.relpersistence <> 't' AND v.oid IN (
			SELECT ev_class FROM pg_depend d JOIN pg_rewrite r ON d.classid = 'pg_rewrite'::regclass AND r.oid = d.objid
			WHERE d.refclassid = 'pg_class'::regclass AND d.refobjid = ANY (ARRAY(SELECT to_regclass(unnest($1::text[]))::oid)))
		ORDER BY v.oid DESC`), tables, quote(t.schema))
}

// attachmentQueries each give what, on and off for one kind of attachment of the relation c.
var attachmentQueries = []string{
	`SELECT 'a grant to ' || who, format('GRANT %s %s ON %s TO %s %s', privilege_type, col, c.name, who, CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END),
		format('REVOKE %s %s ON %s FROM %s CASCADE', privilege_type, col, c.name, who)
	FROM (SELECT NULL, c.relacl UNION ALL SELECT format('(%I)', attname), attacl FROM pg_attribute WHERE attrelid = c.oid AND NOT attisdropped) AS acls(col, acl),
		aclexplode(acl), LATERAL (SELECT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS who) AS w WHERE grantee <> c.relowner`,

	`SELECT 'row security', format('ALTER TABLE %s %s ROW LEVEL SECURITY', c.name, yes), format('ALTER TABLE %s %s ROW LEVEL SECURITY', c.name, no)
	FROM (VALUES (c.relrowsecurity, 'ENABLE', 'DISABLE'), (c.relforcerowsecurity, 'FORCE', 'NO FORCE')) AS v(applies, yes, no) WHERE applies`,

	`SELECT 'the policy ' || policyname, format('CREATE POLICY %I ON %s AS %s FOR %s TO %s %s %s', policyname, c.name, permissive, cmd,
		(SELECT string_agg(quote_ident(r), ', ') FROM unnest(roles) AS r), 'USING (' || qual || ')', 'WITH CHECK (' || with_check || ')'),
		format('DROP POLICY %I ON %s', policyname, c.name)
	FROM pg_policies WHERE tablename = c.relname AND schemaname = c.schema`,

	`SELECT 'the trigger ' || tgname, pg_get_triggerdef(oid), format('DROP TRIGGER %I ON %s', tgname, c.name)
	FROM pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal`,

	`SELECT 'the constraint ' || conname, format('ALTER TABLE %s ADD CONSTRAINT %I %s', conrelid::regclass, conname, pg_get_constraintdef(oid)),
		format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname)
	FROM pg_constraint WHERE c.oid IN (conrelid, confrelid) AND contype IN ('c', 'f', 'u', 'x') AND NOT starts_with(conname, 'ixd_')`,

	`SELECT 'the index ' || i.relname, pg_get_indexdef(i.oid), format('DROP INDEX %s', i.oid::regclass)
	FROM pg_index JOIN pg_class i ON i.oid = indexrelid
	WHERE indrelid = c.oid AND NOT starts_with(i.relname, 'ixd_') AND NOT EXISTS (SELECT FROM pg_constraint WHERE conindid = i.oid AND conrelid = c.oid)`,

	`SELECT 'the publication ' || pubname, format('ALTER PUBLICATION %I ADD TABLE %s %s %s', pubname, c.name,
		(SELECT '(' || string_agg(quote_ident(attname), ', ') || ')' FROM pg_attribute WHERE attrelid = c.oid AND attnum = ANY (prattrs)),
		'WHERE (' || pg_get_expr(prqual, prrelid) || ')'), format('ALTER PUBLICATION %I DROP TABLE %s', pubname, c.name)
	FROM pg_publication_rel JOIN pg_publication p ON p.oid = prpubid WHERE prrelid = c.oid`,
}

func (t *tx) attachments(ctx context.Context, name string) ([]attachment, error) {
	return collect(ctx, t, pgx.RowToStructByPos[attachment], fmt.Sprintf(`SELECT a.* FROM (
			SELECT pg_class.*, $1::text AS name, nspname AS schema FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace WHERE pg_class.oid = to_regclass($1)
		) AS c, LATERAL (%s) AS a`, strings.Join(attachmentQueries, " UNION ALL ")), name)
}
