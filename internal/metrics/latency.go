package metrics

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

// buckets are in seconds. OpenTelemetry's own suit milliseconds, and would put nearly every call in the first.
var buckets = []float64{0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30}

// Latency takes the durations of one kind of call. It does nothing, and reads no clock,
// until Register has given it a histogram. It is safe for concurrent use.
type Latency struct{ sink atomic.Pointer[sink] }

type sink struct {
	histogram metric.Float64Histogram
	labels    []metric.RecordOption
}

// Start returns the argument for Since.
func (l *Latency) Start() time.Time {
	if l.sink.Load() == nil {
		return time.Time{}
	}
	return time.Now()
}

// Since records a call that ends now. A span in ctx can become the bucket's exemplar.
func (l *Latency) Since(ctx context.Context, began time.Time) {
	if s := l.sink.Load(); s != nil && !began.IsZero() {
		s.histogram.Record(ctx, time.Since(began).Seconds(), s.labels...)
	}
}

// Histogram names a Latency. Several may share a name, and then add up unless their labels differ.
type Histogram struct {
	latency    *Latency
	name, help string
	labels     []attribute.KeyValue
}

// As names the Latency for Register.
func (l *Latency) As(name, help string) Histogram {
	return Histogram{latency: l, name: name, help: help}
}

// By makes it one series of its histogram.
func (h Histogram) By(label, value string) Histogram {
	h.labels = []attribute.KeyValue{attribute.String(label, value)}
	return h
}

func (r *Report) connect(h Histogram, owner string) {
	histogram, err := r.meter.Float64Histogram(r.prefix+h.name,
		metric.WithUnit("s"), metric.WithDescription(h.help), metric.WithExplicitBucketBoundaries(buckets...))
	if err != nil {
		r.err = errors.Join(r.err, err)
		return
	}
	labels := attribute.NewSet(append(h.labels, attribute.String("name", owner))...)
	h.latency.sink.Store(&sink{histogram, []metric.RecordOption{metric.WithAttributeSet(labels)}})
}
