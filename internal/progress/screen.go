package progress

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/indexerd/indexerd/internal/status"
)

const (
	red    = "31"
	green  = "32"
	yellow = "33"
	cyan   = "36"
	faint  = "2"

	// textWidth is about what follows a bar.
	textWidth = 56
)

var grouped = message.NewPrinter(language.English)

// A screen lays out one frame.
type screen struct {
	width, height int
	colour        bool
	rates         *meter
}

func (sc screen) lines(all status.Status, links []Link) []string {
	var footer []string
	if len(links) > 0 {
		footer = append(footer, "")
	}
	for _, link := range links {
		footer = append(footer, sc.paint(faint, fmt.Sprintf("%-8s ", link.Label))+link.URL)
	}
	// The cursor cannot go back above the top row, so the frame must fit.
	lines := slices.Concat([]string{""}, sc.streams(all, sc.height-len(footer)-3), footer)
	return lines[:min(len(lines), max(sc.height-1, 0))]
}

// streams shows those that need attention first, if there is no room for all.
func (sc screen) streams(all status.Status, room int) []string {
	streams := slices.Concat(slices.DeleteFunc(slices.Clone(all.Streams), keepsUp), slices.DeleteFunc(slices.Concat(all.Webhooks, all.Sinks), status.Stream.Healthy))
	nameWidth, needed := 0, 0
	for _, s := range streams {
		nameWidth, needed = max(nameWidth, len(s.Name)), needed+1+len(sc.trouble(s))
	}
	if needed > room {
		slices.SortStableFunc(streams, func(a, b status.Stream) int { return cmp.Compare(calm(a), calm(b)) })
	}
	var lines []string
	for i, s := range streams {
		own := append([]string{sc.row(s, nameWidth)}, sc.trouble(s)...)
		if needed > room && len(lines)+len(own) >= room {
			return append(lines, sc.paint(faint, fmt.Sprintf("and %d more", len(streams)-i)))
		}
		lines = append(lines, own...)
	}
	return lines
}

// keepsUp reports whether a job is a derived table that has nothing to add to what its streams' bars show.
func keepsUp(s status.Stream) bool {
	working := s.State == status.Running || s.State == status.Done
	return len(s.Inputs) > 0 && working && s.Healthy() && s.CaughtUp && s.Counters.Quarantined == 0
}

func calm(s status.Stream) int {
	switch {
	case !s.Healthy():
		return 0
	case !s.CaughtUp:
		return 1
	}
	return 2
}

func (sc screen) row(s status.Stream, nameWidth int) string {
	barWidth := min(max(sc.width-nameWidth-textWidth, 8), 30)
	filled := int(fraction(s) * float64(barWidth))
	word, colour := headline(s)
	bar := sc.paint(colour, strings.Repeat("━", filled)) + sc.paint(faint, strings.Repeat("─", barWidth-filled))
	return fmt.Sprintf("%-*s  %s %s  %s", nameWidth, s.Name, bar, sc.paint(colour, fmt.Sprintf("%4s", word)), strings.Join(sc.facts(s), "  "))
}

func fraction(s status.Stream) float64 {
	total := s.TargetHeight - s.StartHeight + 1
	switch {
	case s.CaughtUp || s.State == status.Done:
		return 1
	case total <= 0 || s.TargetHeight < 0:
		return 0
	}
	return min(max(float64(s.LastProcessedHeight-s.StartHeight+1)/float64(total), 0), 1)
}

func headline(s status.Stream) (word, colour string) {
	switch {
	case s.State == status.Failed:
		return string(s.State), red
	case s.State == status.Done:
		return string(s.State), green
	case s.Stale:
		return "stale", yellow
	case s.State != status.Running:
		return string(s.State), yellow
	case !s.Healthy():
		return "unhealthy", red
	case s.CaughtUp:
		return "live", green
	}
	return fmt.Sprintf("%d%%", int(100*fraction(s))), cyan
}

func (sc screen) facts(s status.Stream) []string {
	var facts []string
	add := func(holds bool, format string, args ...any) {
		if holds {
			facts = append(facts, grouped.Sprintf(format, args...))
		}
	}
	heights, records := sc.rates.perSecond(s.Name)
	behind := !s.CaughtUp && s.Lag() > 0
	add(s.LastProcessedHeight >= 0, "height %d", s.LastProcessedHeight)
	add(records >= 1, "%.0f records/s", records)
	add(records < 1 && behind && heights >= 1, "%.0f blocks/s", heights)
	add(behind && heights > 0, "%s left", roughly(float64(s.Lag())/heights))
	add(s.Rebuilding, "rebuilding")
	add(s.StandingStill, "standing still")
	add(s.Counters.Quarantined > 0, "%d quarantined", s.Counters.Quarantined)
	add(s.Kind.HasCheckpoint() && s.Counters.Pending > 0, "%d pending", s.Counters.Pending)
	add(s.Kind.HasCheckpoint() && s.Counters.SkippedHeights > 0, "%d heights skipped", s.Counters.SkippedHeights)
	add(s.Detail != "", "%s", sc.paint(faint, oneLine(s.Detail)))
	return facts
}

func (sc screen) trouble(s status.Stream) []string {
	if s.Healthy() {
		return nil
	}
	return []string{"  " + sc.paint(red, cut(oneLine(s.Trouble()), sc.width-3))}
}

func roughly(seconds float64) string {
	const minute, hour, day = 60, 3600, 86400
	switch s := int64(min(seconds, 999*day)); {
	case s < minute:
		return fmt.Sprintf("%ds", max(s, 1))
	case s < hour:
		return fmt.Sprintf("%dm%02ds", s/minute, s%minute)
	case s < 2*day:
		return fmt.Sprintf("%dh%02dm", s/hour, s%hour/minute)
	default:
		return fmt.Sprintf("%d days", s/day)
	}
}

// oneLine keeps a node's words from acting on the terminal.
func oneLine(text string) string {
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }), " ")
}

func cut(text string, width int) string {
	if runes := []rune(text); len(runes) > width && width > 0 {
		return string(runes[:width-1]) + "…"
	}
	return text
}

func (sc screen) paint(colour, text string) string {
	if !sc.colour {
		return text
	}
	return "\x1b[" + colour + "m" + text + "\x1b[0m"
}
