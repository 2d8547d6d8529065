package replicas

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/indexerd/indexerd/internal/testkit"
)

// runFromManual runs the line of the manual that begins with a program, in the project's directory.
func (f fleet) runFromManual(program, databaseURL string) (output string, err error) {
	f.t.Helper()
	manual, err := os.ReadFile(filepath.Join(testkit.Root(f.t), "docs", "operations.md"))
	if err != nil {
		f.t.Fatal(err)
	}
	line := regexp.MustCompile(`(?m)^` + program + ` .*$`).Find(manual)
	if line == nil {
		f.t.Fatal("the manual does not run", program)
	}
	script := fmt.Sprintf("cd %q; DATABASE_URL=%q; NEW_DATABASE_URL=$DATABASE_URL; %s", f.Dir, databaseURL, line)
	return testkit.TryTool(f.t, script, "sh")
}

func (f fleet) mustRunFromManual(program, databaseURL string) {
	f.t.Helper()
	output, err := f.runFromManual(program, databaseURL)
	if err != nil {
		f.t.Fatalf("%s: %v\n%s", program, err, output)
	}
}

func TestGoesOnFromABackupTakenUnderLoad(t *testing.T) {
	f := newFleet(t, 2)
	stop := f.keepMining()
	daemon := f.start()
	f.waitForHeight(5)
	f.mustRunFromManual("pg_dump", f.DatabaseURL)
	f.waitForHeight(f.height() + 3)
	stop()
	daemon.Kill()

	f.DatabaseURL = testkit.Postgres(t)
	f.mustRunFromManual("pg_restore", f.DatabaseURL)
	const table = "SELECT 'token_00'::regclass::oid"
	before := f.Rows(table)
	f.start()
	f.expectExact()
	f.expectRows(table, before)
}

func TestARestoreOverANewerViewIsAllOrNothing(t *testing.T) {
	f := newFleet(t, 1)
	f.MustRun("run", "--once")
	f.mustRunFromManual("pg_dump", f.DatabaseURL)
	f.mine()
	f.WriteFile("indexerd.yaml", f.config("")+"views: {newer: SELECT * FROM token_00 JOIN received ON true}")
	f.MustRun("run", "--once")

	output, err := f.runFromManual("pg_restore", f.DatabaseURL)
	if err == nil || !strings.Contains(output, "newer") {
		t.Fatalf("got %v, want a failure that names the view:\n%s", err, output)
	}
	f.expectExact()

	f.Exec("DROP VIEW newer")
	f.mustRunFromManual("pg_restore", f.DatabaseURL)
	f.expectRows("SELECT count(*) FROM token_00", []string{"1"})
	f.MustRun("run", "--once")
	f.expectExact()
}
