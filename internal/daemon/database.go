package daemon

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/derive/rollup"
	"github.com/indexerd/indexerd/internal/embedded"
	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/supervisor"
)

// A Database is a config's database: the one at its URL, or else its embedded one.
type Database struct {
	DB    *pg.DB
	Store *store.Store
	// Settings are the config's, with the URL of the embedded database filled in.
	Settings config.Database

	cluster *embedded.Cluster
}

// Attach opens a config's database for a short command, beside any daemon that uses it.
func Attach(ctx context.Context, cfg *config.Config) (*Database, error) {
	return openDatabase(ctx, cfg, embedded.Attach)
}

// Borrow is Attach for a command that only checks, and so must not leave an embedded database behind.
func Borrow(ctx context.Context, cfg *config.Config) (*Database, error) {
	if embedded.Exists(cfg.File()) {
		return Attach(ctx, cfg)
	}
	return openDatabase(ctx, cfg, func(ctx context.Context, _ string) (*embedded.Cluster, error) { return embedded.Temporary(ctx) })
}

func openDatabase(ctx context.Context, cfg *config.Config, embed func(context.Context, string) (*embedded.Cluster, error)) (*Database, error) {
	db := &Database{Settings: cfg.Database}
	var err error
	if db.Settings.URL == "" {
		db.cluster, err = embed(ctx, cfg.File())
		if err != nil {
			return nil, err
		}
		db.Settings.URL = db.cluster.URL
	}
	db.DB, err = pg.Open(ctx, db.Settings)
	if err != nil {
		_ = db.Close() // the first error is the one to tell
		return nil, cfg.At.Get("database").Get("url").Errorf("%v", err)
	}
	db.Store = store.New(db.DB, rollup.Upkeep{})
	return db, nil
}

// logLocation names the database without its password.
func (db *Database) logLocation() {
	settings, _ := pgconn.ParseConfig(db.Settings.URL) // the store has parsed it
	if db.cluster != nil {
		slog.Info("using the embedded database, since neither database.url nor DATABASE_URL is set", "host", settings.Host, "schema", db.Settings.Schema)
		return
	}
	slog.Info("using the database", "host", settings.Host, "port", settings.Port, "database", cmp.Or(settings.Database, settings.User),
		"user", settings.User, "schema", db.Settings.Schema)
}

// Stored returns the store, or nil if no daemon has used it yet.
func (db *Database) Stored(ctx context.Context) (*store.Store, error) {
	format, err := db.Store.Format(ctx)
	if format == 0 || err != nil {
		return nil, err
	}
	return db.Store, nil
}

// Upgrade brings what is stored up to this version's format, for a command that works on it.
// It leaves that to the next start if an older daemon is running, which the upgrade would stop.
func (db *Database) Upgrade(ctx context.Context) error {
	format, err := db.Store.Format(ctx)
	if err != nil || format == store.Format {
		return err
	}
	running, err := supervisor.AnyAlive(ctx, db.DB)
	if err != nil {
		return err
	}
	if running {
		return fmt.Errorf("an older indexerd is running on this database, in format %d; use that version's command, or upgrade the daemon first", format)
	}
	return db.Store.Migrate(ctx)
}

// Close closes the connections, and stops the embedded database if this process started it.
func (db *Database) Close() error {
	if db.DB != nil {
		db.DB.Close()
	}
	if db.cluster == nil {
		return nil
	}
	return db.cluster.Close()
}
