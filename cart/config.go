package cart

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/shopcache/shopcache/internal/settings"
)

// Config describes a Store. Only Name is required; any other field left at zero
// takes its default.
type Config struct {
	// Name sets the store's keys apart: they start with cart:<Name>:. It holds
	// letters, digits, '_', '.' and '-'.
	Name string
	// MaxQuantity is the most of one line, up to 10^12. The default is 99.
	MaxQuantity int64
	// MaxLines is the most lines in a cart, up to 10,000. The default is 500.
	MaxLines int
	// IdleTTL is how long a cart stays in Redis after its last read or write. The
	// default is 7 days. Give all instances the same.
	IdleTTL time.Duration
	// MaxAge is how long a cart lasts after its last write, in Redis and in the
	// database. The default is 30 days.
	MaxAge time.Duration
	// RedisTimeout bounds one Redis call. The default is two seconds.
	RedisTimeout time.Duration
	// MinReplicas is how many replicas must have a change before it succeeds. The default
	// is all that are attached, and a negative number is none. If too few confirm within
	// half of RedisTimeout, the error is ErrOutcomeUnknown. Reads do not wait.
	MinReplicas int
	// AllowEviction accepts that carts are lost on a Redis with a maxmemory and an
	// allkeys-* policy. Without it, a Store with no Database refuses to work there, and
	// one with a Database saves each change before it returns.
	AllowEviction bool

	// Database gets each changed cart in the background. Give it to all instances or to none. An owner
	// with no cart is not looked up again for ten minutes. Carts that the table refuses stay
	// in the backlog, and are tried again after the others.
	Database Database
	// FlushEvery is how often changed carts are saved. The default is one second.
	FlushEvery time.Duration
	// DatabaseTimeout bounds one call of the Database. The default is 10 seconds.
	DatabaseTimeout time.Duration

	// Logger gets changes of state, such as losing the database. By default, warnings
	// and errors go to slog.Default.
	Logger *slog.Logger
	// MeterProvider gets the figures of Stats as metrics, and latencies as histograms. The default reports none.
	MeterProvider metric.MeterProvider
}

// Database is a table of carts, with one row for each owner; package sqlcart has one. Both methods are
// called concurrently, with up to 500 carts. A call that fails is repeated for smaller
// and smaller parts, so a cart that the table refuses fails alone.
type Database interface {
	// Load returns the records of those owners that have one. It must see what Save
	// has committed, so it cannot read a lagging replica.
	Load(ctx context.Context, owners []string) ([]Record, error)
	// Save stores each record, unless its owner's row has a higher Version.
	Save(ctx context.Context, records []Record) error
}

// A Purger is a Database that can delete its old rows. The Store has it do so about
// once a minute, on one instance.
type Purger interface {
	// Purge deletes up to limit rows whose UpdatedAt is before the given time, and returns how many.
	Purge(ctx context.Context, before time.Time, limit int) (int, error)
}

// Record is a cart as a Database stores it.
type Record struct {
	Owner   string // compare it byte for byte, not by a collation that ignores case
	Version int64
	// UpdatedAt is for purging rows past MaxAge. Load need not return it.
	UpdatedAt time.Time
	// Data is ASCII text. It is empty for a deleted cart, whose row stays so that a
	// slow Save, or a Redis that goes back to an older version, cannot bring it back.
	Data string
}

// complete fills in the defaults and checks every field.
func (c *Config) complete() error {
	c.Name = strings.Clone(c.Name)
	var idle error
	if c.Database == nil && (c.FlushEvery != 0 || c.DatabaseTimeout != 0) {
		idle = errors.New("FlushEvery or DatabaseTimeout is set, but there is no Database")
	}
	return errors.Join(idle,
		settings.Name("Name", c.Name),
		settings.Count("MaxQuantity", &c.MaxQuantity, 99, maxNumber),
		settings.Count("MaxLines", &c.MaxLines, 500, maxCartLines),
		settings.Duration("IdleTTL", &c.IdleTTL, 7*24*time.Hour),
		settings.Duration("MaxAge", &c.MaxAge, 30*24*time.Hour),
		settings.Duration("RedisTimeout", &c.RedisTimeout, 2*time.Second),
		settings.MinReplicas(c.MinReplicas),
		settings.Duration("FlushEvery", &c.FlushEvery, time.Second),
		settings.Duration("DatabaseTimeout", &c.DatabaseTimeout, 10*time.Second),
	)
}
