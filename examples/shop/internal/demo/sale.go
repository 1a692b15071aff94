package demo

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shopcache/shopcache/examples/shop/bakery"
	"github.com/shopcache/shopcache/examples/shop/internal/backend"
	"github.com/shopcache/shopcache/examples/shop/internal/report"
	"github.com/shopcache/shopcache/stock"
)

const (
	saleBuyers   = 10_000
	buyersAtOnce = 64
	timeToPay    = 2 * time.Second
	// soldOutLag is how long SoldOut may stay true after units come back.
	soldOutLag = time.Second
	// salePatience bounds waits that end within a second on a quiet machine.
	salePatience = 20 * time.Second
	maxWaves     = 5
	smallBuyers  = 13 // of the bulk product, before one buyer takes the rest
)

// saleRun is one playing of the flash sale.
type saleRun struct {
	*stage
	flash, bulk *book
	buyers      atomic.Int64 // so far

	pageViews    atomic.Int64
	lastUnits    int64        // that one buyer asked for
	lastEnding   ending       // of that order
	forgotten    atomic.Int64 // paid orders that got another answer when sent again
	pageAtTheEnd int64
	settled      map[*book]bakery.Settlement
}

// flashSale sends a crowd after too few units, over both instances, and then settles.
func flashSale(ctx context.Context, s *stage) ([]report.Section, error) {
	progress := report.StartProgress(s.Progress, "Flash sale", saleBuyers)
	defer progress.Finish()
	r := &saleRun{
		stage: s,
		flash: newBook(backend.FlashProduct, backend.FlashUnits),
		bulk:  newBook(backend.BulkProduct, backend.BulkUnits),
	}
	if err := r.rush(ctx, progress); err != nil {
		return nil, err
	}
	for _, step := range []func(context.Context) error{r.takeLastUnits, r.sellWhatCameBack, r.resend, r.awaitEmptyPages, r.settle} {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	return []report.Section{r.section(), r.settlement()}, nil
}

func (r *saleRun) newBuyer(b *book, h habit) buyer {
	n := int(r.buyers.Add(1))
	return buyer{habit: h, name: fmt.Sprintf("buyer-%d", n), fleet: r.cached, home: n % len(r.cached), book: b}
}

func (r *saleRun) store() *stock.Store { return r.instances[0].Shop.Sale.Store() }

// inCrowd calls visit for each i below count, buyersAtOnce at a time.
func inCrowd(ctx context.Context, count int, visit func(ctx context.Context, i int) error) error {
	return inGroups(ctx, buyersAtOnce, count, visit)
}

func inGroups(ctx context.Context, atOnce, count int, visit func(ctx context.Context, i int) error) error {
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for i := 0; i < count && running.Err() == nil; i++ {
		group.Go(func() error { return visit(running, i) })
	}
	return errors.Join(group.Wait(), ctx.Err())
}

func (r *saleRun) rush(ctx context.Context, progress report.Progress) error {
	return inCrowd(ctx, saleBuyers, func(ctx context.Context, i int) error {
		defer progress.Advance()
		if i%5 == 0 {
			if _, err := r.viewLevel(ctx, i%len(r.cached)); err != nil {
				return err
			}
		}
		_, err := r.newBuyer(r.flash, habit{
			doubleClicks: i%7 == 0,
			triesForTwo:  i%11 == 0,
			cancels:      i%20 == 1,
			// Only early buyers, so that the demo need not wait long for their holds.
			walksAway: i%10 == 2 && i < backend.FlashUnits,
		}).buy(ctx, 1)
		return err
	})
}

// viewLevel returns the units that the product page shows, or -1 if it shows no number.
func (r *saleRun) viewLevel(ctx context.Context, instance int) (int64, error) {
	r.pageViews.Add(1)
	path := fmt.Sprintf("/products/%d", r.flash.product)
	page, _, err := call[bakery.ProductPage](ctx, r.cached[instance], http.MethodGet, path, "", http.StatusOK)
	if err != nil || page.Available == nil {
		return -1, err
	}
	return *page.Available, nil
}

// takeLastUnits leaves a few units on every shard, and has one buyer order them all.
func (r *saleRun) takeLastUnits(ctx context.Context) error {
	err := inCrowd(ctx, smallBuyers, func(ctx context.Context, _ int) error {
		_, err := r.newBuyer(r.bulk, habit{}).buy(ctx, 1)
		return err
	})
	if err != nil {
		return err
	}
	r.lastUnits = r.bulk.stocked - r.bulk.sold()
	for wave, again := 0, true; again && wave < maxWaves; wave++ {
		if r.bulk.endings[tooSlow] > 0 {
			if err := r.awaitHolds(ctx, r.bulk); err != nil {
				return err
			}
		}
		if r.lastEnding, err = r.newBuyer(r.bulk, habit{}).buy(ctx, r.lastUnits); err != nil {
			return err
		}
		again = r.lastEnding == tooSlow
	}
	_, err = r.newBuyer(r.bulk, habit{}).buy(ctx, 1) // there must be none for this one
	return err
}

// awaitHolds waits until unpaid units are back on sale, and every instance must
// know it. If they never come back, the report shows them as undersold.
func (r *saleRun) awaitHolds(ctx context.Context, b *book) error {
	err := poll(ctx, func() (bool, error) {
		level, err := r.store().Level(ctx, bakery.SKU(b.product))
		return level.Held == 0, err
	})
	if err != nil {
		return err
	}
	return sleep(ctx, soldOutLag)
}

// poll calls done until it is true, fails, or has had salePatience.
func poll(ctx context.Context, done func() (bool, error)) error {
	for began := time.Now(); time.Since(began) < salePatience; {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if err := sleep(ctx, 50*time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}

// sellWhatCameBack sends latecomers, more of them than there can be units left.
// They all pay, so a unit that is unsold afterwards was wrongly refused.
func (r *saleRun) sellWhatCameBack(ctx context.Context) error {
	for range maxWaves {
		if err := r.awaitHolds(ctx, r.flash); err != nil {
			return err
		}
		lapsed := r.flash.endings[tooSlow]
		err := inCrowd(ctx, int(r.flash.undersold())+buyersAtOnce, func(ctx context.Context, _ int) error {
			_, err := r.newBuyer(r.flash, habit{}).buy(ctx, 1)
			return err
		})
		if err != nil || r.flash.endings[tooSlow] == lapsed {
			return err
		}
	}
	return fmt.Errorf("the flash sale cannot finish: payments keep taking over %v", timeToPay)
}

// resend repeats every paid order after the sell-out, as a client that lost its answer would.
func (r *saleRun) resend(ctx context.Context) error {
	return inCrowd(ctx, len(r.flash.purchases), func(ctx context.Context, i int) error {
		p := r.flash.purchases[i]
		answer, err := p.buyer.reserve(ctx, 1, p.orderID, p.units)
		if answer.State != stock.Sold || !answer.Replayed {
			r.forgotten.Add(1)
		}
		return err
	})
}

// settle ends the sale of both products, and notes the final counts.
func (r *saleRun) settle(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, salePatience)
	defer cancel()
	r.settled = map[*book]bakery.Settlement{}
	for _, b := range []*book{r.flash, r.bulk} {
		if r.settled[b], err = r.instances[0].Shop.Sale.Settle(ctx, b.product); err != nil {
			return fmt.Errorf("settle the sale of product %d: %w", b.product, err)
		}
	}
	return nil
}

func (r *saleRun) awaitEmptyPages(ctx context.Context) error {
	return poll(ctx, func() (_ bool, err error) {
		for instance := range r.cached {
			if r.pageAtTheEnd, err = r.viewLevel(ctx, instance); r.pageAtTheEnd != 0 {
				return false, err
			}
		}
		return true, nil
	})
}
