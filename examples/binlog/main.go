// Binlog follows the binary log of MySQL or MariaDB and invalidates the cached
// rows that change, whoever changes them. docs/binlog.md is its manual.
//
// Usage:
//
//	go -C examples run ./binlog -mysql DSN -redis URL -table NAME -key COLUMN -cache NAME
package main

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
	"syscall"

	"github.com/redis/rueidis"

	redisaddress "github.com/shopcache/shopcache/internal/redis/address"
)

const (
	exitOK     = 0
	exitFailed = 1
	exitUsage  = 2
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal kills
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// run is the whole program, and returns its exit status.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	opts, err := parseFlags(args, stdout)
	if errors.Is(err, flag.ErrHelp) {
		return exitOK
	}
	status := exitUsage
	if err == nil {
		status, err = exitFailed, connectAndFollow(ctx, opts, stderr)
	}
	if err == nil {
		return exitOK
	}
	_, _ = fmt.Fprintln(stderr, "binlog:", strings.ReplaceAll(redisaddress.Redact(opts.redis, err.Error()), "\n", "; "))
	return status
}

func connectAndFollow(ctx context.Context, opts options, log io.Writer) error {
	client, err := rueidis.NewClient(opts.redis)
	if err != nil {
		return fmt.Errorf("cannot connect to Redis at %s: %w", strings.Join(opts.redis.InitAddress, ","), err)
	}
	defer client.Close()
	return follow(ctx, client, opts, slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{
		ReplaceAttr: func(_ []string, attr slog.Attr) slog.Attr {
			if err, ok := attr.Value.Any().(error); ok {
				return slog.String(attr.Key, redisaddress.Redact(opts.redis, err.Error()))
			}
			return attr
		},
	})))
}
