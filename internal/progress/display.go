// Package progress draws each stream's progress at the foot of a terminal, below the log.
package progress

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/indexerd/indexerd/internal/status"
)

const refresh = 250 * time.Millisecond

// A Link is an address to show below the bars.
type Link struct{ Label, URL string }

// A Display owns a terminal. What is written to it scrolls by above the bars.
type Display struct {
	out    io.Writer
	size   func() (width, height int, err error)
	colour bool

	mu    sync.Mutex // guards frame, and writes to out
	frame []string
}

// New returns a display on a terminal, or nil if the file is not one that can redraw.
func New(f *os.File) *Display {
	fd := int(f.Fd())
	if !term.IsTerminal(fd) || os.Getenv("TERM") == "dumb" {
		return nil
	}
	return &Display{out: f, size: func() (int, int, error) { return term.GetSize(fd) }, colour: os.Getenv("NO_COLOR") == ""}
}

// Write prints whole lines above the bars.
func (d *Display) Write(lines []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(lines), d.redraw(string(lines), d.frame)
}

// Run shows the status until ctx ends, and leaves the last of it on the screen.
func (d *Display) Run(ctx context.Context, read func() status.Status, links []Link) {
	var rates meter
	ticker := time.NewTicker(refresh)
	defer ticker.Stop()
	for ctx.Err() == nil {
		d.show(d.compose(read(), &rates, links))
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
	}
	d.show(d.compose(read(), &rates, nil))
	d.mu.Lock()
	defer d.mu.Unlock()
	d.frame = nil
}

func (d *Display) compose(s status.Status, rates *meter, links []Link) []string {
	width, height, err := d.size()
	if err != nil || width == 0 {
		width, height = 80, 24
	}
	rates.observe(time.Now(), s.Streams)
	return screen{width: width, height: height, colour: d.colour, rates: rates}.lines(s, links)
}

func (d *Display) show(frame []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	_ = d.redraw("", frame) // a closed terminal must not stop the indexing
}

// redraw is one write, so that nothing flickers. Wrapping is off for the frame, so that each line takes one row.
func (d *Display) redraw(above string, frame []string) error {
	var b strings.Builder
	if len(d.frame) > 0 {
		fmt.Fprintf(&b, "\r\x1b[%dA\x1b[J", len(d.frame))
	}
	b.WriteString(above)
	if len(frame) > 0 {
		b.WriteString("\x1b[?7l" + strings.Join(frame, "\n") + "\n\x1b[?7h")
	}
	d.frame = frame
	_, err := io.WriteString(d.out, b.String())
	return err
}
