package progress

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/indexerd/indexerd/internal/status"
)

func running(name string, height, records int64) status.Stream {
	return status.Stream{
		Name: name, State: status.Running, StartHeight: 1, TargetHeight: 100_000, LastProcessedHeight: height,
		CaughtUp: height == 100_000, Counters: status.Counters{Records: records},
	}
}

func expect(t *testing.T, lines []string, want string) {
	t.Helper()
	if got := strings.Join(lines, "\n"); got != want {
		t.Errorf("got:%s\nwant:%s", got, want)
	}
}

func TestAFrame(t *testing.T) {
	failed := status.Stream{
		Name: "calls", State: status.Failed, LastProcessedHeight: -1, TargetHeight: -1,
		LastError: &status.Error{Message: "the node said\n\x1b[2Jno"},
	}
	var rates meter
	start := time.Now()
	rates.observe(start, []status.Stream{running("transfers", 49_000, 0), running("quiet", 10, 0), running("rewound", 90_000, 9)})
	now := []status.Stream{running("transfers", 50_000, 8_000), running("quiet", 20, 0), running("rewound", 5, 99), running("mints", 100_000, 0), failed}
	rates.observe(start.Add(2*time.Second), now)
	expect(t, screen{width: 75, height: 24, rates: &rates}.lines(status.Status{Streams: now}, []Link{{"Status", "http://127.0.0.1:8080"}}), `
transfers  ━━━━━─────  50%  height 50,000  4,000 records/s  1m40s left
quiet      ──────────   0%  height 20  5 blocks/s  5h33m left
rewound    ──────────   0%  height 5
mints      ━━━━━━━━━━ live  height 100,000
calls      ────────── failed  
  the node said [2Jno

Status   http://127.0.0.1:8080`)
}

func TestManyStreamsFitWithTheBusyOnesFirst(t *testing.T) {
	var all status.Status
	for i := range 200 {
		all.Streams = append(all.Streams, running(fmt.Sprint("s", i), 100_000, 0))
	}
	all.Streams[150] = running("s150", 50_000, 0)
	expect(t, screen{width: 40, height: 6, rates: new(meter)}.lines(all, nil), `
s150  ━━━━────  50%  height 50,000
s0    ━━━━━━━━ live  height 100,000
and 198 more`)
}

func TestARollupShowsOnlyWhenItHasSomethingToTell(t *testing.T) {
	rollup := func(name string, height int64) status.Stream {
		s := running(name, height, 0)
		s.Inputs = []string{"empty"}
		return s
	}
	empty := running("empty", 100_000, 0)
	empty.Problems = []status.Problem{{Cause: status.CauseNoRows, Message: "the table has no row"}}
	all := status.Status{Streams: []status.Stream{empty, rollup("quiet", 100_000), rollup("fills", 50_000)}}
	expect(t, screen{width: 40, height: 24, rates: new(meter)}.lines(all, nil), `
empty  ━━━━━━━━ unhealthy  height 100,000
  the table has no row
fills  ━━━━────  50%  height 50,000`)
}

func TestLogLinesGoAboveTheFrame(t *testing.T) {
	var out strings.Builder
	d := &Display{out: &out}
	d.show([]string{"a", "b"})
	out.Reset()
	fmt.Fprintln(d, "log")
	if want := "\r\x1b[2A\x1b[Jlog\n\x1b[?7la\nb\n\x1b[?7h"; out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}

func TestAFileGetsNoDisplay(t *testing.T) {
	f, err := os.Create(t.TempDir() + "/log")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = f.Close() }()
	if New(f) != nil {
		t.Error("a plain file would be sent escape codes")
	}
}
