package publish

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/pg"
)

// A dependent is a view that reads a table directly.
type dependent struct {
	Name string
	// Rebind defines the view again, so that it reads whichever table has the name now.
	Rebind string
	// Managed is the name under which the config defined the view, if it did.
	Managed      string
	Materialized bool
}

// rebind has some views read the tables that have their names now.
func rebind(ctx context.Context, tx *pg.Tx, dependents []dependent) error {
	for _, d := range dependents {
		if d.Materialized {
			return pg.Permanent("the materialized view %s reads a table that is to be replaced; drop it, and create it again after the rebuild", d.Name)
		}
		if err := tx.Exec(ctx, d.Rebind); err != nil {
			return obstructed("the view "+d.Name, err)
		}
	}
	return nil
}

func obstructed(what string, err error) error {
	if pg.HasCode(err, pg.CodeBadData, pg.CodeConstraint, pg.CodeBadSQL) {
		return pg.Permanent("%s does not fit the new table, so the old one goes on serving; change or drop it: %w", what, err)
	}
	return fmt.Errorf("moving %s to the new table: %w", what, err)
}

// viewsOn returns the views on some tables, the youngest first.
func viewsOn(ctx context.Context, tx *pg.Tx, tables []string) ([]dependent, error) {
	if len(tables) == 0 {
		return nil, nil
	}
	return pg.Collect(ctx, tx, pgx.RowToStructByPos[dependent], tx.SQL(`SELECT v.oid::regclass::text,
			format('CREATE OR REPLACE VIEW %s %s AS %s', v.oid::regclass, 'WITH (' || array_to_string(v.reloptions, ', ') || ')', pg_get_viewdef(v.oid)),
			coalesce((SELECT name FROM book.views WHERE name = v.relname AND v.relnamespace = to_regnamespace($2)), ''), v.relkind = 'm'
		FROM pg_class v WHERE v.relkind IN ('v', 'm') AND v.relpersistence <> 't' AND v.oid IN (
			SELECT ev_class FROM pg_depend d JOIN pg_rewrite r ON d.classid = 'pg_rewrite'::regclass AND r.oid = d.objid
			WHERE d.refclassid = 'pg_class'::regclass AND d.refobjid = ANY (ARRAY(SELECT to_regclass(unnest($1::text[]))::oid)))
		ORDER BY v.oid DESC`), tables, pg.Quote(tx.Schema))
}
