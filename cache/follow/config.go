package follow

import (
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/shopcache/shopcache/cache"
)

// Config describes a Follower. Name and Tables are required.
type Config struct {
	// Name is shared by the followers that stand in for each other, and by no others. It holds
	// letters, digits, '_', '.' and '-'. Their keys in Redis start with follow:<Name>:.
	Name string
	// Tables are the tables to follow, up to 1,000. Following another table, column
	// or cache starts afresh, with a clear.
	Tables []Table
	// InvalidateAgain repeats each invalidation after this long, up to ten minutes. If Load reads
	// a replica, set it above the worst lag. A Loader's own InvalidateAgain counts if it is longer.
	// The default is 500 ms for MySQL and MariaDB, and no second time for PostgreSQL.
	InvalidateAgain time.Duration
	// RedisTimeout bounds one Redis call. The default is five seconds. Invalidations that go
	// through a Loader of this process have its timeout.
	RedisTimeout time.Duration
	// MinReplicas is that of [cache.Config], for caches that are not open in this process.
	MinReplicas int
	// Logger gets each clear with its cause, and interruptions. By default, warnings
	// and errors go to slog.Default.
	Logger *slog.Logger
	// MeterProvider gets the figures of Stats as metrics. The default reports none.
	MeterProvider metric.MeterProvider
}

// Table says where the rows of one table are cached. It needs Name, Caches, and either Key or Map.
type Table struct {
	// Name is the table's, as name or schema.name, with no quotes.
	Name string
	// Caches are all that hold anything from the table. They are what is cleared. One that
	// is left out joins them, with a clear, when Map first names it.
	Caches []Cache
	// Key is the column that holds each cache's key: an integer, or text that is spelled
	// exactly as the cache spells it.
	Key string
	// Map returns the keys and tags that a change makes wrong, from the Refs of Caches.
	// Return a new row's key too: that is how a Filter learns of it. Map is called
	// for one row at a time, and may see a change twice. If it panics, or returns the Ref of
	// a key that would be refused, the Caches are cleared.
	Map func(Change) []cache.Ref
	// Columns are all that Map reads. Open checks that the database will send them.
	Columns []string
}

// Cache is a *cache.Loader, or in a process that reads nothing, a *cache.Invalidator.
// Its Filter learns of new rows, and its Regions hear of every change.
type Cache interface {
	TagRef(tag string) cache.Ref
}
