package replicas

import (
	"path/filepath"
	"testing"

	"github.com/indexerd/indexerd/internal/testkit"
)

func TestGoesOnFromABackupTakenUnderLoad(t *testing.T) {
	f := newFleet(t, 2)
	stop := f.keepMining()
	daemon := f.start()
	f.waitForHeight(5)
	dump, restored := filepath.Join(f.Dir, "indexerd.dump"), testkit.Postgres(t)
	testkit.RunTool(t, "", "pg_dump", "--format=custom", "--schema=public", "--schema=public_indexerd", "--file", dump, f.DatabaseURL)
	f.waitForHeight(f.height() + 3)
	stop()
	daemon.Kill()

	testkit.RunTool(t, "", "pg_restore", "--clean", "--if-exists", "--no-owner", "--dbname", restored, dump)
	f.DatabaseURL = restored
	const table = "SELECT 'token_00'::regclass::oid"
	before := f.Rows(table)
	f.start()
	f.expectExact()
	f.expectRows(table, before)
}
