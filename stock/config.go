package stock

import (
	"errors"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/shopcache/shopcache/internal/settings"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
)

// Config describes a Store. Only Name is required; any other field left at zero
// takes its default.
type Config struct {
	// Name sets the store's keys apart: they start with stock:<Name>:. It holds
	// letters, digits, '_', '.' and '-'.
	Name string
	// Shards is fixed when the store is first used, at up to 256. The default is
	// what Redis has stored, or else 1 on one server and 1 per primary on Cluster.
	// Calls fail with ErrInvalid if it differs from what is stored. Changing a SKU's
	// rules and deleting it cost a call or two for every shard.
	Shards int
	// Journal records every change, for Relay. It too is fixed at first use:
	// false adopts a stored true, and true is refused for a store without one.
	Journal bool
	// MaxBacklog is the number of undelivered events on one shard at which it
	// refuses new orders with ErrUnavailable. Holds can still be confirmed or
	// cancelled, and nothing is dropped. The default is five million.
	MaxBacklog int64
	// RelayTimeout is how long one call of a Relay's handler may take. Then its ctx ends,
	// and any instance may deliver the batch again. The time doubles with each such end,
	// until a call is quick again, so a slow handler still gets through. The default is 30 seconds.
	RelayTimeout time.Duration

	// HoldTTL is how long Reserve holds units. The default is 15 minutes.
	HoldTTL time.Duration
	// Retention is how long ended orders and request IDs are remembered, and so
	// how long a resend is safe. The default is 24 hours. With a Ledger it bounds only
	// the resends of Deduct and Reserve.
	Retention time.Duration

	// MinReplicas is how many replicas must have what an answer rests on before it
	// is given. The default is all that are attached, and a negative number waits
	// for none. After half of RedisTimeout a call that still waits returns
	// ErrOutcomeUnknown, or ErrUnavailable if it had taken nothing. Level and the
	// lists do not wait.
	MinReplicas int
	// RedisTimeout bounds one Redis call. The default is two seconds.
	RedisTimeout time.Duration

	// Logger gets changes of state, such as losing Redis. By default warnings
	// and errors go to slog.Default.
	Logger *slog.Logger
	// MeterProvider gets the figures of Stats as metrics, and latencies as histograms. The default reports none.
	MeterProvider metric.MeterProvider
}

// complete fills in the defaults and checks every field.
func (c *Config) complete() error {
	return errors.Join(
		settings.Name("Name", c.Name),
		settings.Count("Shards", &c.Shards, 0, record.MaxShards),
		settings.Count("MaxBacklog", &c.MaxBacklog, 5_000_000, record.MaxUnits),
		settings.Duration("RelayTimeout", &c.RelayTimeout, 30*time.Second),
		settings.Duration("HoldTTL", &c.HoldTTL, 15*time.Minute),
		settings.Duration("Retention", &c.Retention, 24*time.Hour),
		settings.MinReplicas(c.MinReplicas),
		settings.Duration("RedisTimeout", &c.RedisTimeout, 2*time.Second),
	)
}

// forShards returns the fields that the inner packages need.
func (c *Config) forShards() shard.Config {
	return shard.Config{
		Name: c.Name, Shards: c.Shards, Journal: c.Journal, MaxBacklog: c.MaxBacklog,
		Retention: c.Retention, MinReplicas: c.MinReplicas, RedisTimeout: c.RedisTimeout, RelayTimeout: c.RelayTimeout,
		Logger: settings.Logger(c.Logger, "stock", c.Name),
	}
}
