package publish

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/pg"
)

// An attachment is something that users have put on a table or view, as the SQL that puts it on and takes it off.
type attachment struct{ What, On, Off string }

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

func attachments(ctx context.Context, tx *pg.Tx, name string) ([]attachment, error) {
	return pg.Collect(ctx, tx, pgx.RowToStructByPos[attachment], fmt.Sprintf(`SELECT a.* FROM (
			SELECT pg_class.*, $1::text AS name, nspname AS schema FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace WHERE pg_class.oid = to_regclass($1)
		) AS c, LATERAL (%s) AS a`, strings.Join(attachmentQueries, " UNION ALL ")), name)
}

func attach(ctx context.Context, tx *pg.Tx, attached []attachment) error {
	for _, a := range attached {
		if err := tx.Exec(ctx, a.On); err != nil {
			return obstructed(a.What, err)
		}
	}
	return nil
}
