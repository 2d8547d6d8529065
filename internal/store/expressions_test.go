package store_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/store/storetest"
	"github.com/indexerd/indexerd/internal/table"
	"github.com/indexerd/indexerd/internal/value"
)

func TestALiteralIsHeldToItsChainsSpelling(t *testing.T) {
	f := storetest.New(t, "streams: {s: {source: chain, events: {}}}")
	bare := strings.Repeat("ab", 20)
	for _, c := range []struct {
		ids        value.IDSpelling
		where, fix string
	}{
		{value.BareLowerHex, "_tx = '0x" + bare + "'", "write '" + bare + "'"},
		{value.BareLowerHex, "_tx = '" + strings.ToUpper(bare) + "'", "write '" + bare + "'"},
		{value.BareLowerHex, "'0x' || _tx = '0x" + bare + "'", ""},
		{value.LowerHex, "_tx = '0xAB'", "write '0xab'"},
		{value.LowerHex, "memo = '0xAB' AND _tx = '0xab'", ""},
		{value.NeverHex, "_tx = '0xAB'", ""},
		{value.AnySpelling, "_tx = '0xAB'", ""},
	} {
		f.Configure(fmt.Sprintf("streams: {s: {source: chain, events: {}, columns: {memo: data.memo}, where: %q}}", c.where))
		plan := f.Plan("s")
		plan.IDs = c.ids
		err := f.DB.DryRun(t.Context(), "examining", func(ctx context.Context, tx *pg.Tx) error {
			_, err := store.Examine(ctx, tx, plan, nil)
			return err
		})
		if (err == nil) != (c.fix == "") || !strings.Contains(fmt.Sprint(err), c.fix) {
			t.Errorf("%s: got %v, want %q", c.where, err, c.fix)
		}
	}
}

func TestKeysThatAreNotTextKeepRowsOfTheirOwn(t *testing.T) {
	f := storetest.New(t, "streams: {s: {source: chain, state: {}}}")
	plan, err := table.NewPlan(f.Config.Streams[0], source.Info{
		Shape: value.StructOf(value.Member("data", value.JSON)),
		Key:   &source.Key{Name: "key", Kind: value.ID, Value: value.OfText},
	})
	f.Must(err)
	claim, _, err := f.Store.Claim(t.Context(), plan, "all")
	f.Must(err)
	keys := f.TableOf(claim, claim.State().Active().ID, plan)
	put := func(key, data string) { keys.Put(source.Raw{Key: key, Data: []byte(data)}) }
	put("ab\x00", "1")
	put("ab\xff", "2")
	put("ab\uFFFD", "3")
	put("ab\xff", "4")
	f.Expect("SELECT key, data FROM s ORDER BY 1", "ab\uFFFD|3", "ab\uFFFD00|1", "ab\uFFFDFF|4")
}
