package main

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A checkup is what the soak's oldest replica and the bookkeeping take up at one time.
type checkup struct {
	// heap is the collector's goal, which follows what was live at its last run.
	heap, resident, goroutines, files, connections float64
	// logs are the bytes of the tables that grow by design, such as raw records and the write log, and others those of the rest.
	logs, others float64
	// entries are the rows of those others, and events the rows of the event streams.
	entries, events float64
}

// checkup kills two replicas, so that the first has the same work each time: all of it.
// Each figure is the lowest of several, since a leak raises the floor and a burst does not.
func (s *soak) checkup() checkup {
	s.stopReplica(1)
	s.stopReplica(2)
	s.await("one replica to run everything", func() bool {
		s.pause(100 * time.Millisecond)
		return value[bool](s.db, `SELECT count(DISTINCT owner) = 1 AND count(owner) = count(*) AND (SELECT count(next) = 0 FROM public_indexerd.streams)
			FROM public_indexerd.leases WHERE job NOT LIKE '%spare%'`) // which may have left the config
	})
	s.awaitSynced()
	var (
		scrapes     [][]byte
		connections []float64
	)
	for range 20 {
		s.pause(250 * time.Millisecond)
		scrapes = append(scrapes, must(request("GET", "http://"+s.replicas[0].Load().http+"/metrics", "")))
		connections = append(connections, value[float64](s.db, "SELECT count(*) FROM pg_stat_activity WHERE application_name <> '' AND backend_type = 'client backend'"))
	}
	c := s.measureTables()
	c.heap, c.resident = lowest(scrapes, "go_memstats_next_gc_bytes"), lowest(scrapes, "process_resident_memory_bytes")
	c.goroutines, c.files, c.connections = lowest(scrapes, "go_goroutines"), lowest(scrapes, "process_open_fds"), slices.Min(connections)
	s.startReplica(1)
	s.startReplica(2)
	return c
}

func lowest(scrapes [][]byte, metric string) float64 {
	line := regexp.MustCompile(`(?m)^` + metric + ` (\S+)$`)
	var values []float64
	for _, scrape := range scrapes {
		values = append(values, must(strconv.ParseFloat(string(line.FindSubmatch(scrape)[1]), 64)))
	}
	return slices.Min(values)
}

func (s *soak) measureTables() (c checkup) {
	count := func(table string) float64 { return value[float64](s.db, "SELECT count(*) FROM "+table) }
	for _, name := range s.db.rows("SELECT tablename FROM pg_tables WHERE schemaname = 'public_indexerd'") {
		table := "public_indexerd." + name
		switch size := value[float64](s.db, "SELECT pg_total_relation_size($1::text)", table); name {
		case "segments", "changes", "answers", "quarantine":
			c.logs += size
		case "configs": // has a row for each config that was ever applied
			c.others += size
		default:
			c.others, c.entries = c.others+size, c.entries+count(table)
		}
	}
	// Each crash resets autovacuum's counters, and the soak has one a minute. So without this, no dead row's space would be used again.
	s.db.exec("VACUUM")
	c.events = count("transfers") + count("echoes") + count("payments") + count("deposits") + count("moves")
	return c
}

// judgeGrowth compares the end of the last part with that of the first. The checkups begin with one from before any.
func (s *soak) judgeGrowth(checkups []checkup) {
	for _, gauge := range []struct {
		name   string
		atMost float64
		of     func(now, before checkup) float64
	}{
		{"heap goal, MB", 1.25, func(c, _ checkup) float64 { return c.heap / 1e6 }},
		{"resident memory, MB", 1.25, func(c, _ checkup) float64 { return c.resident / 1e6 }},
		{"goroutines", 1.15, func(c, _ checkup) float64 { return c.goroutines }},
		{"open files and sockets", 1.25, func(c, _ checkup) float64 { return c.files }},
		{"database connections", 1.25, func(c, _ checkup) float64 { return c.connections }},
		{"raw records and write log, bytes per new row", 1.25, func(c, before checkup) float64 { return (c.logs - before.logs) / (c.events - before.events) }},
		{"other bookkeeping, rows", 1.25, func(c, _ checkup) float64 { return c.entries }},
		{"other bookkeeping, MB", 1.5, func(c, _ checkup) float64 { return c.others / 1e6 }},
	} {
		var (
			values []float64
			shown  []string
		)
		for i, c := range checkups[1:] {
			values = append(values, gauge.of(c, checkups[i]))
			shown = append(shown, fmt.Sprintf("%.4g", values[i]))
		}
		growth := values[len(values)-1] / values[0]
		s.judge(gauge.name, strings.Join(shown, " → "), "the first third", fmt.Sprintf("%.2f×", growth), fmt.Sprintf("at most %g×", gauge.atMost), growth <= gauge.atMost)
	}
}
