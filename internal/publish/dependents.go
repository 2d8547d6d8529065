package publish

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/pg/attachment"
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
			return attachment.Obstructed("the view "+d.Name, err)
		}
	}
	return nil
}

// viewsOn returns the views on some tables, the youngest first.
func viewsOn(ctx context.Context, tx *pg.Tx, tables []string) ([]dependent, error) {
	if len(tables) == 0 {
		return nil, nil
	}
	views, err := pg.Collect(ctx, tx, pgx.RowToStructByPos[dependent], tx.SQL(`SELECT v.oid::regclass::text,
			format('CREATE OR REPLACE VIEW %s %s AS %s', v.oid::regclass, 'WITH (' || array_to_string(v.reloptions, ', ') || ')', pg_get_viewdef(v.oid)),
			coalesce((SELECT name FROM book.views WHERE name = v.relname AND v.relnamespace = to_regnamespace($2)), ''), v.relkind = 'm'
		FROM pg_class v WHERE v.relkind IN ('v', 'm') AND v.relpersistence <> 't' AND v.oid IN (
			SELECT ev_class FROM pg_depend d JOIN pg_rewrite r ON d.classid = 'pg_rewrite'::regclass AND r.oid = d.objid AND rulename = '_RETURN'
			WHERE d.refclassid = 'pg_class'::regclass AND d.refobjid = ANY (ARRAY(SELECT to_regclass(unnest($1::text[]))::oid)))
		ORDER BY v.oid DESC`), tables, pg.Quote(tx.Schema))
	if err != nil {
		return nil, fmt.Errorf("listing the views that read %s: %w", strings.Join(tables, ", "), err)
	}
	return views, nil
}
