// Package metrics reports a package's Stats through OpenTelemetry. Counters and gauges
// are read when the provider collects, so counting costs no more than for Stats.
// Only a Latency is recorded as it happens.
package metrics

import (
	"context"
	"errors"
	"fmt"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/shopcache/shopcache/internal/service"
)

const scope = "github.com/shopcache/shopcache/"

// Source describes what one Loader, Store, Locker, Filter or Detector reports.
type Source[S any] struct {
	Package string // instruments are named shopcache.<Package>.<instrument>
	Name    string // the label "name" of every series
	Stats   func() S
	// Describe names every instrument, also for a zero S, and gives its values.
	Describe   func(S, *Report)
	Histograms []Histogram
}

// Register reports until the owner stops. Without a provider it does nothing.
func Register[S any](owner *service.Service, provider metric.MeterProvider, source Source[S]) error {
	if provider == nil {
		return nil
	}
	declared := &Report{
		meter:       provider.Meter(scope + source.Package),
		prefix:      "shopcache." + source.Package + ".",
		instruments: map[string]metric.Float64Observable{},
	}
	var zero S
	source.Describe(zero, declared)
	for _, histogram := range source.Histograms {
		declared.connect(histogram, source.Name)
	}
	var all []metric.Observable
	for _, instrument := range declared.instruments {
		all = append(all, instrument)
	}
	registration, err := declared.meter.RegisterCallback(func(_ context.Context, observer metric.Observer) error {
		source.Describe(source.Stats(), &Report{instruments: declared.instruments, observer: observer, name: source.Name})
		return nil
	}, all...)
	stop := func() {
		if registration != nil {
			_ = registration.Unregister() // the provider reports its own failures
		}
	}
	if err = errors.Join(declared.err, err); err != nil {
		stop()
		return fmt.Errorf("MeterProvider: %w", err)
	}
	owner.OnStop(stop)
	return nil
}

// Report takes the values of one collection. The first has no observer, and creates the instruments.
type Report struct {
	meter       metric.Meter
	prefix      string
	instruments map[string]metric.Float64Observable
	err         error

	observer metric.Observer
	name     string
}

// Counter names a total that only grows. The unit is "s", "By" or empty.
func (r *Report) Counter(name, unit, help string) Instrument {
	if r.observer == nil {
		instrument, err := r.meter.Float64ObservableCounter(r.prefix+name, metric.WithUnit(unit), metric.WithDescription(help))
		r.instruments[name], r.err = instrument, errors.Join(r.err, err)
	}
	return Instrument{r, r.instruments[name]}
}

// Gauge names a present level.
func (r *Report) Gauge(name, unit, help string) Instrument {
	if r.observer == nil {
		instrument, err := r.meter.Float64ObservableGauge(r.prefix+name, metric.WithUnit(unit), metric.WithDescription(help))
		r.instruments[name], r.err = instrument, errors.Join(r.err, err)
	}
	return Instrument{r, r.instruments[name]}
}

// Instrument takes the values of one counter or gauge.
type Instrument struct {
	report     *Report
	observable metric.Float64Observable
}

// Is gives the only value.
func (i Instrument) Is(n int64) { i.observe(float64(n)) }

// IsFloat gives the only value, such as seconds or a share.
func (i Instrument) IsFloat(x float64) { i.observe(x) }

// IsTrue gives 1 or 0.
func (i Instrument) IsTrue(holds bool) {
	var n int64
	if holds {
		n = 1
	}
	i.Is(n)
}

// By gives the value of one series. The label's values must be few, and never a user's key.
func (i Instrument) By(label, value string, n int64) Instrument {
	i.observe(float64(n), attribute.String(label, value))
	return i
}

func (i Instrument) observe(x float64, labels ...attribute.KeyValue) {
	if r := i.report; r.observer != nil {
		r.observer.ObserveFloat64(i.observable, x, metric.WithAttributes(append(labels, attribute.String("name", r.name))...))
	}
}

// Safety names the counts that every package keeps of its defences against lost writes.
func (r *Report) Safety(lostWrites, rollCalls, replicaTimeouts int64) {
	r.Counter("lost_writes", "", "Times that Redis was found to have lost this instance's writes.").Is(lostWrites)
	r.Counter("roll_calls", "", "Pauses after a failover, a restart or a wipe, while the instances checked for losses.").Is(rollCalls)
	r.Counter("replica_timeouts", "", "Batches of writes that did not reach the replicas in time.").Is(replicaTimeouts)
}
