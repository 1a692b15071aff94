package outbox

import (
	"cmp"
	"errors"
	"log/slog"
	"strings"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/shopcache/shopcache/internal/settings"
)

// Config describes an Outbox. The zero value works.
type Config struct {
	// Name is shared by the Outboxes that do each other's work. Their key in Redis is
	// outbox:<Name>:home. The default is "default".
	Name string
	// RedisTimeout and MinReplicas mean what they do in cache.Config. They apply to the
	// caches that have no Loader in this process. The others go by their Loader's.
	RedisTimeout time.Duration
	MinReplicas  int
	// Logger gets changes of state, such as losing the database. By default, warnings and errors go to slog.Default.
	Logger *slog.Logger
	// MeterProvider gets the figures of Stats as metrics. The default reports none.
	MeterProvider metric.MeterProvider
}

// complete fills in the defaults and checks every field.
func (c *Config) complete() error {
	c.Name = strings.Clone(cmp.Or(c.Name, "default"))
	return errors.Join(
		settings.Name("Name", c.Name),
		settings.MinReplicas(c.MinReplicas),
		settings.Duration("RedisTimeout", &c.RedisTimeout, 500*time.Millisecond),
	)
}
