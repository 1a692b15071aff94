package audit

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/shopcache/shopcache/hotkey"
	"github.com/shopcache/shopcache/internal/settings"
)

const maxSize = 1 << 40

// Config describes an audit. A field left at zero takes its default.
type Config struct {
	// KeysPerSecond bounds the scan, over all primaries. Most keys cost two small
	// commands. The default is 10,000.
	KeysPerSecond int
	// WarnSize is the size in bytes above which a key gets a warning. The default is
	// 10 KiB, or MaxSize if that is less.
	WarnSize int64
	// MaxSize is the size in bytes above which a key is serious, and a cache entry is
	// oversized. The default is 1 MiB.
	MaxSize int64
	// MaxBacklog is that of your stock.Config. The default is the same five million.
	MaxBacklog int64
	// SavedCarts names the cart stores that have a Database, which Redis does not show.
	// The others lose their carts in a restart without persistence.
	SavedCarts []string
	// CachesOnly says that this Redis is not meant for stock, locks or carts, so that Report.Sale asks
	// for no replica, persistence or eviction policy. It is ignored if Redis has such keys.
	CachesOnly bool
	// AppUser is the application's user in Redis. Its ACL is checked on each primary, with
	// ACL DRYRUN, for every part of the library that has keys there, and for an outbox in the Database.
	// What only a follower lacks is a warning, since it may log in as another user.
	AppUser string
	// Database has the tables of a ledger or an outbox, which are then checked too. It is only read.
	Database *sql.DB
	// PlannedEntries asks for the memory that so many cache entries would need.
	PlannedEntries int64
	// Sample finds hot keys beside those of the Detectors' rankings. It is called once,
	// before the scan, and usually calls [hotkey.Sample]. Its error is listed as not checked.
	Sample func(ctx context.Context) ([]hotkey.Entry, error)

	// SetTTL gives 24 hours, ±10%, to each key under cache: that has no TTL.
	SetTTL bool
	// DropOversized removes the keys under cache: that are over MaxSize.
	DropOversized bool
	// Shed removes keys under cache: from a primary whose memory is above 85%, until
	// it is at 75%. It spares the keys of every ranking and of the Sample.
	Shed bool
	// Preview reports what the repairs would do, and changes nothing.
	Preview bool

	// RedisTimeout bounds one Redis call, and the reading of the Database. A journal's consumer has as
	// long to show that it is running. So has an instance that owes other regions invalidations, but
	// at least three seconds. The default is five seconds.
	RedisTimeout time.Duration
	// Progress is called after each page of keys, on Run's goroutine. The total is an
	// estimate, never below done, and it grows when shedding starts.
	Progress func(done, total int64)
}

// complete fills in the defaults and checks every field.
func (c *Config) complete() error {
	problems := []error{
		settings.Count("KeysPerSecond", &c.KeysPerSecond, 10_000, 10_000_000),
		settings.Count("MaxSize", &c.MaxSize, 1<<20, maxSize),
		settings.Count("WarnSize", &c.WarnSize, min(10<<10, c.MaxSize), maxSize),
		settings.Count("MaxBacklog", &c.MaxBacklog, 5_000_000, 1_000_000_000_000),
		settings.Count("PlannedEntries", &c.PlannedEntries, 0, 1_000_000_000_000),
		settings.Duration("RedisTimeout", &c.RedisTimeout, 5*time.Second),
	}
	if c.MaxSize > 0 && c.WarnSize > c.MaxSize {
		problems = append(problems, fmt.Errorf("WarnSize is %d; it must not be above MaxSize, %d", c.WarnSize, c.MaxSize))
	}
	if c.Preview && !c.SetTTL && !c.DropOversized && !c.Shed {
		problems = append(problems, errors.New("there is no repair to Preview; set SetTTL, DropOversized or Shed"))
	}
	for _, name := range c.SavedCarts {
		problems = append(problems, settings.Name("a name in SavedCarts", name))
	}
	return errors.Join(problems...)
}
