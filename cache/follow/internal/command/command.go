// Package command is the program that both followers ship: tables and caches from flags.
package command

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache"
	"github.com/shopcache/shopcache/bloom"
	"github.com/shopcache/shopcache/cache/follow"
	"github.com/shopcache/shopcache/cache/follow/internal/engine"
	"github.com/shopcache/shopcache/internal/cli/redisflag"
	"github.com/shopcache/shopcache/internal/settings"
)

// The exit statuses.
const (
	ExitOK     = 0
	ExitFailed = 1
	ExitUsage  = 2
)

// Command is the program for one kind of database.
type Command struct {
	engine.Kind
	// Flag names the database's flag, and Help describes it.
	Flag, Help string
	// NeedsSchema reports whether a table must be given with its schema. It may be nil.
	NeedsSchema func(address string) bool
}

// Main runs the program and exits.
func (c Command) Main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal kills
	os.Exit(c.Run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

func (c Command) name() string { return "shopcache-follow-" + c.Flag }

// Run is the whole program, and returns its exit status.
func (c Command) Run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	fail := func(status int, err error) int {
		_, _ = fmt.Fprintf(stderr, "%s: %s\n", c.name(), strings.ReplaceAll(err.Error(), "\n", "; "))
		return status
	}
	opts, err := c.Parse(args, stdout)
	if errors.Is(err, flag.ErrHelp) {
		return ExitOK
	}
	if err != nil {
		return fail(ExitUsage, err)
	}
	client, err := redisflag.Connect(ctx, opts.redis)
	if err != nil {
		return fail(ExitFailed, err)
	}
	defer client.Close()
	if err := c.Follow(ctx, client, opts, slog.New(slog.NewTextHandler(stderr, nil))); err != nil && ctx.Err() == nil {
		return fail(ExitFailed, err)
	}
	return ExitOK
}

// Follow runs until ctx ends, when it returns nil, or until the setup proves wrong.
func (c Command) Follow(ctx context.Context, client rueidis.Client, opts Options, logger *slog.Logger) error {
	open := &caches{client: client, logger: logger}
	defer open.close()
	for _, address := range opts.regions {
		region, err := shopcache.Connect(address)
		if err != nil {
			return fmt.Errorf("-region: %w", err)
		}
		open.regions = append(open.regions, region)
	}
	cfg := follow.Config{Name: opts.name, InvalidateAgain: opts.again, Logger: logger}
	if opts.metrics != "" {
		provider, stop, err := serveMetrics(opts.metrics)
		if err != nil {
			return fmt.Errorf("-metrics: %w", err)
		}
		defer stop()
		cfg.MeterProvider = provider
	}
	filters := make([]*bloom.Filter, len(opts.mappings))
	for i, m := range opts.mappings {
		table, filter, err := open.table(m)
		if err != nil {
			return err
		}
		cfg.Tables, filters[i] = append(cfg.Tables, table), filter
	}

	db, err := c.Connect("-"+c.Flag, opts.database, opts.name)
	if err != nil {
		return err
	}
	follower, err := c.Start(ctx, client, db, cfg)
	if err != nil {
		return errors.Join(err, db.Close())
	}
	defer follower.Close()

	var rebuilding sync.WaitGroup
	defer rebuilding.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for i, filter := range filters {
		if filter != nil { // a clear discards it
			rebuilding.Go(func() { _ = filter.KeepRebuilt(ctx, settings.MaxDuration, db.Keys(ctx, follower.Tables[i])) })
		}
	}
	select {
	case err := <-follower.Broken:
		return err
	case <-ctx.Done():
		return nil
	}
}
