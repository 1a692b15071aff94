package demo

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shopcache/shopcache/examples/shop/bakery"
	"github.com/shopcache/shopcache/examples/shop/internal/report"
)

const priceRounds = 96 // every mix of instance, route and race, equally often

// changePrices changes prices at the worst moments and looks at once for the
// old ones. Everyday traffic hits those moments too rarely to prove much.
func changePrices(ctx context.Context, s *stage) (report.Section, error) {
	progress := report.StartProgress(s.Progress, "Changing prices", priceRounds)
	defer progress.Finish()
	if err := s.emptyCache(ctx); err != nil {
		return report.Section{}, err
	}

	v := newVisitor(s.cached)
	var lags []time.Duration
	var waited time.Duration
	rounds := 0
	// If messages are being lost, each round waits out LocalTTL. One such wait says enough.
	for ; rounds < priceRounds && waited < bakery.LocalTTL; rounds++ {
		round := priceRound{
			visitor: v,
			id:      int64(rounds) + 1,
			writer:  rounds % 2,
			other:   1 - rounds%2,
			route:   priceRoute(rounds / 2 % 2),
		}
		prepare := round.warmUp
		if rounds/4%2 == 1 {
			prepare = func(ctx context.Context) (func() error, error) { return round.startSlowLoad(ctx, s.products) }
		}
		lag, settled, err := round.play(ctx, prepare)
		if err != nil {
			return report.Section{}, err
		}
		if settled {
			lags = append(lags, lag)
			waited += lag
		}
		progress.Advance()
	}
	return report.Section{
		Title:   fmt.Sprintf("Price changes: %d, on products held in memory or in the middle of a load", rounds),
		Columns: []string{"p50", "longest"},
		Rows: []report.Row{
			{"until the other instance showed it", report.Percentile(lags, 50), report.Percentile(lags, 100)},
		},
		Notes:    v.audit.notes(),
		Promises: v.audit.promises(),
	}, nil
}

// priceRound is one change of price, to a product that starts out cold.
type priceRound struct {
	visitor
	id            int64
	writer, other int // instances
	route         priceRoute
}

// preparation puts the old price where it could outlive the change. finish is
// called right after the change.
type preparation func(ctx context.Context) (finish func() error, err error)

// warmUp leaves the old price in Redis and in both instances' memory.
func (r priceRound) warmUp(ctx context.Context) (func() error, error) {
	for instance := range r.fleet {
		if _, err := r.view(ctx, instance, r.id); err != nil {
			return nil, err
		}
	}
	return func() error { return nil }, nil
}

// startSlowLoad has the other instance read the old row, and holds it back from
// the cache until after the change. Plain cache-aside would then store it.
func (r priceRound) startSlowLoad(ctx context.Context, store *watchedStore) (func() error, error) {
	hasRead, release := make(chan struct{}), make(chan struct{})
	defer store.holdReads(sync.OnceFunc(func() {
		close(hasRead)
		select {
		case <-release:
		case <-ctx.Done():
		}
	}))()

	viewed := make(chan error, 1)
	go func() {
		_, err := r.view(ctx, r.other, r.id)
		viewed <- err
	}()
	select {
	case <-hasRead:
		return func() error {
			close(release)
			return <-viewed
		}, nil
	case err := <-viewed: // it failed, or another process had cached the product
		close(release)
		return func() error { return nil }, err
	}
}

// play changes the price, and returns how long it then took to get the new one
// from the other instance. The audit judges every read on the way.
func (r priceRound) play(ctx context.Context, prepare preparation) (lag time.Duration, settled bool, err error) {
	finish, err := prepare(ctx)
	if err != nil {
		return 0, false, err
	}
	changed, settled, err := r.setPrice(ctx, r.writer, r.route, r.id, 1000+r.id)
	changedAt := time.Now()
	if finishErr := finish(); err == nil {
		err = finishErr
	}
	if err != nil || !settled {
		return 0, false, err
	}

	// The three reads go together, so that none gives the others time to catch up.
	var reads errgroup.Group
	reads.Go(func() error {
		_, err := r.view(ctx, r.writer, r.id)
		return err
	})
	reads.Go(func() error {
		_, err := r.quote(ctx, r.other, r.id)
		return err
	})
	reads.Go(func() error {
		for {
			overdue := time.Since(changedAt) > bakery.LocalTTL
			seen, err := r.view(ctx, r.other, r.id)
			lag = time.Since(changedAt)
			if err != nil || seen.Revision >= changed.Revision || overdue {
				return err
			}
			if err := sleep(ctx, time.Millisecond); err != nil {
				return err
			}
		}
	})
	err = reads.Wait()
	return lag, true, err
}
