package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"reflect"
	"time"

	"github.com/redis/rueidis"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/shopcache/shopcache/internal/settings"
)

const (
	// maxValueBytes bounds MaxValueSize, at half of what a Redis string can hold.
	maxValueBytes    = 256 << 20
	defaultLocalSize = 10_000
	defaultTTL       = 30 * time.Minute
)

// Config describes a Loader. Name and one of Load and LoadMany are required;
// any other field left at zero takes its default. Durations range from 1 ms to 10 years.
type Config[K comparable, V any] struct {
	// Name sets this cache's keys apart: they are cache:<Name>:<key>. Instances
	// with one Name share entries. It holds letters, digits, '_', '.' and '-'.
	Name string
	// Load reads one row, and returns ErrNotFound if there is none. Its ctx has
	// the first caller's values and ends after LoadTimeout. Pass it on to reads of
	// any Loader, which then use no copy from before this load, and whose invalidation
	// reaches this row too: see Untracked.
	// If LoadMany is set too, Load still gets a miss that comes alone. A nil pointer, an empty string and a zero
	// are values like any other. If a read inside it gets a stale value or a Fallback, the
	// result is returned but not cached, and a Strict read, Warm or Refresh fails.
	Load func(ctx context.Context, key K) (V, error)
	// LoadMany reads up to 250 rows, and leaves absent ones out of the map. With
	// an error, the map is ignored. Keys that Key spells alike get the same row.
	// Keys whose call has timed out, or failed twice, come in up to 16 smaller calls the next time.
	// A read inside it, or inside a commit, waits two seconds for another caller's load and
	// then goes to the source, since two batches may each wait for a key that the other holds.
	LoadMany func(ctx context.Context, keys []K) (map[K]V, error)
	// Key spells a key in at most 1,024 bytes, differently for each row. Strings,
	// integers and types with MarshalText need none.
	Key func(K) string
	// Codec encodes values for Redis. The default is encoding/json. A value that a
	// Codec cannot encode, or that a built-in one would change, is kept in memory only.
	// Such values are bounded by LocalSize or LocalBytes, or to 10,000 with the local level off.
	// JSON cannot hold unexported fields, fields tagged "-", text that is not UTF-8, or a
	// json.RawMessage that is nil or has spaces between tokens, <, > or &.
	Codec Codec[V]
	// Schema is a version of V. Raise it when V keeps its shape and changes its meaning; a new shape needs
	// nothing. Entries of another Schema or shape are misses, and invalidations reach all.
	Schema int
	// CompressAbove is the encoded size in bytes above which a value is compressed in
	// Redis. The default is 10 KiB; a negative value compresses none. Instances with
	// different settings read each other's entries.
	CompressAbove int
	// MaxValueSize is the greatest encoded size in bytes, before compression. A larger
	// value is returned, counted and logged, but cached nowhere. The default is 1 MiB.
	// It can be up to 256 MiB. An entry that decompresses to a greater size is a miss.
	MaxValueSize int
	// Clone copies a value, in place of the deep copy that each caller gets by default.
	// One written by hand is faster.
	// The default shares funcs, channels, errors held in interfaces, and handles such as a
	// *sql.DB. If a value points to another live object that goroutines change, set Clone
	// or SharedValues.
	Clone func(V) V
	// SharedValues turns copying off. Callers, Load and TTLFor then promise never to
	// change a value, or anything that it points to.
	SharedValues bool
	// Tags labels a value, so that InvalidateTags can reach it without knowing its key. Tags
	// belong to this Name, and a row that was not found has none. A value with more than
	// 4,096 tags, or 64 KiB of them, is invalidated with any tag of this Name. A value keeps the tags
	// from its load, and so does all that was built on it: Clear after a deploy that changes Tags.
	Tags func(key K, value V) []string

	// TTL is how long a value is fresh. The default is 30 minutes.
	TTL time.Duration
	// TTLFor gives a value a TTL of its own, which Jitter can only shorten. Zero
	// stands for TTL, and a negative result keeps the value out of the cache. The
	// stale periods follow it as they follow TTL. It may be called on reads too.
	TTLFor func(key K, value V) time.Duration
	// MaxTTL lets a value that is read again after its TTL, and reloads unchanged, stay fresh
	// twice as long each time, up to this. A change, an invalidation, Write, Warm or Refresh puts
	// it back at TTL. It is off by default, and leaves alone what TTLFor has given a TTL.
	// An expired value stays in Redis for as long again, five seconds at least, to be compared.
	MaxTTL time.Duration
	// NotFoundTTL is how long a missing row is remembered. The default is one
	// minute; a negative value remembers none.
	NotFoundTTL time.Duration
	// Jitter spreads expiries by this fraction, below 1. The default of 0.1 is
	// ±10%; a negative value turns it off.
	// It can make LocalTTL shorter too, but never longer.
	Jitter float64
	// StaleWhileRevalidate is how long past its TTL a value is served at once,
	// while it is refreshed behind. It is off by default.
	StaleWhileRevalidate time.Duration
	// StaleIfError is how long past its TTL a value is served if the source
	// fails, or is too slow for the caller. It is off by default.
	// It also covers ErrOverloaded and ErrResting. "Not found" is never served stale.
	StaleIfError time.Duration
	// Fallback answers a read that failed with nothing stale to serve. Its value is
	// never cached, nor is one that another Loader builds on it.
	// It is not called for ErrNotFound, for Strict reads, for reads inside this
	// Loader's loads and commits, or once the caller's ctx has ended.
	// For a load that is only slow, the cause matches context.DeadlineExceeded. If Fallback
	// then returns any error, the caller goes on waiting for the load.
	Fallback func(ctx context.Context, key K, cause error) (V, error)
	// SoftTimeout is how long a caller waits for a load when a stale value or a Fallback could
	// answer. The load goes on, and fills the cache. By default the caller waits until a fifth of
	// its time is left, or 100 ms if that is less, and with no deadline to the end.
	// After SoftTimeout, Redis has a fifth of RedisTimeout to offer a value before the Fallback is called.
	// SoftTimeout does not hurry reads inside a commit, a refresh or a Strict read's load.
	SoftTimeout time.Duration
	// InvalidateAgain repeats each invalidation after this long, and invalidates the key of
	// each Write, for a Load that reads a lagging replica of the database. It is off by default.
	// Close waits up to three seconds for repeats. Past a million waiting keys, further
	// ones become one Clear.
	InvalidateAgain time.Duration
	// Regions are clients for up to 16 other regions' Redis. Every invalidation and Write of this
	// Loader invalidates the cache of this Name there too, in the background, and adds its keys to
	// the Filter there. A call there may take two seconds, or RedisTimeout if that is longer.
	// Past 100,000 undelivered keys a region gets a Clear in their place. If this instance stops
	// with keys undelivered, another that has Regions sends that Clear.
	Regions []rueidis.Client

	// LoadTimeout bounds one call of Load or LoadMany. The default is 10 seconds.
	// A load that ignores its ctx keeps its slot under MaxLoads until it returns.
	LoadTimeout time.Duration
	// MaxLoads bounds this Loader's concurrent calls of Load and LoadMany. A load
	// waits up to a second for a slot, and then gives ErrOverloaded. The default is 128, more
	// than PostgreSQL admits by default, so bound your connection pool too.
	// It bounds background refreshes too: past it the stale value is served, and a later
	// read tries again.
	MaxLoads int
	// MaxFleetLoads bounds the concurrent loads of all instances together, which share it by
	// their need. A load waits for it within the same second as for MaxLoads. It is off by default.
	// A dead instance's part comes back within two seconds. Without Redis, an instance runs an even
	// part for the number of instances that it last saw, and at least one load; if it never saw
	// any, the whole. A read inside one of this Loader's loads counts with that load.
	MaxFleetLoads int
	// BatchWindow is how long a miss waits for others, to share one call of LoadMany with them.
	// That call's ctx has the first caller's values. If it fails, it is divided until only the callers of bad
	// keys fail. The same happens if it outlasts a tenth of LoadTimeout while one of its keys, tried alone, loads quickly.
	// It is off by default, needs LoadMany, and can be up to a second.
	BatchWindow time.Duration
	// RedisTimeout bounds one Redis call. The default is 500 ms. Reads skip a primary
	// whose round trips keep taking a fifth of it, and at least 100 ms. Above five seconds, they skip none.
	RedisTimeout time.Duration
	// MinReplicas is how many replicas must have an Invalidate, Write, Clear, SetTTL or
	// Refresh before it returns nil; otherwise it returns ErrPending. The default is all
	// that are attached, and a negative value waits for none. Reads never wait for replicas.
	MinReplicas int
	// ReplicaClient is a second client, made with rueidis's ReplicaOnly option. Keys
	// that have not changed since this instance read them from the primary are read
	// through it. Misses, leases and Strict reads stay on the primary.
	// It needs Sentinel or Cluster. The instance remembers a hash of up to 262,144 entries,
	// and takes a replica's answer only if it is that very entry.
	ReplicaClient rueidis.Client

	// LocalSize is the number of entries kept in process memory. The default is
	// 10,000; a negative value turns the local level off.
	// LocalTTL must then be unset.
	LocalSize int
	// LocalBytes bounds process memory in place of LocalSize. An entry counts as its key,
	// its encoded value and 200 bytes; the decoded value may take more or less.
	LocalBytes int64
	// LocalTTL is the longest that an entry stays in process memory, and so the
	// longest that an instance cut off from Redis can miss an invalidation. The
	// default is 30 seconds.
	LocalTTL time.Duration
	// LocalHotOnly lets only the keys that HotKeys calls hot into process memory,
	// and those that Redis cannot hold at the moment.
	LocalHotOnly bool

	// Filter answers reads of keys that have no row, with no Redis call and no load.
	// Invalidate and Write add their keys to it, and Strict reads and those inside a load
	// or commit skip it. Close it after the Loader, as shopcache.Close does.
	Filter Filter
	// HotKeys counts every read. A hot key is refreshed before it expires, by one
	// instance for all, so that no reader waits for it.
	// The refresh comes in the last fifth of the TTL, or earlier if loads are slow. If it
	// fails, readers keep the fresh value.
	HotKeys HotKeys

	// CheckShare is the fraction of hits, such as 0.001, whose entries in Redis are compared with the
	// source in the background, for Stats.WrongHits. It is off by default. As for Check, Load must give
	// equal values for an unchanged row; it gets the ctx values of the hit. An instance checks one hit
	// at a time and under twenty a second, and none while half of MaxLoads, or of its part of MaxFleetLoads, is in use.
	CheckShare float64
	// CheckGrace is how long an invalidation may take from its commit, through any outbox or follower,
	// before a checked hit counts as wrong. InvalidateAgain is added to it, and entries that expire sooner
	// are not checked. The default is a quarter of TTL, but at least 2 and at most 30 seconds.
	CheckGrace time.Duration

	// Logger gets changes of state, such as losing Redis, and at debug level each step
	// of each key. By default, warnings and errors go to slog.Default.
	Logger *slog.Logger
	// MeterProvider gets the figures of Stats as metrics, and latencies as histograms. The default reports none.
	MeterProvider metric.MeterProvider
	// TracerProvider gets a span for each Get and GetMany, which says what level answered, and one
	// for each load. A load is a child of the read that started it, which it may outlive. Other reads on
	// this instance that wait for it link to it. No span holds a key, a value or an error's text.
	// The default traces nothing.
	TracerProvider trace.TracerProvider
}

// shared returns the fields that an Invalidator has too.
func (c *Config[K, V]) shared() InvalidatorConfig {
	return InvalidatorConfig{
		Name: c.Name, Filter: c.Filter, InvalidateAgain: c.InvalidateAgain, RedisTimeout: c.RedisTimeout,
		Regions: c.Regions, MinReplicas: c.MinReplicas, Logger: c.Logger, MeterProvider: c.MeterProvider,
	}
}

// complete fills in the defaults and checks every field.
func (c *Config[K, V]) complete() error {
	shared := c.shared()
	problems := []error{shared.complete()}
	c.Name, c.RedisTimeout = shared.Name, shared.RedisTimeout
	refuse := func(format string, args ...any) { problems = append(problems, fmt.Errorf(format, args...)) }

	if c.Load == nil && c.LoadMany == nil {
		refuse("one of Load and LoadMany is required")
	}
	if c.BatchWindow != 0 && c.LoadMany == nil {
		refuse("BatchWindow needs LoadMany")
	}
	if c.BatchWindow > time.Second {
		refuse("BatchWindow is %v; it can be up to 1s", c.BatchWindow)
	}
	if ttl := cmp.Or(c.TTL, defaultTTL); c.MaxTTL > 0 && c.MaxTTL < ttl {
		refuse("MaxTTL is %v; it must not be below TTL, %v", c.MaxTTL, ttl)
	}
	if c.Codec == nil {
		c.Codec = jsonCodec[V]{}
	}
	if c.Clone != nil && c.SharedValues {
		refuse("Clone is set, but SharedValues turns copying off")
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
	if c.LocalHotOnly && (c.LocalSize < 0 || c.HotKeys == nil) {
		refuse("LocalHotOnly needs HotKeys, and a LocalSize that is not negative")
	}
	if c.LocalSize != 0 && c.LocalBytes != 0 {
		refuse("LocalSize and LocalBytes are both set; the local level has one bound")
	}
	if c.LocalSize >= 0 && c.LocalBytes == 0 {
		problems = append(problems, settings.Count("LocalSize", &c.LocalSize, defaultLocalSize, 1_000_000_000))
	}
	if c.CompressAbove >= 0 {
		problems = append(problems, settings.Count("CompressAbove", &c.CompressAbove, 10<<10, maxValueBytes))
	}
	if isNilPointer(c.TracerProvider) {
		refuse("TracerProvider is a nil pointer")
	}
	if isNilPointer(c.HotKeys) {
		refuse("HotKeys is a nil pointer")
	}
	if c.NotFoundTTL >= 0 {
		problems = append(problems, settings.Duration("NotFoundTTL", &c.NotFoundTTL, time.Minute))
	}
	return errors.Join(append(problems,
		c.completeChecks(),
		settings.Name("the Codec's name", codecName(c.Codec)),
		settings.Duration("TTL", &c.TTL, defaultTTL),
		settings.Duration("MaxTTL", &c.MaxTTL, 0),
		settings.Duration("SoftTimeout", &c.SoftTimeout, 0),
		settings.Duration("BatchWindow", &c.BatchWindow, 0),
		settings.Duration("StaleWhileRevalidate", &c.StaleWhileRevalidate, 0),
		settings.Duration("StaleIfError", &c.StaleIfError, 0),
		settings.Duration("LoadTimeout", &c.LoadTimeout, 10*time.Second),
		settings.Duration("LocalTTL", &c.LocalTTL, 30*time.Second),
		settings.Count("MaxLoads", &c.MaxLoads, 128, 1_000_000),
		settings.Count("MaxFleetLoads", &c.MaxFleetLoads, 0, 1_000_000),
		settings.Count("MaxValueSize", &c.MaxValueSize, 1<<20, maxValueBytes),
		settings.Count("LocalBytes", &c.LocalBytes, 0, 1<<40),
	)...)
}

func isNilPointer[T any](field T) bool {
	v := reflect.ValueOf(field)
	return v.Kind() == reflect.Pointer && v.IsNil()
}
