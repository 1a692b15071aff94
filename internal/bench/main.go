// Command bench measures shopcache beside its peers, on a redis-server that it
// starts itself, and prints the figures and their ratios as a Markdown table.
//
//	go -C internal/bench run . [-run REGEXP] [-rounds N] [-time DURATION] [-cpuprofile FILE]
//
// A wrong result or an error fails the run. A missed target is only reported.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"github.com/klauspost/cpuid/v2"
	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/bench/harness"
	"github.com/shopcache/shopcache/internal/redistest"
)

// maxTurnTime keeps a turn well within the lifetime of the entries it reads.
const maxTurnTime = time.Minute

type options struct {
	pattern    string
	rounds     int
	turnTime   time.Duration
	cpuProfile string
	shrink     int // no flag: the rows' names state their sizes
}

func main() {
	var opts options
	flag.StringVar(&opts.pattern, "run", "", "run only the rows whose names match this `regexp`, in any case")
	flag.IntVar(&opts.rounds, "rounds", 7, "turns that each side gets; the slowest rows take fewer")
	flag.DurationVar(&opts.turnTime, "time", time.Second, "measured time of a turn, after a warm-up a quarter as long")
	flag.StringVar(&opts.cpuProfile, "cpuprofile", "", "write a CPU profile of each row's first side to this `file`")
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "bench: unexpected argument %q: choose rows with -run\n", flag.Arg(0))
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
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
	return nil
}

func run(ctx context.Context, opts options, out io.Writer) error {
	if err := opts.validate(); err != nil {
		return err
	}
	rows, err := chooseRows(opts.pattern)
	if err != nil {
		return err
	}
	cfg := harness.Config{Rounds: opts.rounds, TurnTime: opts.turnTime, Shrink: opts.shrink}
	if opts.cpuProfile == "" {
		return measure(ctx, cfg, rows, out)
	}

	file, err := os.Create(opts.cpuProfile)
	if err != nil {
		return fmt.Errorf("-cpuprofile: %w", err)
	}
	cfg.Profile = new(harness.Profile)
	if err = measure(ctx, cfg, rows, out); err == nil {
		err = cfg.Profile.Write(file)
	}
	return errors.Join(err, file.Close())
}

// measure starts Redis and prints each row as soon as it is done.
func measure(ctx context.Context, cfg harness.Config, rows []harness.Row, out io.Writer) error {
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

	if err := printHeader(ctx, cfg, out); err != nil {
		return err
	}
	for _, row := range rows {
		result, err := harness.Run(ctx, cfg, row)
		if err != nil {
			return err
		}
		if _, err := io.WriteString(out, result.Table()); err != nil {
			return err
		}
	}
	return nil
}

func printHeader(ctx context.Context, cfg harness.Config, out io.Writer) error {
	hello, err := cfg.Admin.Do(ctx, cfg.Admin.B().Hello().Build()).AsMap()
	if err != nil {
		return fmt.Errorf("ask Redis for its version: %w", err)
	}
	reply := hello["version"]
	version, err := reply.ToString()
	if err != nil {
		return fmt.Errorf("read the version of Redis: %w", err)
	}
	_, err = fmt.Fprintf(out, `- CPU: %s, %d cores for the client and Redis together
- Go: %s %s/%s, GOMAXPROCS %d
- Redis: %s, on loopback
- Rounds: %d, with turns of %v. A ratio is the median of the rounds' ratios, followed by their range.

%s`,
		cpuid.CPU.BrandName, runtime.NumCPU(),
		runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0),
		version, cfg.Rounds, cfg.TurnTime, harness.TableHeader)
	return err
}
