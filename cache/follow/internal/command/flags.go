package command

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shopcache/shopcache/bloom"
	"github.com/shopcache/shopcache/cache/follow/internal/engine"
	"github.com/shopcache/shopcache/internal/cli/cmdline"
	"github.com/shopcache/shopcache/internal/settings"
)

const usage = `Usage: %s -%s ADDRESS -redis URL %s [-again DURATION] [-region URL]... [-metrics ADDRESS] TABLE...
Each TABLE is: -table NAME -key COLUMN -cache NAME... [-filter NAME -capacity N [-false-positives RATE]]
`

// Options are what the command line says.
type Options struct {
	database, redis, name, metrics string
	regions                        []string
	again                          time.Duration
	mappings                       []mapping
}

// mapping says where the rows of one table are cached.
type mapping struct {
	table, column string
	caches        []string
	filter        bloom.Config // with no Name if there is none
}

// Parse reads the command line. No error quotes an address or a stray word,
// which could be a password. For -h it writes to help and returns flag.ErrHelp.
func (c Command) Parse(args []string, help io.Writer) (Options, error) {
	var (
		opts    Options
		refusal error
	)
	flags := flag.NewFlagSet(c.name(), flag.ContinueOnError)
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

	define(c.Flag, c.Help, func(text string) error { return setOnce(&opts.database, text) })
	define("redis", "the caches' Redis server, Sentinel or Cluster, as a `URL` or host:port", func(text string) error { return setOnce(&opts.redis, text) })
	define("name", "the `NAME` of the followers that stand in for each other", func(text string) error { return setOnce(&opts.name, text) })
	define("metrics", "serve /metrics for Prometheus on this `ADDRESS`: host:port, or a port on loopback", func(text string) error {
		if !strings.Contains(text, ":") {
			text = "127.0.0.1:" + text
		}
		return setOnce(&opts.metrics, text)
	})
	define("region", "another region's Redis, as a `URL`; repeat it for several", func(text string) error {
		opts.regions = append(opts.regions, text)
		return nil
	})
	define("again", fmt.Sprintf("invalidate each key a second time after this `DURATION` (default %v)", c.Again), func(text string) (err error) {
		if opts.again, err = time.ParseDuration(text); err != nil || opts.again < time.Millisecond || opts.again > engine.MaxAgain {
			return errors.New("wants a duration from 1ms to 10m")
		}
		return nil
	})
	define("table", "follow the table `NAME` or schema.NAME; the flags after it describe it", func(text string) error {
		opts.mappings = append(opts.mappings, mapping{table: text})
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

	nameUsage := "-name NAME"
	if c.Unnamed {
		nameUsage = "[-name NAME]"
	}
	switch err := cmdline.Parse(flags, args, fmt.Sprintf(usage, c.name(), c.Flag, nameUsage), help); {
	case refusal != nil:
		return Options{}, refusal
	case err != nil:
		return Options{}, err
	case opts.database == "" || opts.redis == "" || opts.mappings == nil:
		return Options{}, fmt.Errorf("-%s, -redis and -table are required; see -h", c.Flag)
	}
	return opts, c.check(opts)
}

func setOnce(field *string, text string) error {
	if *field != "" {
		return errors.New("is given twice")
	}
	*field = text
	return nil
}

// check checks what no single flag shows.
func (c Command) check(o Options) error {
	if o.name != "" || !c.Unnamed {
		if err := settings.Name("-name", o.name); err != nil {
			return err
		}
	}
	db, err := c.Connect("-"+c.Flag, o.database, o.name)
	if err != nil {
		return err
	}
	defer db.Close()
	for i, m := range o.mappings {
		switch {
		case c.NeedsSchema != nil && c.NeedsSchema(o.database) && !strings.Contains(m.table, "."):
			return fmt.Errorf("-table %s: name its database, in -%s or as database.table", m.table, c.Flag)
		case m.column == "" || m.caches == nil:
			return fmt.Errorf("-table %s needs -key and -cache after it", m.table)
		case m.filter != bloom.Config{} && (m.filter.Name == "" || m.filter.Capacity == 0):
			return fmt.Errorf("-table %s: a filter needs both -filter and -capacity", m.table)
		case m.filter.Name != "" && slices.ContainsFunc(o.mappings[:i], func(other mapping) bool { return other.filter.Name == m.filter.Name }):
			return fmt.Errorf("-filter %s is given twice; give it only to the table that has all its keys", m.filter.Name)
		}
	}
	return nil
}
