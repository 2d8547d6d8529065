package changes_test

import (
	"context"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	thru "github.com/indexerd/indexerd/internal/sim/thru"
	"github.com/indexerd/indexerd/internal/testkit"
)

func TestVerifyNamesAndRepairsEachDifference(t *testing.T) {
	f := newFixture(t, 200, 2)
	f.once()
	f.expectExit(0, "verify transfers", "heights 0 to 200")
	const everything = "SELECT * FROM transfers ORDER BY 1, 2"
	want := f.Rows(everything)
	f.Exec(`DELETE FROM transfers WHERE _height = 100 AND _index = 1; UPDATE transfers SET value = 0 WHERE _height = 110 AND _index = 0;
		INSERT INTO transfers (_height, _index, value) VALUES (120, 9, 1); DELETE FROM public_indexerd.segments WHERE first_height = 1`)
	f.expectExit(1, "verify transfers",
		"height 1, index 0: the node has a record that is not stored",
		"height 100, index 1: the table lacks", "height 110, index 0: the row is", "height 120, index 9: the table should not have", "rollup received")
	if printed := f.Run("verify", "transfers", "--from", "105", "--to", "115").Stdout; strings.Count(printed, "height ") != 1 {
		t.Errorf("a range of heights gives\n%s", printed)
	}

	daemon := f.Start()
	daemon.WaitSynced()
	f.expectExit(0, "verify transfers --repair", "repaired")
	f.expectExit(0, "verify transfers")
	f.expect(everything, want...)
	f.mine(1, 2)
	testkit.Eventually(t, "the stream to go on", func() bool { return len(f.Rows(everything)) == len(want)+2 })
	f.expectExactRollup()
	f.expectExit(1, "verify transfers --from 5000", "nothing was compared")
	f.expectExit(2, "verify transfer", `"transfers"`)
}

func TestVerifyRepairsState(t *testing.T) {
	f := newThruFixture(t)
	f.once()
	f.expectExit(0, "verify token_accounts")
	const everything = "SELECT * FROM token_accounts ORDER BY address"
	want, keys := f.Rows(everything), f.Rows("SELECT address FROM token_accounts ORDER BY 1 LIMIT 2")
	f.Exec(`DELETE FROM token_accounts WHERE address = '` + keys[0] + `'; UPDATE token_accounts SET amount = -1 WHERE address = '` + keys[1] + `';
		INSERT INTO token_accounts (address, _height) VALUES ('stray', 1);
		UPDATE public_indexerd.entries SET data = data || '\x00' WHERE key = (SELECT key FROM public_indexerd.entries ORDER BY key OFFSET 9 LIMIT 1)`)
	f.expectExit(1, "verify token_accounts", keys[0]+": the table lacks", keys[1]+": the row is", "stray: the table has a row", "the stored value is not the node's")
	f.expectExit(0, "verify token_accounts --repair")
	f.expectExit(0, "verify token_accounts")
	if !slices.Equal(f.Rows(everything), want) {
		t.Error("the repaired table is not the original")
	}
	f.expectExit(0, "raw token_accounts", `"key":"`+keys[0]+`"`, `"record":{`)
}

func serveThru(t *testing.T) (url string) {
	var options thru.Options
	options.Flags(pflag.NewFlagSet("", pflag.PanicOnError))
	options.Slots, options.Events, options.Accounts, options.Interval = 100, 2, 20, 0
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	t.Cleanup(stop)
	go func() { _ = thru.Serve(ctx, listener, options) }() // a failure shows in the test's requests
	return "http://" + listener.Addr().String()
}
