package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"

	"github.com/shopcache/shopcache/examples/shop/internal/backend"
	"github.com/shopcache/shopcache/internal/cli/cmdline"
)

type options struct {
	redis    string
	database backend.Address
	serve    string // host:port, or empty for the demo
}

const usage = "Usage: shop [-redis URL] [-mysql DSN | -postgres URL] [-serve ADDR]\n"

// parseFlags reads the command line. Its errors never quote a value. For -h it
// writes the usage to help and returns flag.ErrHelp.
func parseFlags(args []string, help io.Writer) (options, error) {
	var opts options
	flags := flag.NewFlagSet("shop", flag.ContinueOnError)
	flags.StringVar(&opts.redis, "redis", "",
		"use the Redis server, Sentinel or Cluster at `URL` or host:port (default: miniredis)")
	flags.StringVar(&opts.database.MySQL, "mysql", "",
		"use MySQL or MariaDB; `DSN` is user:password@tcp(host:port)/database (default: SQLite)")
	flags.StringVar(&opts.database.PostgreSQL, "postgres", "",
		"use PostgreSQL; `URL` is postgres://user:password@host:port/database (default: SQLite)")
	flags.StringVar(&opts.serve, "serve", "",
		"send no traffic, and serve one instance on `ADDR`; a port alone means 127.0.0.1")

	err := cmdline.Parse(flags, args, usage, help)
	if err != nil {
		return options{}, err
	}
	// An unset shell variable must not turn a real server into an embedded one.
	flags.Visit(func(f *flag.Flag) {
		if strings.TrimSpace(f.Value.String()) == "" {
			err = fmt.Errorf("-%s is empty", f.Name)
		}
	})
	if opts.database.MySQL != "" && opts.database.PostgreSQL != "" {
		return options{}, errors.New("give -mysql or -postgres, not both")
	}
	if err == nil && opts.serve != "" {
		opts.serve, err = listenAddress(opts.serve)
	}
	return opts, err
}

// listenAddress completes what was given to -serve. The routes have no login, so
// with no host they stay on loopback.
func listenAddress(text string) (string, error) {
	text = strings.TrimSuffix(strings.TrimPrefix(strings.TrimSpace(text), "http://"), "/")
	if !strings.Contains(text, ":") {
		text = ":" + text
	}
	host, port, splitErr := net.SplitHostPort(text)
	if _, err := strconv.ParseUint(port, 10, 16); err != nil || splitErr != nil {
		return "", errors.New("-serve: want a port from 0 to 65535, or host:port")
	}
	return net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port), nil
}
