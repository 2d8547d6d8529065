package main

import (
	"fmt"
	"os"
	"runtime"
	"time"
)

// cpuShares shows who uses the cores in the cases that are measured against bare COPY.
func cpuShares(b *bench) {
	for _, delay := range []time.Duration{0, usualLatency} {
		evm := b.evmNode(denseBlocks, 100, latency(delay))
		b.reportShares(fmt.Sprint("EVM dense, ", delay), os.Getpid(), evm.config(), "SELECT count(*) = 200000 FROM transfers")
		thru, url := b.thruNode("--slots=10000", "--events=20", "--accounts=10000", "--latency="+delay.String())
		b.reportShares(fmt.Sprint("Thru events, ", delay), thru.cmd.Process.Pid, thruConfig(url, "events", "transfer", "dest"), "SELECT count(*) = 200000 FROM rows")
	}
	thru, url := b.thruNode("--slots=100", "--accounts=100000")
	b.reportShares("Thru accounts", thru.cmd.Process.Pid, thruConfig(url, "state", "token_account", "owner"), "SELECT count(*) = 100000 FROM rows")
}

// reportShares takes all that is neither indexerd's, the node's nor idle for PostgreSQL's, so the machine must be quiet.
func (b *bench) reportShares(name string, nodePID int, config, right string) {
	var ours, nodes, idle, database []time.Duration
	r := b.compare(func() result {
		db := b.newDatabase()
		nodeBefore, idleBefore := cpuTime(nodePID), idleTime()
		d := b.indexerd(db, config, "run", "--once")
		r := d.finish()
		own, served, unused := d.cmd.ProcessState.UserTime()+d.cmd.ProcessState.SystemTime(), cpuTime(nodePID)-nodeBefore, idleTime()-idleBefore
		ours, nodes, idle = append(ours, own), append(nodes, served), append(idle, unused)
		database = append(database, time.Duration(runtime.NumCPU())*r.took-own-served-unused)
		expect(right, value[bool](db, right), true)
		r.db = db
		return r
	})[0]
	r.db.drop()
	fmt.Printf("| %s | %.2f s, with %.2f s of CPU | PostgreSQL %.2f s, node %.2f s, idle %.2f s | | | |\n",
		name, r.took.Seconds(), middle(ours).Seconds(), middle(database).Seconds(), middle(nodes).Seconds(), middle(idle).Seconds())
}

// idleTime is how long all cores together have had nothing to do, or waited for the disk.
func idleTime() time.Duration {
	const tick = 10 * time.Millisecond
	var busy, idle, waiting time.Duration
	must(fmt.Sscanf(string(must(os.ReadFile("/proc/stat"))), "cpu %d %d %d %d %d", &busy, &busy, &busy, &idle, &waiting))
	return (idle + waiting) * tick
}
