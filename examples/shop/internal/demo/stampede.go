package demo

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shopcache/shopcache/examples/shop/internal/backend"
	"github.com/shopcache/shopcache/examples/shop/internal/report"
)

const (
	crowd = 200
	// slowQuery keeps the first load open while the crowd arrives. An idle
	// database would answer before there was a stampede to speak of.
	slowQuery   = 200 * time.Millisecond
	coldProduct = backend.Products
)

// stampede sends a crowd to one product that is not cached, over both instances.
func stampede(ctx context.Context, s *stage) (report.Section, error) {
	progress := report.StartProgress(s.Progress, "Stampede", 2*crowd)
	defer progress.Finish()
	if err := s.emptyCache(ctx); err != nil {
		return report.Section{}, err
	}
	defer s.products.holdReads(func() { time.Sleep(slowQuery) })()

	rush := func(f fleet) (queries int64, err error) {
		v := newVisitor(f)
		before := s.products.reads.Load()
		group, ctx := errgroup.WithContext(ctx)
		for i := range crowd {
			group.Go(func() error {
				defer progress.Advance()
				_, err := v.view(ctx, i%len(f), coldProduct)
				return err
			})
		}
		err = group.Wait()
		return s.products.reads.Load() - before, err
	}
	without, err := rush(s.uncached)
	if err != nil {
		return report.Section{}, err
	}
	with, err := rush(s.cached)
	if err != nil {
		return report.Section{}, err
	}
	return report.Section{
		Title:   fmt.Sprintf("Stampede: %d shoppers at once on a cold product, its query slowed by %v", crowd, slowQuery),
		Columns: []string{"without cache", "with cache"},
		Rows:    []report.Row{{"database queries", report.Count(without), report.Count(with)}},
		Promises: []report.Promise{{
			Claim:    "one load serves both instances",
			Evidence: fmt.Sprintf("%d for %d requests", with, crowd),
			Kept:     with == 1,
		}},
	}, nil
}
