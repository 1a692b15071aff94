// Package report holds what the parts of one cache count and log.
package report

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/shopcache/shopcache/internal/counter"
	"github.com/shopcache/shopcache/internal/metrics"
	"github.com/shopcache/shopcache/internal/settings"
)

// Counts are the running totals behind cache.Stats.
type Counts struct {
	LocalHits                              counter.Striped
	RedisHits, StaleHits, Filtered, Misses atomic.Int64

	Loads, LoadErrors, LoadTime, Overloads   atomic.Int64
	RefusedFills, Undecodable, Invalidations atomic.Int64
	Fallbacks, ReplicaReads, Refreshes       atomic.Int64
	Oversized, MemoryOnly, Checked, Differed atomic.Int64

	EarlyAnswers, BatchedMisses, RestedLoads, Lengthened atomic.Int64
	CheckedHits, WrongHits                               atomic.Int64
}

// Reporter is shared by the parts of one cache. It is safe for concurrent use.
type Reporter struct {
	Counts Counts
	Logger *slog.Logger
	// Reads are the calls that go beyond process memory, and Loads those of the source.
	Reads, Loads metrics.Latency

	traces bool
	alarms alarms
}

// New returns the Reporter of the named cache. With a nil logger it traces nothing,
// and warnings go to the default logger.
func New(logger *slog.Logger, name string) *Reporter {
	r := &Reporter{Logger: settings.Logger(logger, "cache", name), traces: logger != nil}
	for _, kind := range []*rate.Sometimes{&r.alarms.panics, &r.alarms.hiddenFailures, &r.alarms.refusals, &r.alarms.oversizes} {
		kind.Interval = time.Minute
	}
	return r
}

// About returns the Reporter of a part that counts for itself and traces nothing. Its log has the attributes.
func (r *Reporter) About(attributes ...any) *Reporter {
	return &Reporter{Logger: r.Logger.With(attributes...)}
}

// Trace logs one step of a key at debug level.
func (r *Reporter) Trace(ctx context.Context, step, id, result string) {
	if r.Tracing(ctx) {
		r.Logger.LogAttrs(ctx, slog.LevelDebug, step, slog.String("key", id), slog.String("result", result))
	}
}

// Tracing reports whether Trace would log.
func (r *Reporter) Tracing(ctx context.Context) bool {
	return r.traces && r.Logger.Enabled(ctx, slog.LevelDebug)
}
