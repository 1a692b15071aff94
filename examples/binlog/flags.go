package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/shopcache/shopcache/bloom"
	"github.com/shopcache/shopcache/internal/cli/cmdline"
	"github.com/shopcache/shopcache/internal/cli/mysqlflag"
)

const usage = `Usage: binlog -mysql DSN -redis URL [-again DURATION] TABLE...
Each TABLE is: -table NAME -key COLUMN -cache NAME... [-filter NAME -capacity N [-false-positives RATE]]
`

const maxAgain = 10 * time.Minute

type options struct {
	mysql    *mysql.Config
	redis    string
	again    time.Duration
	mappings []mapping
	// heartbeat is how often the server shows that a quiet log is alive. It has no flag.
	heartbeat time.Duration
}

// mapping says where the rows of one table are cached.
type mapping struct {
	schema, table, column string
	caches                []string
	filter                bloom.Config // with no Name if there is none
}

func (m mapping) String() string { return m.schema + "." + m.table }

// parseFlags reads the command line. No error quotes an address or a stray word,
// which could be a password. For -h it writes to help and returns flag.ErrHelp.
func parseFlags(args []string, help io.Writer) (options, error) {
	var (
		opts    = options{again: 500 * time.Millisecond, heartbeat: time.Second}
		dsn     string
		refusal error
	)
	flags := flag.NewFlagSet("binlog", flag.ContinueOnError)
	define := func(name, usage string, set func(text string) error) {
		flags.Func(name, usage, func(text string) error {
			if text = strings.TrimSpace(text); text == "" {
				refusal = fmt.Errorf("-%s is empty", name)
			} else if err := set(text); err != nil {
				refusal = fmt.Errorf("-%s %w", name, err)
			}
			return refusal
		})
	}
	defineForTable := func(name, usage string, set func(m *mapping, text string) error) {
		define(name, usage, func(text string) error {
			if len(opts.mappings) == 0 {
				return errors.New("must come after its -table")
			}
			return set(&opts.mappings[len(opts.mappings)-1], text)
		})
	}

	define("mysql", "the primary database; `DSN` is user:password@tcp(host:port)/database", func(text string) error { return setOnce(&dsn, text) })
	define("redis", "the caches' Redis server, Sentinel or Cluster, as a `URL` or host:port", func(text string) error { return setOnce(&opts.redis, text) })
	define("again", "invalidate each key a second time after this `DURATION` (default 500ms)", func(text string) (err error) {
		if opts.again, err = time.ParseDuration(text); err != nil || opts.again < time.Millisecond || opts.again > maxAgain {
			return errors.New("wants a duration from 1ms to 10m")
		}
		return nil
	})
	define("table", "follow the table `NAME` or database.NAME; the flags after it describe it", func(text string) error {
		m := mapping{table: text}
		if schema, table, qualified := strings.Cut(text, "."); qualified {
			m = mapping{schema: schema, table: table}
		}
		opts.mappings = append(opts.mappings, m)
		return nil
	})
	defineForTable("key", "the `COLUMN` that holds the caches' key", func(m *mapping, text string) error { return setOnce(&m.column, text) })
	defineForTable("cache", "the `NAME` in a Loader's config; repeat it, or use commas, for several", func(m *mapping, text string) error {
		for name := range strings.SplitSeq(text, ",") {
			m.caches = append(m.caches, strings.TrimSpace(name))
		}
		return nil
	})
	defineForTable("filter", "the `NAME` of the Loaders' Bloom filter; required if they have one", func(m *mapping, text string) error {
		return setOnce(&m.filter.Name, text)
	})
	defineForTable("capacity", "the filter's Capacity, `N` keys", func(m *mapping, text string) (err error) {
		if m.filter.Capacity, err = strconv.Atoi(strings.NewReplacer("_", "", ",", "").Replace(text)); err != nil || m.filter.Capacity < 1 {
			return errors.New("wants a whole number above 0")
		}
		return nil
	})
	defineForTable("false-positives", "the filter's FalsePositiveRate, a `RATE` (default 0.01)", func(m *mapping, text string) (err error) {
		if m.filter.FalsePositiveRate, err = strconv.ParseFloat(text, 64); err != nil {
			return errors.New("wants a number such as 0.01")
		}
		return nil
	})

	switch err := cmdline.Parse(flags, args, usage, help); {
	case refusal != nil:
		return options{}, refusal
	case err != nil:
		return options{}, err
	case dsn == "" || opts.redis == "" || opts.mappings == nil:
		return options{}, errors.New("-mysql, -redis and -table are required; see -h")
	}
	return opts, opts.complete(dsn)
}

func setOnce(field *string, text string) error {
	if *field != "" {
		return errors.New("is given twice")
	}
	*field = text
	return nil
}

// complete parses the DSN, and checks what no single flag shows.
func (o *options) complete(dsn string) (err error) {
	if o.mysql, err = mysqlflag.Parse("-mysql", dsn, mysql.ParseDSN); err != nil {
		return err
	}
	for i := range o.mappings {
		m := &o.mappings[i]
		if m.schema == "" {
			m.schema = o.mysql.DBName
		}
		switch {
		case m.schema == "":
			return fmt.Errorf("-table %s: name its database, in -mysql or as database.table", m.table)
		case m.column == "" || m.caches == nil:
			return fmt.Errorf("-table %s needs -key and -cache after it", m)
		case m.filter != bloom.Config{} && (m.filter.Name == "" || m.filter.Capacity == 0):
			return fmt.Errorf("-table %s: a filter needs both -filter and -capacity", m)
		case m.filter.Name != "" && slices.ContainsFunc(o.mappings[:i], func(other mapping) bool { return other.filter.Name == m.filter.Name }):
			return fmt.Errorf("-filter %s is given twice; give it only to the table that has all its keys", m.filter.Name)
		}
	}
	return nil
}
