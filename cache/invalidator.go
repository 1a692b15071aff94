package cache

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/redis/rueidis"
	"go.opentelemetry.io/otel/metric"

	"github.com/shopcache/shopcache/cache/internal/invalidation"
	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/settings"
)

// InvalidatorConfig describes an Invalidator. Its fields mean what they do in [Config].
type InvalidatorConfig struct {
	// Name is that of the Loaders to reach, and is required.
	Name string
	// Filter must be set if they have one, or an inserted row stays hidden from them.
	Filter          Filter
	InvalidateAgain time.Duration
	Regions         []rueidis.Client
	RedisTimeout    time.Duration
	MinReplicas     int
	Logger          *slog.Logger
	// MeterProvider gets series named "<Name>/invalidator", apart from those of a Loader beside it.
	MeterProvider metric.MeterProvider
}

// complete fills in the defaults and checks every field.
func (c *InvalidatorConfig) complete() error {
	c.Name = strings.Clone(c.Name)
	problems := []error{
		settings.Name("Name", c.Name),
		settings.MinReplicas(c.MinReplicas),
		checkRegions(c.Regions),
		settings.Duration("RedisTimeout", &c.RedisTimeout, 500*time.Millisecond),
		settings.Duration("InvalidateAgain", &c.InvalidateAgain, 0),
	}
	if isNilPointer(c.Filter) {
		problems = append(problems, errors.New("Filter is a nil pointer"))
	}
	return errors.Join(problems...)
}

// Invalidator invalidates a cache from a process that reads nothing through it,
// such as a follower of the database's log. It takes keys as the Loaders spell
// them: strings as they are, and integers in decimal.
type Invalidator struct {
	name     string
	instance *instance
}

// NewInvalidator checks the config and returns an Invalidator. It does not wait for Redis.
func NewInvalidator(client rueidis.Client, cfg InvalidatorConfig) (*Invalidator, error) {
	if client == nil {
		return nil, errs.Wrap(ErrInvalid, settings.ErrNoClient)
	}
	if err := cfg.complete(); err != nil {
		return nil, errs.Wrap(ErrInvalid, err)
	}
	in := newInstance(client, cfg)
	in.start(invalidation.Nobody{})
	if err := in.registerMetrics(cfg.MeterProvider, cfg.Name+"/invalidator", in.stats); err != nil {
		return nil, err
	}
	return &Invalidator{cfg.Name, in}, nil
}

// Invalidate is [Loader.Invalidate]. Nil means that Redis has it all, the Filter's part included.
func (v *Invalidator) Invalidate(ctx context.Context, keys ...string) error {
	return v.instance.invalidate(ctx, len(keys), func(i int) (string, error) { return v.instance.id(keys[i]) })
}

// InvalidatePrefix is [Loader.InvalidatePrefix].
func (v *Invalidator) InvalidatePrefix(ctx context.Context, prefix string) error {
	return v.instance.invalidatePrefix(ctx, prefix)
}

// Clear is [Loader.Clear].
func (v *Invalidator) Clear(ctx context.Context) error { return v.instance.clear(ctx, "") }

// Stats is [Loader.Stats], with no reads or loads to count.
func (v *Invalidator) Stats() Stats { return v.instance.stats() }

// Close is [Loader.Close].
func (v *Invalidator) Close() error { return v.instance.bus.Close(nil) }
