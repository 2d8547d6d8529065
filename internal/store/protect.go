package store

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/pg/attachment"
)

// protectionsQuery gives the statements that the relations $1 lack. For a table that is aside, $2 names the serving table.
//
//   - Roles other than the owner may only read. They may not even read a table that is aside, which has no policies yet.
//   - Row security keeps a table that is aside from roles that may read all tables.
//   - The trigger refuses TRUNCATE, and writes by a right that was granted since or that no grant shows.
//   - PostgreSQL refuses to update a published table that has no replica identity.
const protectionsQuery = `WITH c AS (
		SELECT c.*, name, serving <> '' AS aside, (SELECT relrowsecurity FROM pg_class WHERE oid = to_regclass(nullif(serving, ''))) AS hides_rows
		FROM unnest($1::text[], $2::text[]) AS given (name, serving) JOIN pg_class c ON c.oid = to_regclass(name)
		WHERE pg_has_role(relowner, 'USAGE'))
	SELECT format('REVOKE %s ON %s FROM %s CASCADE', string_agg(DISTINCT privilege_type, ', '), name, coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC'))
		FROM c, LATERAL (SELECT relacl UNION ALL SELECT attacl FROM pg_attribute WHERE attrelid = c.oid AND NOT attisdropped) AS acls (acl), aclexplode(acl)
		WHERE grantor = relowner AND grantee <> relowner AND (privilege_type <> 'SELECT' OR aside) GROUP BY name, grantee
	UNION ALL SELECT format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY', name) FROM c WHERE hides_rows AND NOT relrowsecurity
	UNION ALL SELECT format('CREATE TRIGGER %I BEFORE ` + AllWrites + ` ON %s EXECUTE FUNCTION %I.guard()', $3::text, name, $4::text)
		FROM c WHERE relkind = 'r' AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgname = $3)
	UNION ALL SELECT format('ALTER TABLE %s REPLICA IDENTITY FULL', name)
		FROM c WHERE relkind = 'r' AND relreplident = 'd' AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary)`

// A protectee is a table, view or sequence of indexerd's, by its qualified name.
type protectee struct {
	Name string
	// Serving is empty unless the relation is a table that is aside.
	Serving string
}

func missingProtections(ctx context.Context, tx *pg.Tx, relations ...protectee) ([]string, error) {
	return pg.Collect(ctx, tx, pgx.RowTo[string], protectionsQuery,
		pg.Array(relations, func(r protectee) string { return r.Name }),
		pg.Array(relations, func(r protectee) string { return r.Serving }),
		attachment.GuardTrigger, tx.Book)
}

func protect(ctx context.Context, tx *pg.Tx, relation protectee) error {
	statements, err := missingProtections(ctx, tx, relation)
	if err == nil {
		err = tx.Exec(ctx, statements...)
	}
	if err != nil {
		return fmt.Errorf("protecting %s: %w", relation.Name, err)
	}
	return nil
}

// Protect leaves only the owner able to write the table or view of a name in the users' schema.
func Protect(ctx context.Context, tx *pg.Tx, name string) error {
	return protect(ctx, tx, protectee{Name: tx.Public(name)})
}

// What a table's guard can check.
const (
	AllWrites  = "INSERT OR UPDATE OR DELETE OR TRUNCATE"
	Truncation = "TRUNCATE"
)

// Guard returns the statement that has the guard of a table, given by its qualified name, check some kinds of write.
func Guard(db *pg.DB, table, writes string) string {
	return fmt.Sprintf("CREATE OR REPLACE TRIGGER %s BEFORE %s ON %s EXECUTE FUNCTION %s()", attachment.GuardTrigger, writes, table, db.SQL("book.guard"))
}

// OthersMayWrite reports whether privileges alone would let a role other than the owner write one of some tables.
func OthersMayWrite(ctx context.Context, tx *pg.Tx, tables []string) (may bool, err error) {
	err = tx.Scan(ctx, `SELECT EXISTS (SELECT FROM pg_class c, pg_roles r WHERE c.oid = ANY ($1::text[]::regclass[])
		AND rolname <> 'pg_write_all_data' AND NOT pg_has_role(r.oid, relowner, 'USAGE')
		AND (has_table_privilege(r.oid, c.oid, 'DELETE') OR has_any_column_privilege(r.oid, c.oid, 'INSERT, UPDATE')))`, []any{tables}, &may)
	if err != nil {
		return false, fmt.Errorf("reading the rights to the tables: %w", err)
	}
	return may, nil
}

// Hide protects a build's table that is aside, and keeps other roles from reading it. serving is the name of the table in use.
func Hide(ctx context.Context, tx *pg.Tx, id int64, serving string) error {
	return protect(ctx, tx, protectee{Name: Aside(tx.DB, id), Serving: tx.Public(serving)})
}

// PrepareAside hides a build's new, empty table, and has it store its rows as the serving table does.
func PrepareAside(ctx context.Context, tx *pg.Tx, id int64, serving string) error {
	aside := attachment.Relation{Name: Aside(tx.DB, id)}
	attached, err := attachment.Of(ctx, tx, attachment.Relation{Name: tx.Public(serving)}, aside)
	if err != nil {
		return err
	}
	err = tx.Savepoint(ctx, func() error { return attached.Only(attachment.Storage, attachment.Options).PutOn(ctx, tx, aside) })
	// A setting that does not fit is left for the swap to name, so that the table can be built meanwhile.
	if err != nil && !pg.IsPermanent(err) {
		return err
	}
	return Hide(ctx, tx, id, serving)
}

// Reveal lets those read a table whom default privileges would have let, had it been created under its name in the users' schema.
func Reveal(ctx context.Context, tx *pg.Tx, name string) error {
	grants, err := pg.Collect(ctx, tx, pgx.RowTo[string], `SELECT format('GRANT SELECT ON %s TO %s %s', $1::text,
			coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC'), CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END)
		FROM pg_class c JOIN pg_default_acl ON defaclrole = relowner AND defaclnamespace IN (0, relnamespace), aclexplode(defaclacl)
		WHERE c.oid = to_regclass($1) AND defaclobjtype = 'r' AND privilege_type = 'SELECT' AND grantee <> relowner`, tx.Public(name))
	if err == nil {
		err = tx.Exec(ctx, grants...)
	}
	if err != nil {
		return fmt.Errorf("applying default privileges to %s: %w", name, err)
	}
	return nil
}

// missingEverywhere returns the protections that the deployment lacks, as after a migration, a restore or a GRANT ALL.
func missingEverywhere(ctx context.Context, tx *pg.Tx) ([]string, error) {
	tx.AllowScans()
	relations, err := pg.Collect(ctx, tx, pgx.RowToStructByPos[protectee], tx.SQL(`WITH
		tables (owned_name, name) AS (
			SELECT 'ixd_' || b.id, coalesce(serving.definition, b.definition) ->> 'table' FROM book.builds b JOIN book.datasets d ON d.id = b.dataset
				LEFT JOIN book.streams s ON s.name = d.stream LEFT JOIN book.builds serving ON serving.id = s.serving
			UNION ALL SELECT 'ixd_' || id, name FROM book.rollups
			UNION ALL SELECT 'ixd_' || id, name FROM book.projection_tables)
		SELECT c.oid::regclass::text, coalesce(quote_ident($1) || '.' || quote_ident(name), '') FROM pg_class c LEFT JOIN tables ON owned_name = relname
			WHERE relnamespace = to_regnamespace(quote_ident($2)) AND relkind IN ('r', 'v', 'S')
		UNION ALL SELECT indrelid::regclass::text, '' FROM tables JOIN pg_index ON indexrelid = to_regclass(format('%I.%I', $1, owned_name || '_key'))
		UNION ALL SELECT format('%I.%I', $1, name), '' FROM book.views`), tx.Schema, tx.Book)
	if err != nil {
		return nil, fmt.Errorf("listing the tables: %w", err)
	}
	statements, err := missingProtections(ctx, tx, relations...)
	if err != nil {
		return nil, fmt.Errorf("reading the rights to the tables: %w", err)
	}
	onSchema, err := pg.Collect(ctx, tx, pgx.RowTo[string], `
		SELECT format('REVOKE CREATE ON SCHEMA %I FROM %s CASCADE', nspname, coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC'))
		FROM pg_namespace, aclexplode(nspacl)
		WHERE nspname = $1 AND privilege_type = 'CREATE' AND grantee <> nspowner AND pg_has_role(nspowner, 'USAGE')`, tx.Book)
	if err != nil {
		return nil, fmt.Errorf("reading the rights to the bookkeeping schema: %w", err)
	}
	return append(statements, onSchema...), nil
}
