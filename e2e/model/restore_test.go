package model_test

import (
	"log/slog"
	"net/url"
	"strings"
	"testing"

	"github.com/indexerd/indexerd/internal/publish"
	"github.com/indexerd/indexerd/internal/testkit"
)

// offline runs statements from another database, while nothing is connected to the model's. They call the model's database DATABASE_NAME.
func (m *model) offline(statements ...string) {
	u, err := url.Parse(m.database)
	must(m.t, err)
	name := u.Path[1:]
	u.Path = "/postgres"
	m.closed.Lock()
	m.proxy.sever(true)
	testkit.Rows(m.t, u.String(), "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '"+name+"'")
	for _, sql := range statements {
		testkit.Rows(m.t, u.String(), strings.ReplaceAll(sql, "DATABASE_NAME", name))
	}
}

func (m *model) online() {
	m.connect()
	m.proxy.sever(false)
	m.closed.Unlock()
}

const dropBackup = "DROP DATABASE IF EXISTS DATABASE_NAME_backup"

func (m *model) backUp() {
	slog.Debug("model: back up")
	m.offline(dropBackup, "CREATE DATABASE DATABASE_NAME_backup TEMPLATE DATABASE_NAME")
	m.backupFinal = m.a.view().final
	m.online()
}

// restore takes the database back to the last backup: under the running daemon, as a failover does, or while it is stopped.
func (m *model) restore(failover bool) {
	slog.Debug("model: restore", "failover", failover)
	if !failover {
		pick(m, m.crash, m.stop)()
	}
	m.offline("DROP DATABASE DATABASE_NAME WITH (FORCE)", "CREATE DATABASE DATABASE_NAME TEMPLATE DATABASE_NAME_backup")
	if failover {
		m.rows("DELETE FROM public_indexerd.witnesses") // a standby has no rows of an unlogged table
	}
	// The manual asks this of a receiver whose webhook the backup does not know.
	if len(m.rows("SELECT 1 FROM public_indexerd.cursors WHERE reader = 'extra'")) == 0 {
		m.receiver.with(func() { clear(m.receiver.follower("extra").rows) })
	}
	m.receiver.with(func() { m.receiver.restoredFinal = m.backupFinal })
	m.reorg(m.a)
	m.online()
	if !failover {
		m.restart()
	}
}

// prune drops what the config does not use, while the webhooks have a backlog.
func (m *model) prune() {
	m.receiver.with(func() { m.receiver.down = true })
	defer m.receiver.with(func() { m.receiver.down = false })
	m.grow(m.a, 2)
	m.proxy.pass(m.random.IntN(600))
	ctx, cfg := m.t.Context(), m.daemon.Config()
	leftovers, err := publish.Leftovers(ctx, m.admin.DB, cfg)
	must(m.t, err)
	slog.Debug("model: prune", "leftovers", leftovers)
	must(m.t, publish.Prune(ctx, m.admin, cfg, leftovers))
}

// replaceSpare has the spare stream and its webhook leave the config, be pruned, and come back with other rows.
func (m *model) replaceSpare() {
	m.settings.Spare = false
	m.stop()
	m.restart()
	m.prune()
	m.settings.Spare = true
	m.settings.SpareFloor = pick(m, 0, 8, 16)
	m.reload()
}

func TestAFailoverToADatabaseThatKnowsAnOlderConfig(t *testing.T) {
	m := newModel(t, 1)
	m.settings.Floor = 10
	m.reload()
	m.converge()
	m.restore(true)
	m.converge()
}
