package gate

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/shopcache/shopcache/internal/settings"
	"github.com/shopcache/shopcache/stock/gate/internal/budget"
)

// LimiterConfig describes a Limiter. Name and Rate are required. Instances that share a
// Name share the budgets and the blocklist, and should agree in the rest.
type LimiterConfig struct {
	// Name is part of the Redis keys: up to 128 ASCII letters, digits, '_', '.' and '-'.
	Name string
	// Rate is how many calls each caller gets in Per, up to a billion. They come back
	// one at a time, every Per/Rate, which is rounded up to whole microseconds.
	Rate int
	// Per defaults to a second.
	Per time.Duration
	// Burst is how many calls a caller who has rested may make at once. The default is Rate.
	Burst int

	// MaxCallers bounds the budgets in Redis, which take about 120 bytes each. A caller
	// counts only until its budget is whole again. Past the bound Redis drops the newest and
	// least active callers, whom each instance then limits on its own. The default is 250,000,
	// and the limit 100 million.
	MaxCallers int
	// MinReplicas is how many replicas a Block or an Unblock must reach. Zero means all
	// that are attached, and a negative number none. Allow never waits for replicas.
	MinReplicas int
	// RedisTimeout is how long Allow waits for Redis before this instance decides alone. The
	// default is 500 ms. The commands of Block and Unblock get at least two seconds.
	RedisTimeout time.Duration
	// Logger defaults to slog.Default, for warnings and errors. No record names a caller.
	Logger *slog.Logger
	// MeterProvider gets the figures of Stats as metrics, and latencies as histograms. The default reports none.
	MeterProvider metric.MeterProvider
}

// complete fills in the defaults, and works out the size of a budget.
func (c *LimiterConfig) complete() (budget.Rule, error) {
	const maxRate = 1_000_000_000
	if c.Rate == 0 {
		return budget.Rule{}, cmp.Or(settings.Name("Name", c.Name), errors.New("a Rate is required: how many calls each caller gets in Per"))
	}
	err := cmp.Or(
		settings.Name("Name", c.Name),
		settings.Count("Rate", &c.Rate, 0, maxRate),
		settings.Duration("Per", &c.Per, time.Second),
		settings.Count("Burst", &c.Burst, c.Rate, maxRate),
		settings.Count("MaxCallers", &c.MaxCallers, 250_000, 100_000_000),
		settings.MinReplicas(c.MinReplicas),
		settings.Duration("RedisTimeout", &c.RedisTimeout, 500*time.Millisecond),
	)
	if err != nil {
		return budget.Rule{}, err
	}
	step := int64(c.Rate) * int64(time.Microsecond)
	interval := time.Duration((int64(c.Per)+step-1)/step) * time.Microsecond
	if c.Burst > c.Rate && time.Duration(c.Burst) > settings.MaxDuration/interval {
		return budget.Rule{}, fmt.Errorf("a Burst of %d would take over 10 years to come back at this Rate", c.Burst)
	}
	return budget.Rule{Interval: interval, Depth: interval * time.Duration(c.Burst)}, nil
}
