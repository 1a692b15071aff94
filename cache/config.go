package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"time"

	"github.com/shopcache/shopcache/internal/settings"
)

// Config describes a Loader. Name and one of Load and LoadMany are required;
// any other field left at zero takes its default.
type Config[K comparable, V any] struct {
	// Name sets this cache's keys apart: they are cache:<Name>:<key>. Instances
	// with one Name share entries. It holds letters, digits, '_', '.' and '-'.
	Name string
	// Load reads one row, and returns ErrNotFound if there is none. Its ctx has
	// the first caller's values and ends after LoadTimeout.
	Load func(ctx context.Context, key K) (V, error)
	// LoadMany reads up to 250 rows, and leaves absent ones out of the map. With
	// an error, the map is ignored.
	LoadMany func(ctx context.Context, keys []K) (map[K]V, error)
	// Key spells a key in at most 1,024 bytes, differently for each row. Strings,
	// integers and types with MarshalText need none.
	Key func(K) string
	// Codec encodes values for Redis. The default is encoding/json.
	Codec Codec[V]
	// Schema is to be raised when V changes shape. Entries of another Schema are
	// misses, and invalidations reach all Schemas.
	Schema int

	// TTL is how long a value is fresh. The default is 30 minutes.
	TTL time.Duration
	// NotFoundTTL is how long a missing row is remembered. The default is one
	// minute; a negative value remembers none.
	NotFoundTTL time.Duration
	// Jitter spreads expiries by this fraction, below 1. The default of 0.1 is
	// ±10%; a negative value turns it off.
	Jitter float64
	// StaleWhileRevalidate is how long past its TTL a value is served at once,
	// while it is refreshed behind. It is off by default.
	StaleWhileRevalidate time.Duration
	// StaleIfError is how long past its TTL a value is served if the source
	// fails. It is off by default.
	StaleIfError time.Duration

	// LoadTimeout bounds one call of Load or LoadMany. The default is 10 seconds.
	LoadTimeout time.Duration
	// MaxLoads bounds this Loader's concurrent calls of Load and LoadMany. A load
	// waits up to a second for a place. The default is 128.
	MaxLoads int
	// RedisTimeout bounds one Redis call. The default is 500 ms.
	RedisTimeout time.Duration

	// LocalSize is the number of entries kept in process memory. The default is
	// 10,000; a negative value turns the local level off.
	LocalSize int
	// LocalTTL is the longest that an entry stays in process memory, and so the
	// longest that an instance cut off from Redis can miss an invalidation. The
	// default is 30 seconds.
	LocalTTL time.Duration

	// Logger gets changes of state, such as losing Redis. The default logs nothing.
	Logger *slog.Logger
}

// complete fills in the defaults and checks every field.
func (c *Config[K, V]) complete() error {
	problems := []error{settings.Name("Name", c.Name)}
	refuse := func(format string, args ...any) { problems = append(problems, fmt.Errorf(format, args...)) }

	if c.Load == nil && c.LoadMany == nil {
		refuse("one of Load and LoadMany is required")
	}
	if c.Codec == nil {
		c.Codec = jsonCodec[V]{}
	}
	if c.Schema < 0 {
		refuse("Schema is %d; it must not be negative", c.Schema)
	}
	if c.Jitter >= 1 || math.IsNaN(c.Jitter) {
		refuse("Jitter is %v; it is a fraction of TTL and must be below 1", c.Jitter)
	}
	c.Jitter = max(cmp.Or(c.Jitter, 0.1), 0)
	if c.LocalSize < 0 && c.LocalTTL != 0 {
		refuse("LocalTTL is set, but a negative LocalSize turns the local level off")
	}
	if c.LocalSize >= 0 {
		problems = append(problems, settings.Count("LocalSize", &c.LocalSize, 10_000, 1_000_000_000))
	}
	if c.NotFoundTTL >= 0 {
		problems = append(problems, settings.Duration("NotFoundTTL", &c.NotFoundTTL, time.Minute))
	}
	return errors.Join(append(problems,
		settings.Name("the Codec's name", codecName(c.Codec)),
		settings.Duration("TTL", &c.TTL, 30*time.Minute),
		settings.Duration("StaleWhileRevalidate", &c.StaleWhileRevalidate, 0),
		settings.Duration("StaleIfError", &c.StaleIfError, 0),
		settings.Duration("LoadTimeout", &c.LoadTimeout, 10*time.Second),
		settings.Duration("RedisTimeout", &c.RedisTimeout, 500*time.Millisecond),
		settings.Duration("LocalTTL", &c.LocalTTL, 30*time.Second),
		settings.Count("MaxLoads", &c.MaxLoads, 128, 1_000_000),
	)...)
}

// lifetimes draws how long a new entry is fresh, and how long Redis keeps it.
// Both are zero for an entry that is not to be cached.
func (c *Config[K, V]) lifetimes(found bool) (fresh, kept time.Duration) {
	ttl, stale := c.TTL, max(c.StaleWhileRevalidate, c.StaleIfError)
	if !found {
		ttl, stale = c.NotFoundTTL, 0
	}
	if ttl < 0 {
		return 0, 0
	}
	fresh = max(time.Duration(float64(ttl)*(1+c.Jitter*(2*rand.Float64()-1))), time.Millisecond)
	return fresh, fresh + stale
}

// localLifetime draws how long an entry that is fresh for so long stays in process memory.
func (c *Config[K, V]) localLifetime(fresh time.Duration) time.Duration {
	return min(fresh, time.Duration(float64(c.LocalTTL)*(1-c.Jitter*rand.Float64())))
}
