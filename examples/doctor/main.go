// Doctor inspects a live Redis, says what is wrong with its keys, memory and settings and whether
// it is safe for a sale, and on request repairs cache keys. It is the command for package cache/audit.
//
// Usage:
//
//	go -C examples run ./doctor -redis URL [-format text|json|html] [flags]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/cache/audit"
	"github.com/shopcache/shopcache/hotkey"
	redisaddress "github.com/shopcache/shopcache/internal/redis/address"
)

const (
	exitOK          = 0 // perhaps with warnings
	exitSerious     = 1
	exitUsage       = 2
	exitIncomplete  = 3
	exitInterrupted = 130
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second Ctrl-C does not wait for the report
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// run is the whole program, and returns its exit status.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	opts, err := parseFlags(args, stdout)
	fail := func(status int, err error) int {
		_, _ = fmt.Fprintln(stderr, "doctor:", strings.ReplaceAll(err.Error(), "\n", "; "))
		return status
	}
	if errors.Is(err, flag.ErrHelp) {
		return exitOK
	}
	if err != nil {
		return fail(exitUsage, err)
	}

	report, err := examine(ctx, opts, stderr)
	if errors.Is(err, audit.ErrInvalid) {
		return fail(exitUsage, errors.New(inFlagTerms.Replace(err.Error())))
	}
	status := exitStatus(report, err != nil, opts.sale)
	if err != nil && ctx.Err() != nil {
		status = exitInterrupted
	}
	if len(report.Nodes) > 0 { // even a part shows what was repaired
		err = errors.Join(err, opts.write(stdout, view{report, err != nil, status, opts}))
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return fail(exitInterrupted, errors.New("interrupted"))
	case err != nil:
		return fail(exitIncomplete, err)
	}
	return status
}

func examine(ctx context.Context, opts options, stderr io.Writer) (audit.Report, error) {
	if opts.database != nil {
		if err := opts.database.Reach(ctx); err != nil {
			return audit.Report{}, err
		}
		defer opts.database.DB.Close()
		opts.audit.Database = opts.database.DB
	}
	client, err := connect(&opts.redis)
	if err != nil {
		return audit.Report{}, fmt.Errorf("cannot connect to Redis at %s: %s",
			strings.Join(opts.redis.InitAddress, ","), redisaddress.Redact(opts.redis, err.Error()))
	}
	defer client.Close()

	if opts.sample > 0 {
		opts.audit.Sample = func(ctx context.Context) ([]hotkey.Entry, error) { return hotkey.Sample(ctx, opts.redis, opts.sample) }
	}
	if !opts.quiet {
		progress := newProgress(stderr)
		defer progress.finish()
		opts.audit.Progress = progress.show
	}
	return audit.Run(ctx, client, opts.audit)
}

// connect takes a server that refuses CLUSTER for a single one, and notes that in the
// option. If it is a Cluster's node after all, the report says so.
func connect(option *rueidis.ClientOption) (rueidis.Client, error) {
	client, err := rueidis.NewClient(*option)
	if err != nil && strings.Contains(err.Error(), "'cluster") {
		option.ForceSingleClient = true
		if client, err = rueidis.NewClient(*option); err != nil && client != nil {
			client.Close()
		}
	}
	return client, err
}
