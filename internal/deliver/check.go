package deliver

import (
	"context"
	"fmt"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/pg"
)

// Rehearse has PostgreSQL check the webhooks' conditions against the temporary tables of a rehearsal.
// It passes over a webhook whose table the rehearsal could not make.
func Rehearse(ctx context.Context, tx *pg.Tx, cfg *config.Config) error {
	for _, webhook := range cfg.Webhooks {
		if webhook.Where == "" {
			continue
		}
		table := pg.Quote(pg.Temporary, tableName(cfg, webhook.Stream))
		exists, err := tx.Exists(ctx, table)
		if err != nil {
			return fmt.Errorf("looking for the table of the webhook %s: %w", webhook.Name, err)
		}
		if !exists {
			continue
		}
		if err := tx.Exec(ctx, "SELECT FROM "+table+" WHERE "+filter{where: webhook.Where}.sql()); err != nil {
			return pg.Misconfigured(webhook.At.Get("where"), err)
		}
	}
	return nil
}

// tableName returns the name of a stream's or rollup's table.
func tableName(cfg *config.Config, name string) string {
	for _, stream := range cfg.Streams {
		if stream.Name == name {
			return stream.Table
		}
	}
	return name
}
