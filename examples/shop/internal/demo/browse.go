package demo

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shopcache/shopcache/examples/shop/internal/backend"
	"github.com/shopcache/shopcache/examples/shop/internal/report"
)

const (
	browseRequests = 20_000
	shoppers       = 8   // each sends its next request when the last is answered
	skew           = 1.2 // the exponent of the Zipf distribution over products
	listingSize    = 8
	deadLinks      = 50
	firstDeadLink  = 1 << 40
)

// request is one step of the traffic.
type request func(ctx context.Context, v visitor) error

// browsing is what one pass over the traffic measured.
type browsing struct {
	tally
	queries   int64
	latencies []time.Duration
}

// browse sends the same everyday traffic to the shop without and with the cache.
func browse(ctx context.Context, s *stage) (report.Section, error) {
	requests := planTraffic(browseRequests)
	without, err := s.send(ctx, "Browsing without the cache", s.uncached, requests)
	if err != nil {
		return report.Section{}, err
	}
	with, err := s.send(ctx, "Browsing with the cache", s.cached, requests)
	if err != nil {
		return report.Section{}, err
	}

	// This is the first scenario, so the counters hold nothing else.
	var local, redis, filtered, missed int64
	for _, instance := range s.instances {
		stats := instance.Shop.Stats().Prices
		local += stats.LocalHits
		redis += stats.RedisHits + stats.StaleHits
		filtered += stats.Filtered
		missed += stats.Misses
	}
	lookups := local + redis + filtered + missed

	notes := with.notes()
	if s.Redis.Embedded() || s.Database.Embedded() {
		notes = append(notes, "Embedded SQLite has no network to cross and miniredis is slow: compare times with -redis and -mysql.")
	}
	return report.Section{
		Title: fmt.Sprintf("Browsing: %s skewed requests for %s products, from an empty cache",
			report.Count(len(requests)), report.Count(backend.Products)),
		Columns: []string{"without cache", "with cache"},
		Rows: []report.Row{
			{"database queries for reads", report.Count(without.queries), report.Count(with.queries)},
			{"products found in memory", "-", report.Percent(local, lookups)},
			{"products found in Redis", "-", report.Percent(redis, lookups)},
			{"products ruled out by the filter", "-", report.Percent(filtered, lookups)},
			{"products left to the database", "-", report.Percent(missed, lookups)},
			{"p50", report.Percentile(without.latencies, 50), report.Percentile(with.latencies, 50)},
			{"p99", report.Percentile(without.latencies, 99), report.Percentile(with.latencies, 99)},
			{"old prices seen after a change", report.Count(without.old()), report.Count(with.old())},
		},
		Notes:    notes,
		Promises: with.promises(),
	}, nil
}

// planTraffic returns the same n requests on every run.
func planTraffic(n int) []request {
	random := rand.New(rand.NewPCG(1, 2))
	zipf := rand.NewZipf(random, skew, 1, backend.Products-1)
	product := func() int64 { return int64(zipf.Uint64()) + 1 }

	requests := make([]request, n)
	for i := range requests {
		instance, id := random.IntN(instanceCount), product()
		switch percent := random.IntN(100); {
		case percent < 1:
			route, cents := priceRoute(random.IntN(2)), 100+random.Int64N(900)
			requests[i] = func(ctx context.Context, v visitor) error {
				_, _, err := v.setPrice(ctx, instance, route, id, cents)
				return err
			}
		case percent < 3:
			unknown := firstDeadLink + random.Int64N(deadLinks)
			requests[i] = func(ctx context.Context, v visitor) error { return v.viewUnknown(ctx, instance, unknown) }
		case percent < 5:
			ids := []int64{id}
			for len(ids) < listingSize {
				ids = append(ids, product())
			}
			requests[i] = func(ctx context.Context, v visitor) error { return v.list(ctx, instance, ids) }
		case percent < 8:
			requests[i] = func(ctx context.Context, v visitor) error {
				_, err := v.quote(ctx, instance, id)
				return err
			}
		default:
			requests[i] = func(ctx context.Context, v visitor) error {
				_, err := v.view(ctx, instance, id)
				return err
			}
		}
	}
	return requests
}

// send shares the requests among the shoppers and times each.
func (s *stage) send(ctx context.Context, step string, f fleet, requests []request) (browsing, error) {
	progress := report.StartProgress(s.Progress, step, len(requests))
	defer progress.Finish()

	v := newVisitor(f)
	latencies := make([]time.Duration, len(requests))
	queriesBefore := s.products.reads.Load()
	var taken atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for range shoppers {
		group.Go(func() error {
			for {
				i := int(taken.Add(1)) - 1
				if i >= len(requests) {
					return nil
				}
				began := time.Now()
				if err := requests[i](ctx, v); err != nil {
					return err
				}
				latencies[i] = time.Since(began)
				progress.Advance()
			}
		})
	}
	err := group.Wait()
	return browsing{v.audit.tally, s.products.reads.Load() - queriesBefore, latencies}, err
}
