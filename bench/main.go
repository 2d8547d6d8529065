// Bench runs each case beside its baseline, checks that the rows are right, and prints the ratios.
// indexerd has its default settings, but for how it follows the head. scripts/bench prepares the directory that it needs.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
)

// A benchmark is one case. It panics when a step fails or rows are wrong.
type benchmark struct {
	name, group string
	run         func(*bench)
}

// The group "table" runs by default.
var benchmarks = []benchmark{
	{"app", "table", appCalls},
	{"app-paid", "table", appOnAPaidPlan},
	{"app-large", "table", largeApp},
	{"reads", "table", contractReads},
	{"app-tip", "table", appAtTheTip},
	{"balances", "table", balances},
	{"lookups", "table", lookups},
	{"ordered", "table", ordered},
	{"ordered-tenfold", "wide", orderedTenfold},
	{"dense", "table", dense},
	{"sparse", "table", sparse},
	{"where", "table", filtered},
	{"ponder", "table", againstPonder},
	{"thru-events", "table", thruEvents},
	{"thru-accounts", "table", thruAccounts},
	{"live", "table", live},
	{"scale", "scale", scale},
	{"soak", "soak", runSoak},
	{"aleo", "table", aleoBlocks},
	{"xl1", "table", xl1Blocks},
	{"generic", "table", generic},
	{"cpu", "cpu", cpuShares},
	{"kinds", "wide", kinds},
	{"traces", "wide", traces},
	{"add-address", "wide", addAddress},
	{"streams", "wide", manyStreams},
	{"idle", "wide", idle},
	{"columns", "wide", manyColumns},
	{"large-records", "wide", largeRecords},
	{"huge-block", "wide", hugeBlock},
	{"refusals", "wide", refusals},
	{"rate-limit", "wide", rateLimited},
	{"far-database", "wide", farDatabase},
	{"inspect", "wide", overAMillion(reader{"`verify`", verify}, reader{"`raw`", raw})},
	{"history", "wide", history(10_000_000)},
	{"history-short", "short", history(1_000_000)},
	{"accounts", "wide", manyAccounts},
	{"parquet-s3", "wide", parquetToS3},
	{"subscriptions", "wide", subscriptions},
}

func main() {
	dir := flag.String("dir", "", "the `directory` with the binaries and the peers")
	repeat := flag.Int("repeat", 3, "how often indexerd, Envio and bare COPY run in each case, and a third of the turns in a close one; the median counts")
	flag.Parse()
	wanted := flag.Args()
	if len(wanted) == 0 {
		wanted = []string{"table"}
	}
	chosen := slices.DeleteFunc(slices.Clone(benchmarks), func(b benchmark) bool { return !slices.Contains(wanted, b.name) && !slices.Contains(wanted, b.group) })
	unknown := func(word string) bool {
		return !slices.ContainsFunc(chosen, func(b benchmark) bool { return word == b.name || word == b.group })
	}
	if slices.ContainsFunc(wanted, unknown) || *dir == "" {
		fmt.Fprintln(os.Stderr, "usage: scripts/bench [-repeat N] [-rows N] [-length D] [-seed N] [CASE or GROUP]…")
		for _, b := range benchmarks {
			fmt.Fprintf(os.Stderr, "  %-16s in %s\n", b.name, b.group)
		}
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	fmt.Printf("%d cores, %s\n\n| Case | indexerd | Baseline | Result | Target | Met |\n|---|---|---|---|---|---|\n", runtime.NumCPU(), runtime.Version())
	var failed []string
	for _, c := range chosen {
		if err := runCase(&bench{ctx: ctx, dir: *dir, repeat: *repeat}, c); err != nil {
			fmt.Fprintf(os.Stderr, "%s: %v\n", c.name, err)
			failed = append(failed, c.name)
		}
	}
	stop()
	if len(failed) > 0 {
		fmt.Fprintln(os.Stderr, "failed:", strings.Join(failed, ", "))
		os.Exit(1)
	}
}

// report prints a result against its target.
func report(name, ours, baseline, result, target string, met bool) {
	fmt.Printf("| %s | %s | %s | %s | %s | %s |\n", name, ours, baseline, result, target, map[bool]string{true: "yes", false: "**no**"}[met])
}

// reportRate prints how many times as fast as a baseline indexerd was.
func reportRate(name string, ours result, baselineName string, baseline result, atLeast float64) {
	ratio := baseline.took.Seconds() / ours.took.Seconds()
	report(name, ours.String(), baselineName+": "+baseline.String(), fmt.Sprintf("%.2f× the rate", ratio), fmt.Sprintf("%g×", atLeast), ratio >= atLeast)
}

// reportShare prints how much of a baseline's memory, space or requests indexerd needed.
func reportShare(name, unit string, ours float64, baselineName string, baseline, atMost float64) {
	report(name, fmt.Sprintf("%.4g %s", ours, unit), fmt.Sprintf("%s: %.5g %s", baselineName, baseline, unit),
		fmt.Sprintf("%.3g×", ours/baseline), fmt.Sprintf("at most %g×", atMost), ours/baseline <= atMost)
}

func reportCount(name string, count, atMost float64) {
	report(name, fmt.Sprintf("%.4g", count), "", "", fmt.Sprintf("at most %g", atMost), count <= atMost)
}
