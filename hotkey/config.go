package hotkey

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"strings"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/shopcache/shopcache/internal/settings"
)

const minSlice = 10 * time.Millisecond

// Config describes a Detector. A field left at zero takes its default.
type Config struct {
	// Name is shared by the instances whose counts add up, and is required with a
	// client. It holds letters, digits, '_', '.' and '-'. Instances add up only if they
	// also share Window and Slices.
	Name string
	// Window is the span over which hits are counted, rounded down so that a slice is
	// whole milliseconds. The default is five seconds.
	Window time.Duration
	// Slices is the number of steps in which the window slides: up to 100, of at least
	// 10 ms each. The default is 10.
	Slices int
	// Threshold is the hits in a window, over all instances, that make a key hot. It
	// cools below three quarters of that. The default is 5,000.
	Threshold int64
	// OnHot and OnCool are called one at a time, on every instance. While one runs,
	// further changes are merged, so a key that turns hot and cools again may be missed,
	// and the Count that OnCool gets may be 0.
	// A panic in one is logged with its stack, once until that callback has returned again.
	OnHot, OnCool func(Entry)
	// RankingHalfLife is the time in which a count in the Ranking halves. The default is an hour.
	RankingHalfLife time.Duration
	// RedisTimeout bounds one Redis call. The default is two seconds. Whatever it is, the
	// exchange of a slice's counts is given up after three quarters of a slice.
	RedisTimeout time.Duration
	// Logger gets changes of state. By default, warnings
	// and errors go to slog.Default.
	Logger *slog.Logger
	// MeterProvider gets the figures of Stats as metrics. The default reports none.
	MeterProvider metric.MeterProvider
}

// Entry is a key and its hits.
type Entry struct {
	Key   string
	Count int64
}

// complete fills in the defaults and checks every field.
func (c *Config) complete(shared bool) error {
	c.Name = strings.Clone(c.Name)
	err := errors.Join(
		settings.Duration("Window", &c.Window, 5*time.Second),
		settings.Count("Slices", &c.Slices, 10, 100),
		settings.Count("Threshold", &c.Threshold, 5000, math.MaxInt64/4),
		settings.Duration("RedisTimeout", &c.RedisTimeout, 2*time.Second),
	)
	if err == nil && c.slice() < minSlice {
		err = fmt.Errorf("a Window of %v in %d Slices gives steps under %v", c.Window, c.Slices, minSlice)
	}
	if !shared && c.RankingHalfLife != 0 {
		err = errors.Join(err, errors.New("RankingHalfLife is set, but a ranking needs a client"))
	}
	if shared || c.Name != "" {
		err = errors.Join(err, settings.Name("Name", c.Name))
	}
	return errors.Join(err, settings.Duration("RankingHalfLife", &c.RankingHalfLife, time.Hour))
}

func (c *Config) slice() time.Duration {
	return (c.Window / time.Duration(c.Slices)).Truncate(time.Millisecond)
}
