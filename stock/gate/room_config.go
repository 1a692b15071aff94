package gate

import (
	"errors"
	"fmt"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/shopcache/shopcache/internal/settings"
	"github.com/shopcache/shopcache/stock"
	"github.com/shopcache/shopcache/stock/gate/internal/line"
	"github.com/shopcache/shopcache/stock/internal/input"
)

// RoomConfig describes a Room. Name, Store and SKU are required; any other field left
// at zero takes its default. Give all instances the same values.
type RoomConfig struct {
	// Name sets the room's keys apart: they start with gate:<Name>:r:. It holds letters,
	// digits, '_', '.' and '-'. Rooms with the same Name and SKU share one line.
	Name string
	// Store sells the SKU. It may be on another Redis. Close it after the
	// Room, or together with it in shopcache.Close.
	Store *stock.Store
	SKU   string

	// Stay is how long an admission lasts, from the ticket that first tells of it.
	// The default is two minutes.
	Stay time.Duration
	// Multiple is how many visitors may be inside for each unit that can be ordered, up
	// to 1,000. Raise it if many look without buying, or lower it if each buys several.
	// The last unit always admits one. The default is 1.
	Multiple float64
	// Patience is how long after a ticket's RetryAfter its visitor may ask, and be sure of
	// their place. One whose turn has come is awaited no longer than Stay, if that is less.
	// One who is later loses the place within about ten RetryAfters more. The default is
	// 30 seconds, and the least is two.
	Patience time.Duration
	// Opens is when admissions begin, by Redis's clock. Those who come earlier are
	// shuffled. The default is the Opens of the SKU's rules.
	Opens time.Time
	// MaxWaiting is the length of the line at which newcomers get ErrFull. The default
	// and the limit are a million.
	MaxWaiting int

	// RedisTimeout bounds one call. The default is two seconds.
	RedisTimeout time.Duration
	// Logger gets changes of state, such as losing Redis. By default warnings and
	// errors go to slog.Default.
	Logger *slog.Logger
	// MeterProvider gets the figures of Stats as metrics, and latencies as histograms. The default reports none.
	MeterProvider metric.MeterProvider
}

func (c *RoomConfig) complete() error {
	const maxWaiting, maxMultiple = 1_000_000, 1000
	problems := []error{
		settings.Name("Name", c.Name),
		input.Name("the SKU", c.SKU),
		settings.Duration("Stay", &c.Stay, 2*time.Minute),
		settings.Duration("Patience", &c.Patience, 30*time.Second),
		settings.Count("MaxWaiting", &c.MaxWaiting, maxWaiting, maxWaiting),
		settings.Duration("RedisTimeout", &c.RedisTimeout, 2*time.Second),
	}
	if c.Store == nil {
		problems = append(problems, errors.New("a Store is required"))
	}
	if c.Multiple == 0 {
		c.Multiple = 1
	}
	if inRange := c.Multiple > 0 && c.Multiple <= maxMultiple; !inRange { // NaN is in no range
		problems = append(problems, fmt.Errorf("the Multiple is %v; it must be above 0 and at most %d", c.Multiple, maxMultiple))
	}
	if c.Patience < line.MinPatience {
		problems = append(problems, fmt.Errorf("the Patience is %v; it must be at least %v", c.Patience, line.MinPatience))
	}
	c.Logger = settings.Logger(c.Logger, "room", c.Name)
	return errors.Join(problems...)
}
