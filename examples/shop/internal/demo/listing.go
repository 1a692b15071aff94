package demo

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shopcache/shopcache/examples/shop/bakery"
	"github.com/shopcache/shopcache/examples/shop/internal/report"
)

const (
	listingRounds = 20

	slowPages = 8
	slowTTL   = 300 * time.Millisecond
	// The database answers nothing for shortestStall, and then for as long as a
	// shopper still waits, up to longestStall. So a busy machine breaks no promise.
	shortestStall = time.Second
	longestStall  = 5 * time.Second
)

// openPage opens a page of the listing.
func (v visitor) openPage(ctx context.Context, instance int, page int64) ([]bakery.Tile, error) {
	r := read{instance: instance, began: time.Now()}
	tiles, _, err := call[[]bakery.Tile](ctx, v.fleet[instance], http.MethodGet, fmt.Sprintf("/listing/%d", page), "", http.StatusOK)
	if err == nil && len(tiles) != bakery.PageSize {
		err = fmt.Errorf("page %d of the listing has %d products", page, len(tiles))
	}
	for _, tile := range tiles {
		v.audit.check(r, tile.Product)
	}
	return tiles, err
}

// followListing changes prices on a page that both instances hold, and looks at the page.
func followListing(ctx context.Context, s *stage) (report.Section, error) {
	progress := report.StartProgress(s.Progress, "Changing prices in the listing", listingRounds)
	defer progress.Finish()
	v := newVisitor(s.cached)
	var lags []time.Duration
	for round := range listingRounds {
		lag, err := v.changeTile(ctx, round)
		if err != nil {
			return report.Section{}, err
		}
		lags = append(lags, lag)
		progress.Advance()
		if lag > bakery.LocalTTL {
			break // one such wait says enough
		}
	}
	longest := report.Percentile(lags, 100)
	return report.Section{
		Title:   fmt.Sprintf("Listing: %d price changes on a cached page, which no code invalidates", len(lags)),
		Columns: []string{"p50", "longest"},
		Rows:    []report.Row{{"until both instances showed it", report.Percentile(lags, 50), longest}},
		Notes:   v.audit.notes(),
		Promises: []report.Promise{
			{Claim: "an instance's listing has its own changes", Evidence: v.audit.own.String(), Kept: v.audit.own.old == 0},
			{
				Claim:    fmt.Sprintf("the other instance's listing follows within %v", bakery.LocalTTL),
				Evidence: "at most " + longest,
				Kept:     v.audit.longestLag <= bakery.LocalTTL,
			},
		},
	}, nil
}

// changeTile changes a product of page 1, and returns how long it took to show on both instances.
func (v visitor) changeTile(ctx context.Context, round int) (lag time.Duration, err error) {
	writer, position := round%2, round%bakery.PageSize
	for instance := range v.fleet {
		if _, err := v.openPage(ctx, instance, 1); err != nil {
			return 0, err
		}
	}
	changed, _, err := v.setPrice(ctx, writer, priceRoute(round/2%2), int64(position)+1, 2000+int64(round))
	if err != nil {
		return 0, err
	}
	changedAt := time.Now()
	for _, instance := range []int{writer, 1 - writer} {
		for {
			overdue := time.Since(changedAt) > bakery.LocalTTL
			tiles, err := v.openPage(ctx, instance, 1)
			if err != nil {
				return 0, err
			}
			if tiles[position].Revision >= changed.Revision || overdue {
				break
			}
			time.Sleep(time.Millisecond)
		}
	}
	return time.Since(changedAt), nil
}

// rideOutSlowness lets some pages of the listing expire, changes a price on one more,
// and opens them all while the database stalls.
func rideOutSlowness(ctx context.Context, usual *stage) (_ report.Section, err error) {
	progress := report.StartProgress(usual.Progress, "A slow database", slowPages)
	defer progress.Finish()
	s, err := usual.withPriceTTL(ctx, slowTTL)
	defer func() { err = errors.Join(err, s.close()) }()
	if err != nil {
		return report.Section{}, err
	}
	const changedPage = slowPages + 1
	v := newVisitor(s.cached)
	if err := v.leaveStalePages(ctx, changedPage); err != nil {
		return report.Section{}, err
	}

	stall, endStall := context.WithTimeout(ctx, longestStall)
	defer endStall()
	defer s.products.holdReads(func() { <-stall.Done() })()
	began := time.Now()
	var (
		changed, expired errgroup.Group
		changedTook      time.Duration
		took             = make([]time.Duration, slowPages)
	)
	changed.Go(func() error {
		_, err := v.openPage(ctx, 0, changedPage)
		changedTook = time.Since(began)
		return err
	})
	for i := range took {
		expired.Go(func() error {
			defer progress.Advance()
			_, err := v.openPage(ctx, i%instanceCount, int64(i)+1)
			took[i] = time.Since(began)
			return err
		})
	}
	err = expired.Wait()
	inTime := stall.Err() == nil
	err = errors.Join(err, sleep(ctx, shortestStall-time.Since(began)))
	stalled := min(time.Since(began), longestStall)
	endStall()
	err = errors.Join(err, changed.Wait())

	return report.Section{
		Title:   fmt.Sprintf("Slow database: no query for prices is answered for %.1f s", stalled.Seconds()),
		Columns: []string{"p50", "longest"},
		Rows: []report.Row{
			{fmt.Sprintf("%d expired pages of the listing", slowPages), report.Percentile(took, 50), report.Percentile(took, 100)},
			{"a page with a changed price", "-", report.Millis(changedTook)},
		},
		Promises: []report.Promise{
			{Claim: "expired pages are served meanwhile", Evidence: "the last after " + report.Percentile(took, 100), Kept: inTime},
			none("the changed page waits for its new price", int64(v.audit.old()), "old prices"),
		},
	}, err
}

// leaveStalePages lets the first pages and their prices expire, and changes a price on the last on instance 0.
func (v visitor) leaveStalePages(ctx context.Context, last int64) error {
	for _, page := range idRange(1, int(last)) {
		if _, err := v.openPage(ctx, 0, page); err != nil {
			return err
		}
	}
	if _, _, err := v.setPrice(ctx, 0, byManyPrices, last*bakery.PageSize, 3000); err != nil {
		return err
	}
	return sleep(ctx, slowTTL*3/2)
}
