// Command bench measures shopcache beside its peers, on servers that it starts
// itself, and prints the figures and their ratios as a Markdown table.
//
//	go -C examples/bench run . [-run REGEXP] [-out DIR] [-rounds N] [-time DURATION]
//		[-within DURATION] [-timeout DURATION] [-cpuprofile FILE]
//
// It needs redis-server, and for the shop's rows MariaDB. A wrong result or an error
// fails its row, and the run once the other rows are done. A missed target is only reported.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/examples/bench/harness"
	"github.com/shopcache/shopcache/examples/bench/report"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

// maxTurnTime keeps a turn well within the lifetime of the entries it reads.
const maxTurnTime = time.Minute

type options struct {
	pattern    string
	outDir     string
	rounds     int
	turnTime   time.Duration
	within     time.Duration
	timeout    time.Duration
	cpuProfile string
	shrink     int       // no flag: the rows' names state their sizes
	progress   io.Writer // gets the time that each row took
}

func main() {
	opts := options{progress: os.Stderr}
	flag.StringVar(&opts.pattern, "run", "", "run only the rows whose names match this `regexp`, in any case")
	flag.StringVar(&opts.outDir, "out", "", "merge the rows into the tables and the chart in this `folder`")
	flag.IntVar(&opts.rounds, "rounds", 3, "turns that each side gets; the slowest rows take fewer")
	flag.DurationVar(&opts.turnTime, "time", 500*time.Millisecond, "measured time of a turn, after a warm-up a quarter as long")
	flag.DurationVar(&opts.within, "within", 15*time.Minute, "time that the run should take; rows get fewer rounds to keep near it; 0 for no limit")
	flag.DurationVar(&opts.timeout, "timeout", 3*time.Minute, "time after which a row fails; 0 for none")
	flag.StringVar(&opts.cpuProfile, "cpuprofile", "", "write a CPU profile of each row's first side to this `file`")
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "bench: unexpected argument %q: choose rows with -run\n", flag.Arg(0))
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second Ctrl-C does not wait
	err := run(ctx, opts, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (o options) validate() error {
	if o.rounds < 1 {
		return fmt.Errorf("-rounds is %d, and must be at least 1", o.rounds)
	}
	if o.turnTime <= 0 || o.turnTime > maxTurnTime {
		return fmt.Errorf("-time is %v, and must be above 0 and at most %v", o.turnTime, maxTurnTime)
	}
	if o.within < 0 {
		return fmt.Errorf("-within is %v, and must not be negative", o.within)
	}
	if o.timeout < 0 {
		return fmt.Errorf("-timeout is %v, and must not be negative", o.timeout)
	}
	return nil
}

func run(ctx context.Context, opts options, out io.Writer) error {
	if err := opts.validate(); err != nil {
		return err
	}
	cfg := harness.Config{Rounds: opts.rounds, TurnTime: opts.turnTime, Timeout: opts.timeout, Shrink: opts.shrink}
	if opts.cpuProfile == "" {
		return measure(ctx, cfg, opts, out)
	}

	file, err := os.Create(opts.cpuProfile)
	if err != nil {
		return fmt.Errorf("-cpuprofile: %w", err)
	}
	cfg.Profile = new(harness.Profile)
	if err = measure(ctx, cfg, opts, out); err == nil {
		err = cfg.Profile.Write(file)
	}
	return errors.Join(err, file.Close())
}

// measure starts Redis, and prints and saves each row as soon as it is done.
func measure(ctx context.Context, cfg harness.Config, opts options, out io.Writer) error {
	shop := new(shopRig)
	defer shop.close()
	all := allRows(shop)
	rows, err := chooseRows(all, opts.pattern)
	if err != nil {
		return err
	}

	server, err := redistest.Launch(redistest.Single)
	if err != nil {
		return fmt.Errorf("start Redis: %w", err)
	}
	defer server.Close()
	cfg.Addr = server.Addrs()[0]
	cfg.Admin, err = rueidis.NewClient(server.ClientOption())
	if err != nil {
		return fmt.Errorf("connect to Redis: %w", err)
	}
	defer cfg.Admin.Close()

	setting, err := describeSetting(ctx, cfg)
	if err != nil {
		return err
	}
	var results *report.Results
	if opts.outDir != "" {
		results, err = report.Open(opts.outDir, report.Plan{Setting: setting, Rows: rowNames(all), Headlines: headlines})
		replacesAll := len(rows) == len(all) && errors.Is(err, report.ErrOtherSetting)
		if err != nil && !replacesAll {
			return fmt.Errorf("-out: %w", err)
		}
	}
	if _, err := io.WriteString(out, report.Header(setting)); err != nil {
		return err
	}
	return runRows(ctx, cfg, rows, opts, sink{out, results})
}

// A sink takes each row as it ends.
type sink struct {
	table   io.Writer
	results *report.Results // nil without -out
}

func (o sink) done(summary harness.Summary) error {
	if _, err := io.WriteString(o.table, report.Lines(summary)); err != nil || o.results == nil {
		return err
	}
	return o.results.Save(summary)
}

func (o sink) failed(name string) error {
	if o.results == nil {
		return nil
	}
	return o.results.Drop(name)
}

// runRows goes on after a row has failed, so that one failure does not cost the whole run.
func runRows(ctx context.Context, cfg harness.Config, rows []harness.Row, opts options, out sink) error {
	var failures error
	ends := time.Now().Add(opts.within)
	for i, row := range rows {
		began := time.Now()
		if opts.within > 0 {
			cfg.Share = timeForNext(ends.Sub(began), rows[i:])
		}
		result, err := harness.Run(ctx, cfg, row)
		if ctx.Err() != nil {
			return errors.Join(failures, err, ctx.Err())
		}
		var unwritten error
		outcome := "done"
		if err == nil {
			unwritten = out.done(result.Summary())
		} else {
			outcome, unwritten = "failed", out.failed(row.Name)
		}
		_, _ = fmt.Fprintf(opts.progress, "%d/%d %s in %.1f s: %s\n", i+1, len(rows), outcome, time.Since(began).Seconds(), row.Name)
		if failures = errors.Join(failures, err, unwritten); unwritten != nil {
			break
		}
	}
	return failures
}

// timeForNext divides the time that is left among the rows. Those with a limit on their rounds
// are the slow ones, and count twice.
func timeForNext(left time.Duration, rows []harness.Row) time.Duration {
	shares := len(rows)
	for _, row := range rows {
		if row.MaxRounds > 0 {
			shares++
		}
	}
	return max(left/time.Duration(shares), time.Nanosecond)
}
