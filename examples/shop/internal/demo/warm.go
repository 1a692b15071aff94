package demo

import (
	"context"
	"fmt"
	"slices"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/examples/shop/internal/report"
)

const (
	warmedCount   = 1000 // the first products, with those on sale among them
	warmedPerPage = 50
)

// warmUp fills an empty cache from one instance, and reads it all on the other.
func warmUp(ctx context.Context, s *stage) (report.Section, error) {
	progress := report.StartProgress(s.Progress, "Warming up for the sale", warmedCount)
	defer progress.Finish()
	if err := s.emptyCache(ctx); err != nil {
		return report.Section{}, err
	}
	ids := idRange(1, warmedCount)
	each := func(yield func(int64, error) bool) {
		for _, id := range ids {
			if !yield(id, nil) {
				return
			}
		}
	}

	before := s.products.reads.Load()
	warmed, err := s.instances[0].Shop.Catalog.Warm(ctx, each, func(so cache.Warmed) { progress.Reach(so.Loaded + so.Skipped) })
	if err != nil {
		return report.Section{}, fmt.Errorf("warm the cache: %w", err)
	}
	after := s.products.reads.Load()
	v := newVisitor(s.cached)
	for page := range slices.Chunk(ids, warmedPerPage) {
		if err := v.list(ctx, 1, page); err != nil {
			return report.Section{}, err
		}
	}
	return report.Section{
		Title: fmt.Sprintf("Warm-up: %s prices before the sale, from an empty cache", report.Count(warmedCount)),
		Rows: []report.Row{
			{"prices loaded", report.Count(warmed.Loaded)},
			{"queries that it took", report.Count(after - before)},
		},
		Promises: []report.Promise{none("the other instance finds them all cached", s.products.reads.Load()-after, "queries")},
	}, nil
}
