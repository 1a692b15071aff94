package cache

import (
	"context"
	"log/slog"
	"time"

	"github.com/redis/rueidis"
	"go.opentelemetry.io/otel/metric"
)

// InvalidatorConfig describes an Invalidator. Its fields mean what they do in [Config].
type InvalidatorConfig struct {
	// Name is that of the Loaders to reach, and is required.
	Name string
	// Filter must be set if they have one, or an inserted row stays hidden from them.
	Filter          Filter
	InvalidateAgain time.Duration
	RedisTimeout    time.Duration
	Logger          *slog.Logger
	// MeterProvider gets series named "<Name>/invalidator", apart from those of a Loader beside it.
	MeterProvider metric.MeterProvider
}

// Invalidator invalidates a cache from a process that reads nothing through it,
// such as a follower of the database's log. It takes keys as the Loaders spell
// them: strings as they are, and integers in decimal.
type Invalidator struct{ loader *Loader[string, struct{}] }

// NewInvalidator checks the config and returns an Invalidator. It does not wait for Redis.
func NewInvalidator(client rueidis.Client, cfg InvalidatorConfig) (*Invalidator, error) {
	loader, err := newLoader(client, Config[string, struct{}]{
		Name: cfg.Name, Filter: cfg.Filter, InvalidateAgain: cfg.InvalidateAgain, RedisTimeout: cfg.RedisTimeout,
		Logger: cfg.Logger, MeterProvider: cfg.MeterProvider, LocalSize: -1,
		Load: func(context.Context, string) (struct{}, error) {
			return struct{}{}, invalid("an Invalidator does not load")
		},
	}, cfg.Name+"/invalidator")
	if err != nil {
		return nil, err
	}
	return &Invalidator{loader}, nil
}

// Invalidate is [Loader.Invalidate]. Nil means that Redis has it all, the Filter's part included.
func (v *Invalidator) Invalidate(ctx context.Context, keys ...string) error {
	return v.loader.Invalidate(ctx, keys...)
}

// InvalidatePrefix is [Loader.InvalidatePrefix].
func (v *Invalidator) InvalidatePrefix(ctx context.Context, prefix string) error {
	return v.loader.InvalidatePrefix(ctx, prefix)
}

// Clear is [Loader.Clear].
func (v *Invalidator) Clear(ctx context.Context) error { return v.loader.Clear(ctx) }

// Stats is [Loader.Stats], with no reads or loads to count.
func (v *Invalidator) Stats() Stats { return v.loader.Stats() }

// Close is [Loader.Close].
func (v *Invalidator) Close() error { return v.loader.Close() }
