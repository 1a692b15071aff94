// Shop is a small bakery backend that runs on shopcache. By default it starts
// two instances on embedded servers, sends them traffic and reports what it
// measured. The code to copy from is in the bakery package.
//
// Usage:
//
//	go -C examples run ./shop [-redis URL] [-mysql DSN | -postgres URL] [-serve ADDR]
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
	"time"

	"github.com/shopcache/shopcache/examples/shop/bakery"
	"github.com/shopcache/shopcache/examples/shop/internal/backend"
	"github.com/shopcache/shopcache/examples/shop/internal/demo"
	"github.com/shopcache/shopcache/examples/shop/internal/report"
)

const (
	exitOK          = 0
	exitFailed      = 1
	exitUsage       = 2
	exitInterrupted = 130
)

// timeToPay is how long -serve holds an order's units.
const timeToPay = 2 * time.Minute

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second Ctrl-C does not wait for the clean-up
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// run is the whole program, and returns its exit status.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	fail := func(status int, err error) int {
		_, _ = fmt.Fprintln(stderr, "shop:", strings.ReplaceAll(err.Error(), "\n", "; "))
		return status
	}
	opts, err := parseFlags(args, stdout)
	if errors.Is(err, flag.ErrHelp) {
		return exitOK
	}
	if err != nil {
		return fail(exitUsage, err)
	}
	switch err := runShop(ctx, opts, stdout, stderr); {
	case err == nil:
		return exitOK
	case ctx.Err() != nil && opts.serve == "":
		return fail(exitInterrupted, errors.New("interrupted"))
	default:
		return fail(exitFailed, err)
	}
}

func runShop(ctx context.Context, opts options, stdout, stderr io.Writer) (err error) {
	logger := slog.New(slog.NewTextHandler(stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	redis, err := backend.OpenRedis(ctx, opts.redis)
	if err != nil {
		return err
	}
	defer redis.Close()
	db, err := backend.OpenDatabase(ctx, opts.database)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	if err := db.Seed(ctx); err != nil {
		return err
	}
	_, _ = fmt.Fprintf(stdout, "The bakery runs on %s and %s.\n", redis.Label, db.Label)

	if opts.serve != "" {
		if err := db.ImportSale(ctx, db.ShopName); err != nil {
			return err
		}
		err := serve(ctx, opts.serve, redis, bakery.Config{
			Name:     db.ShopName,
			Database: db.Database,
			Products: db.ProductTable(),
			Sale:     redis.Sale(db.ShopName, timeToPay),
			Logger:   logger,
		}, stdout)
		if db.Embedded() { // a sale lasts as long as its database
			err = errors.Join(err, backend.RemoveSale(ctx, redis, db, db.ShopName), redis.RemoveCatalog(ctx, db.ShopName))
		}
		return err
	}
	sections, err := demo.Run(ctx, demo.Config{Redis: redis, Database: db, Logger: logger, Progress: stderr})
	if err != nil {
		return err
	}
	return report.Print(stdout, sections)
}

// serve keeps one instance up until ctx ends.
func serve(ctx context.Context, addr string, redis *backend.Redis, cfg bakery.Config, stdout io.Writer) error {
	instance, err := backend.StartInstance(ctx, addr, redis, cfg)
	if err != nil {
		return err
	}
	if !instance.Server.Loopback {
		cfg.Logger.Warn("the shop has no login: whoever can reach this address can change prices and place orders")
	}
	_, _ = fmt.Fprintf(stdout, "Serving until Ctrl-C. Try: curl %s/products/1\n", instance.Server.URL)
	_, _ = fmt.Fprintf(stdout, `Products %d and %d are in a flash sale. To buy one:
  curl -X PUT %[3]s/buyers/ann/orders/1 -d '{"product": %[1]d, "units": 1}'
  curl -X POST %[3]s/buyers/ann/orders/1/pay
To buy through a cart:
  curl -X PUT %[3]s/carts/ann/changes/1 -d '{"product": %[4]d, "add": 2}'
  curl -X PUT %[3]s/carts/ann/checkouts/1
  curl -X POST %[3]s/carts/ann/checkouts/1/pay
`, backend.FlashProduct, backend.BulkProduct, instance.Server.URL, backend.LoafProduct)
	select {
	case <-ctx.Done():
	case <-instance.Server.Done():
	}
	return instance.Close()
}
