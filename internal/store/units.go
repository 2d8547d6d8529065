package store

import (
	"context"
	"fmt"

	"github.com/indexerd/indexerd/internal/pg"
)

// Units names the function that moves an amount's decimal point.
const Units = "units"

// unitsDefinition multiplies, since a division would round. Its arguments are polymorphic,
// so that a user can add a function of the same name, which PostgreSQL then prefers.
const unitsDefinition = `(amount anycompatible, decimals anycompatible) RETURNS numeric LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
	SELECT CASE WHEN decimals::numeric BETWEEN 0 AND 255 AND decimals::numeric = trunc(decimals::numeric)
		THEN amount::numeric * ('1e-' || decimals::numeric::integer::text)::numeric END $$`

// PrepareSchemas creates the schemas that are missing, and units() beside the users' tables, unless users have their own.
func PrepareSchemas(ctx context.Context, tx *pg.Tx) error {
	if err := createSchemas(ctx, tx); err != nil {
		return err
	}
	needed, err := needsUnits(ctx, tx)
	if err != nil || !needed {
		return err
	}
	tx.LockName("schemas of " + tx.Book)
	needed, err = needsUnits(ctx, tx) // another transaction may have held the lock to create the function
	if err != nil || !needed {
		return err
	}
	if err := tx.Exec(ctx, "CREATE FUNCTION "+tx.Public(Units)+unitsDefinition); err != nil {
		return fmt.Errorf("creating the function %s: %w", Units, err)
	}
	return nil
}

// needsUnits does not count on another deployment's function in `public`, which a dump of this one would lack.
func needsUnits(ctx context.Context, tx *pg.Tx) (needed bool, err error) {
	err = tx.Scan(ctx, `SELECT has_schema_privilege($1::text, 'CREATE') AND NOT EXISTS (
		SELECT FROM pg_proc JOIN pg_namespace n ON n.oid = pronamespace
		WHERE proname = $2 AND (nspname = $1 OR nspname = 'public' AND proargtypes[0] <> 'anycompatible'::regtype))`, []any{tx.Schema, Units}, &needed)
	if err != nil {
		return false, fmt.Errorf("looking for the function %s: %w", Units, err)
	}
	return needed, nil
}
