package demo

import (
	"context"
	"fmt"
	"net/http"

	"github.com/shopcache/shopcache/examples/shop/bakery"
	"github.com/shopcache/shopcache/examples/shop/internal/report"
)

const (
	crawledIDs     = 100_000
	idsPerCrawl    = 20
	firstCrawledID = 1_000_000
	// crawlsAtOnce is small for miniredis's sake. Behind a long queue of its scripts, heartbeats
	// come late on a busy machine, and a filter that misses those lets everything through.
	crawlsAtOnce = 4
	// mostLetThrough leaves room for chance above the filter's 1%.
	mostLetThrough = crawledIDs * 12 / 1000
)

// crawl asks for unknown IDs, each of them once, so that caching "not found" is of no use.
func crawl(ctx context.Context, s *stage) (report.Section, error) {
	const requests = crawledIDs / idsPerCrawl
	progress := report.StartProgress(s.Progress, "Crawler", requests)
	defer progress.Finish()
	if err := s.awaitReady(ctx); err != nil { // until then a filter lets everything through
		return report.Section{}, err
	}

	before := s.products.ids.Load()
	err := inGroups(ctx, crawlsAtOnce, requests, func(ctx context.Context, i int) error {
		defer progress.Advance()
		path := listingPath(idRange(firstCrawledID+int64(i)*idsPerCrawl, idsPerCrawl))
		found, _, err := call[map[int64]bakery.Product](ctx, s.cached[i%len(s.cached)], http.MethodGet, path, "", http.StatusOK)
		if len(found) > 0 {
			return fmt.Errorf("the crawler's IDs must be unknown, but %s has products", path)
		}
		return err
	})
	reached := s.products.ids.Load() - before
	return report.Section{
		Title: fmt.Sprintf("Crawler: %s distinct unknown IDs, %d in each request", report.Count(crawledIDs), idsPerCrawl),
		Rows:  []report.Row{{"IDs that reached the database", report.Count(reached)}},
		Promises: []report.Promise{{
			Claim:    "the filter lets about 1% through",
			Evidence: report.Percent(reached, crawledIDs),
			Kept:     reached <= mostLetThrough,
		}},
	}, err
}

func idRange(first int64, count int) []int64 {
	ids := make([]int64, count)
	for i := range ids {
		ids[i] = first + int64(i)
	}
	return ids
}
