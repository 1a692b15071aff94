// Command faults runs all packages in several processes, behind one address, on a
// Cluster and on Sentinel, while it injects faults that overlap. It records what callers
// were told, checks that history against each promise, and prints the counts as Markdown.
// The exit status is 1 if a promise was violated or never put to the test.
//
//	go -C examples run ./faults -seed 1 -duration 20m
//
// The parent owns Redis, the links and the databases (run.go). Each application
// process is this program again (app.go). A package's workload and its checker
// share the file of that name.
package main

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

var deployments = map[string]redistest.Kind{onAddress: redistest.Single, onCluster: redistest.Cluster, onSentinel: redistest.Single}

// plan is what the flags ask for.
type plan struct {
	seed     uint64
	duration time.Duration
	on       []string
	faults   []string
	keep     string
}

func main() {
	if config := os.Getenv(appVariable); config != "" {
		exitOn(runApp(config), 1)
		return
	}
	p, err := parseFlags(os.Args[1:])
	if errors.Is(err, flag.ErrHelp) {
		return
	}
	exitOn(err, 2)

	reports := make([]*report, len(p.on))
	var running sync.WaitGroup
	for i, name := range p.on {
		running.Go(func() { reports[i] = check(name, runOn(name, p)) })
	}
	running.Wait()
	fmt.Printf("Seed %d.\n", p.seed)
	var failures []error
	for _, r := range reports {
		r.print(os.Stdout)
		failures = append(failures, r.verdict())
	}
	exitOn(errors.Join(failures...), 1)
}

func exitOn(err error, status int) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "faults:", err)
		os.Exit(status)
	}
}

func parseFlags(args []string) (plan, error) {
	var p plan
	everywhere, everything := slices.Sorted(maps.Keys(deployments)), slices.Sorted(maps.Keys(injectors))
	flags := flag.NewFlagSet("faults", flag.ContinueOnError)
	flags.Uint64Var(&p.seed, "seed", 1, "picks the order and the targets of the faults, and the calls")
	flags.DurationVar(&p.duration, "duration", 0, "how long to go on injecting; every fault comes at least once")
	on := flags.String("on", strings.Join(everywhere, ","), "the deployments, which run side by side")
	faults := flags.String("faults", strings.Join(everything, ","), "the faults to inject")
	flags.StringVar(&p.keep, "keep", "", "a folder to write the histories to, as lines of JSON")
	if err := flags.Parse(args); err != nil {
		return p, err
	}
	if flags.NArg() > 0 {
		return p, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	}
	if p.duration < 0 || p.duration > 2*time.Hour {
		return p, errors.New("-duration must be from 0 to 2h, since the history is kept in memory")
	}
	var onErr, faultsErr error
	p.on, onErr = choose("-on", *on, everywhere)
	p.faults, faultsErr = choose("-faults", *faults, everything)
	return p, errors.Join(onErr, faultsErr)
}

func choose(flagName, list string, known []string) ([]string, error) {
	chosen := strings.Split(strings.ReplaceAll(list, " ", ""), ",")
	for _, name := range chosen {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("%s: %q is none of %s", flagName, name, strings.Join(known, ", "))
		}
	}
	slices.Sort(chosen)
	return slices.Compact(chosen), nil
}
