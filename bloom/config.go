package bloom

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"strings"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/bits-and-blooms/bloom/v3"

	"github.com/shopcache/shopcache/internal/settings"
)

// Config describes a Filter. A field left at zero takes its default.
type Config struct {
	// Name sets the filter's keys apart, and is required with a client. It holds
	// letters, digits, '_', '.' and '-'.
	Name string
	// Capacity is required. It counts the keys of a Rebuild and every new one added
	// until the next. Past it, false positives grow, and from 5% past it each instance
	// warns once. The size is stored with the filter: a Rebuild uses the Config of the
	// instance that runs it.
	Capacity int
	// FalsePositiveRate is the share of absent keys that get "maybe", from 1e-9 to
	// 0.5. The default is 0.01, which takes 1.2 bytes a key. A filter may take 256 MiB.
	FalsePositiveRate float64
	// MinReplicas makes an Add or a Rebuild count only once so many replicas have it. The
	// default waits for all that are attached, and a negative number for none.
	MinReplicas int
	// RedisTimeout bounds one Redis call. The default is two seconds.
	RedisTimeout time.Duration
	// Logger gets changes of state, and a warning past Capacity. By default,
	// warnings and errors go to slog.Default.
	Logger *slog.Logger
	// MeterProvider gets the figures of Stats as metrics, and latencies as histograms. The default reports none.
	MeterProvider metric.MeterProvider
}

// complete fills in the defaults, checks every field, and returns the shape that they ask for.
func (c *Config) complete(shared bool) (geometry, error) {
	c.Name = strings.Clone(c.Name)
	err := errors.Join(settings.Duration("RedisTimeout", &c.RedisTimeout, 2*time.Second), settings.MinReplicas(c.MinReplicas))
	if shared || c.Name != "" {
		err = errors.Join(err, settings.Name("Name", c.Name))
	}
	rate := cmp.Or(c.FalsePositiveRate, 0.01)
	if c.Capacity < 1 {
		return geometry{}, errors.Join(err, fmt.Errorf("the Capacity is %d; it must be at least 1", c.Capacity))
	}
	if math.IsNaN(rate) || rate < 1e-9 || rate > 0.5 {
		return geometry{}, errors.Join(err, fmt.Errorf("FalsePositiveRate is %v; it must be between 1e-9 and 0.5", rate))
	}
	// Estimated for a million keys and scaled, since the true size may fit no integer.
	const sample = 1_000_000
	sampleBits, hashes := bloom.EstimateParameters(sample, rate)
	bits := math.Ceil(float64(sampleBits) / sample * float64(c.Capacity))
	if bits > maxBits {
		return geometry{}, errors.Join(err, fmt.Errorf("a Capacity of %d at a FalsePositiveRate of %v needs %.0f MiB; the limit is %d MiB",
			c.Capacity, rate, math.Ceil(bits/8/(1<<20)), maxBits/8>>20))
	}
	return geometry{bits: (max(uint64(bits), minBits) + 63) &^ 63, hashes: uint64(hashes), capacity: uint64(c.Capacity)}, err
}
