// Package region carries a cache's invalidations to the Redis of other regions, behind the caller's back.
//
// What has not arrived is kept in memory, and would go with the process. So an instance that
// owes a region anything says so in its own Redis, and another takes the debt over if it stops.
package region

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/shopcache/shopcache/cache/internal/entry"
	"github.com/shopcache/shopcache/internal/redis/pipeline"
	"github.com/shopcache/shopcache/internal/service"
)

// Config describes Regions.
type Config struct {
	Keys   entry.Keyspace
	Home   *pipeline.Pipeline
	Far    []Far
	Again  time.Duration // InvalidateAgain
	Logger *slog.Logger
}

// Regions is one instance's way to all other regions. No method blocks, and a nil one has no regions.
type Regions struct {
	each  []*region
	debts *debts
}

// Start returns Regions that work until the owner stops, or nil if there are none.
func Start(owner *service.Service, cfg Config) *Regions {
	if len(cfg.Far) == 0 {
		return nil
	}
	rs := &Regions{}
	for _, far := range cfg.Far {
		rs.each = append(rs.each, startRegion(owner, far, cfg.Keys.Prefix(), cfg.Again))
	}
	rs.debts = startDebts(owner, cfg, rs)
	return rs
}

// Keys has the ids invalidated in every region.
func (rs *Regions) Keys(ids []string) {
	if rs == nil || len(ids) == 0 {
		return
	}
	for _, r := range rs.each {
		r.post(&r.keys, ids...)
	}
	rs.debts.incur()
}

// Clear is Keys for all ids with the given start.
func (rs *Regions) Clear(start string) {
	if rs == nil {
		return
	}
	for _, r := range rs.each {
		r.post(&r.clears, start)
	}
	rs.debts.incur()
}

// Owed reports whether something is left to send to a region.
func (rs *Regions) Owed() bool { return rs != nil && slices.ContainsFunc(rs.each, (*region).owed) }

// AwaitSafe returns once what was posted before would outlive this process: the regions
// have it, or this region's Redis has a note of the debt.
func (rs *Regions) AwaitSafe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, noteWithin)
	defer cancel()
	if !service.Until(ctx, func() bool { return !rs.Owed() || rs.debts.standing.Load() }) {
		return errors.New("what other regions are owed could not be noted")
	}
	return nil
}

// Lags returns for each region how long its oldest undelivered invalidation has waited.
func (rs *Regions) Lags() []time.Duration {
	if rs == nil {
		return nil
	}
	lags := make([]time.Duration, len(rs.each))
	for i, r := range rs.each {
		if oldest, _ := r.status(); !oldest.IsZero() {
			lags[i] = max(time.Since(oldest), 1)
		}
	}
	return lags
}
