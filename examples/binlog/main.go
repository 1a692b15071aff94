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

	"github.com/shopcache/shopcache/internal/cli/redisflag"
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
	fail := func(status int, err error) int {
		_, _ = fmt.Fprintln(stderr, "binlog:", strings.ReplaceAll(err.Error(), "\n", "; "))
		return status
	}
	if err != nil {
		return fail(exitUsage, err)
	}
	client, err := redisflag.Connect(ctx, opts.redis)
	if err != nil {
		return fail(exitFailed, err)
	}
	defer client.Close()
	if err := follow(ctx, client, opts, slog.New(slog.NewTextHandler(stderr, nil))); err != nil {
		return fail(exitFailed, err)
	}
	return exitOK
}
