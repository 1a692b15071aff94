package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/cache/audit"
	"github.com/shopcache/shopcache/examples/internal/dbflag"
	"github.com/shopcache/shopcache/internal/cli/cmdline"
	redisaddress "github.com/shopcache/shopcache/internal/redis/address"
)

const usage = `Usage: doctor -redis URL [flags]

Inspects every primary, and says whether the deployment is safe for a sale.
It changes nothing without -set-ttl, -drop-oversized or -shed.
Exit status: 0 nothing serious, 1 something serious, 2 bad usage, 3 incomplete.
With -sale:  0 safe for a sale, 1 not safe, 2 bad usage, 3 cannot tell.
`

type options struct {
	redis    rueidis.ClientOption
	audit    audit.Config
	write    func(io.Writer, view) error
	sample   time.Duration
	quiet    bool
	sale     bool
	database *dbflag.Server // nil without one
}

var formats = map[string]func(io.Writer, view) error{"text": writeText, "json": writeJSON, "html": writeHTML}

// inFlagTerms rewords the audit's refusal of a Config.
var inFlagTerms = strings.NewReplacer(
	audit.ErrInvalid.Error()+": ", "", "KeysPerSecond", "-rate", "WarnSize", "-warn-size", "MaxSize", "-max-size",
	"MaxBacklog", "-max-backlog", "PlannedEntries", "-plan", "SavedCarts", "-saved-carts", "RedisTimeout", "-timeout",
	"Preview; set", "preview; add", "SetTTL", "-set-ttl", "DropOversized", "-drop-oversized", "Shed", "-shed",
	"give the client the name of its master set", "add ?master_set=NAME to -redis",
)

// parseFlags reads the command line. For -h it writes the usage to help and returns
// flag.ErrHelp.
func parseFlags(args []string, help io.Writer) (options, error) {
	var opts options
	cfg := &opts.audit
	flags := flag.NewFlagSet("doctor", flag.ContinueOnError)
	address := flags.String("redis", "", "the Redis server, Sentinel or Cluster at `URL` or host:port (required)")
	format := flags.String("format", "text", "write the report as `text`, json or html")
	postgres := flags.String("postgres", "", "check the ledger and the outbox in the PostgreSQL database at `URL`")
	mysql := flags.String("mysql", "", "check the ledger and the outbox in the MySQL or MariaDB database at `DSN`")
	flags.StringVar(&cfg.AppUser, "app-user", "", "check the ACL of the application's Redis user of this `name`")
	flags.BoolVar(&opts.sale, "sale", false, "exit with 0 only if the deployment is safe for a sale")
	flags.BoolVar(&cfg.CachesOnly, "caches-only", false, "this Redis is not meant for stock, locks or carts")
	flags.BoolVar(&opts.quiet, "quiet", false, "show no progress")
	flags.DurationVar(&opts.sample, "sample", 0, "find hot keys with MONITOR for a `duration` such as 2s; it slows a busy server")
	flags.DurationVar(&cfg.RedisTimeout, "timeout", 0, "wait for one call, or for a journal's consumer to move, for this `duration` (default 5s)")
	flags.Func("rate", "scan at most this `number` of keys a second (default 10,000)", counted(&cfg.KeysPerSecond))
	flags.Func("plan", "work out the memory for this `number` of cache entries", counted(&cfg.PlannedEntries))
	flags.Func("max-backlog", "the stock store's MaxBacklog, a `number` (default 5,000,000)", counted(&cfg.MaxBacklog))
	flags.Func("warn-size", "warn of keys over this `size` (default 10KiB)", sized(&cfg.WarnSize))
	flags.Func("max-size", "call keys over this `size` serious, and cache entries oversized (default 1MiB)", sized(&cfg.MaxSize))
	flags.Func("saved-carts", "the cart stores that have a database, as `names` with commas between", func(text string) error {
		for name := range strings.SplitSeq(text, ",") {
			cfg.SavedCarts = append(cfg.SavedCarts, strings.TrimSpace(name))
		}
		return nil
	})
	flags.BoolVar(&cfg.SetTTL, "set-ttl", false, "repair: give about 24 hours to cache: keys that have no TTL")
	flags.BoolVar(&cfg.DropOversized, "drop-oversized", false, "repair: remove cache: keys over -max-size")
	flags.BoolVar(&cfg.Shed, "shed", false, "repair: where memory is above 85%, remove cache: keys that are not hot, down to 75%")
	flags.BoolVar(&cfg.Preview, "preview", false, "report what the repairs would do, and change nothing")

	switch err := cmdline.Parse(flags, args, usage, help); {
	case err != nil:
		return options{}, err
	case strings.TrimSpace(*address) == "":
		return options{}, errors.New("-redis is required, as in -redis host:port; see -h")
	case *postgres != "" && *mysql != "":
		return options{}, errors.New("give -postgres or -mysql, not both")
	case strings.ContainsAny(cfg.AppUser, ":@"):
		return options{}, errors.New("-app-user takes only the name, with no password")
	case opts.sample != 0 && (opts.sample < time.Millisecond || opts.sample > time.Minute):
		return options{}, errors.New("-sample must be between 1ms and 1m")
	}
	if opts.write = formats[strings.ToLower(*format)]; opts.write == nil {
		return options{}, errors.New("-format must be text, json or html")
	}
	var err error
	if opts.redis, err = redisaddress.Parse(*address); err != nil {
		return options{}, fmt.Errorf("-redis: %w", err)
	}
	switch {
	case *postgres != "":
		opts.database, err = dbflag.PostgreSQL(*postgres)
	case *mysql != "":
		opts.database, err = dbflag.MySQL(*mysql)
	}
	return opts, err
}

// counted reads a number above zero, as 1000000, 1,000,000 or 1_000_000.
func counted[N int | int64](into *N) func(string) error {
	return func(text string) error {
		n, err := strconv.ParseInt(strings.NewReplacer(",", "", "_", "").Replace(text), 10, 64)
		if *into = N(n); err != nil || n < 1 || int64(*into) != n {
			return strconv.ErrRange
		}
		return nil
	}
}

// sized reads a size above zero, as 2048, 2KiB or 2 MB.
func sized(into *int64) func(string) error {
	return func(text string) error {
		n, err := humanize.ParseBytes(text)
		if *into = int64(n); err != nil || *into < 1 {
			return strconv.ErrRange
		}
		return nil
	}
}
