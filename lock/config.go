package lock

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/shopcache/shopcache/internal/settings"
)

const minTTL = 100 * time.Millisecond

// Config describes a Locker. Only Name is required; any other field left at zero
// takes its default.
type Config struct {
	// Name sets these locks apart: their keys start with lock:<Name>:. It holds
	// letters, digits, '_', '.' and '-'.
	Name string
	// TTL is the length of a lease, which is renewed while the lock is held. It is how
	// long a dead holder blocks others, and about how long a live one outlasts an
	// outage. After a failover, an instance that does not answer holds up every
	// acquisition for this long. Give all instances the same. The default is 10 seconds,
	// and the least is 100 ms.
	TTL time.Duration
	// MinReplicas makes an acquisition or a renewal count only once so many replicas
	// have it. The default waits for all that are attached, and a negative number for none.
	MinReplicas int
	// AllowEviction accepts a Redis with a maxmemory and an allkeys-* policy, which can
	// evict a held lock and so admit a second holder. By default, acquisitions fail there.
	AllowEviction bool
	// RedisTimeout bounds one Redis call. The default is two seconds.
	RedisTimeout time.Duration
	// Logger gets lost locks and changes of state. By default, warnings
	// and errors go to slog.Default.
	Logger *slog.Logger
	// MeterProvider gets the figures of Stats as metrics, and latencies as histograms. The default reports none.
	MeterProvider metric.MeterProvider
}

// complete fills in the defaults and checks every field.
func (c *Config) complete() error {
	c.Name = strings.Clone(c.Name)
	ttl := settings.Duration("TTL", &c.TTL, 10*time.Second)
	if c.TTL < minTTL {
		ttl = fmt.Errorf("TTL is %v; it must be at least %v", c.TTL, minTTL)
	}
	c.TTL = c.TTL.Truncate(time.Millisecond) // as Redis will count it
	return errors.Join(ttl,
		settings.Name("Name", c.Name),
		settings.MinReplicas(c.MinReplicas),
		settings.Duration("RedisTimeout", &c.RedisTimeout, 2*time.Second),
	)
}

// placeLasts is how long a waiter keeps its place after a poll.
func (c *Config) placeLasts() time.Duration { return min(c.TTL, 2*time.Second) }
