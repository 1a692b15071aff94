package demo

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shopcache/shopcache/examples/shop/bakery"
	"github.com/shopcache/shopcache/examples/shop/internal/backend"
	"github.com/shopcache/shopcache/examples/shop/internal/report"
)

const (
	viralProduct = backend.Products - 1
	viralTTL     = 1500 * time.Millisecond
	viralSpan    = viralTTL * 22 / 10 // two expiries, however the jitter falls
	fanPause     = 2 * time.Millisecond
	// detectionPatience bounds a wait that takes a second on a quiet machine.
	detectionPatience = 20 * time.Second
	// longestHold is how long a load is held for a fan who gets no answer.
	longestHold = time.Second
	// tolerableStall is a sixth of the time that a hot key has for its refresh.
	tolerableStall = viralTTL / 5 / 6
)

// goViral plays on two further instances, which keep prices so briefly that they
// expire while we watch.
func goViral(ctx context.Context, usual *stage) (_ report.Section, err error) {
	progress := report.StartProgress(usual.Progress, "A product goes viral", 2)
	defer progress.Finish()
	s, err := usual.withPriceTTL(ctx, viralTTL)
	defer func() { err = errors.Join(err, s.close()) }()
	if err != nil {
		return report.Section{}, err
	}

	f := &fans{stage: s, pause: fanPause}
	began := time.Now()
	isCold := func(i *backend.Instance) bool { return !i.Shop.Catalog.IsHot(viralProduct) }
	err = f.readWhile(ctx, func() bool { return slices.ContainsFunc(s.instances, isCold) && time.Since(began) < detectionPatience })
	if err != nil {
		return report.Section{}, err
	}
	took, reads, hot := time.Since(began), f.reads(), !slices.ContainsFunc(s.instances, isCold)
	progress.Advance()

	seen, err := f.watchExpiries(ctx, viralSpan)
	section := report.Section{
		Title: fmt.Sprintf("Viral product: %d shoppers on a price that is cached for %v", shoppers, viralTTL),
		Rows: []report.Row{
			{"hot on both instances after", fmt.Sprintf("%.1f s", took.Seconds())},
			{fmt.Sprintf("reads until then; %s make it hot", report.Count(bakery.HotReads)), report.Count(reads)},
			{fmt.Sprintf("reads in the next %v", viralSpan), report.Count(seen.reads)},
			{"loads in that time", report.Count(seen.loads)},
			{"reads that waited for one", report.Count(seen.waited)},
		},
	}
	switch {
	case !hot:
		section.Rows = section.Rows[2:]
		section.Promises = []report.Promise{{
			Claim: "a viral product is detected", Evidence: fmt.Sprintf("not in %s reads over %v", report.Count(reads), detectionPatience),
		}}
	case seen.waited > 0 && seen.longestStall > tolerableStall:
		section.Notes = []string{"Not judged: this machine stood still for " + report.Millis(seen.longestStall) + ", which can make a refresh late."}
	default:
		evidence := fmt.Sprintf("of %s waited", report.Count(seen.reads))
		section.Promises = []report.Promise{none("no reader waits across an expiry", seen.waited, evidence)}
	}
	return section, err
}

// fans are shoppers who open the viral product's page again and again.
type fans struct {
	*stage
	pause   time.Duration
	answers [shoppers]atomic.Int64
}

func (f *fans) reads() (sum int64) {
	for i := range f.answers {
		sum += f.answers[i].Load()
	}
	return sum
}

func (f *fans) readWhile(ctx context.Context, goOn func() bool) error {
	v := newVisitor(f.cached)
	group, ctx := errgroup.WithContext(ctx)
	for i := range f.answers {
		group.Go(func() error {
			for goOn() {
				if _, err := v.view(ctx, i%len(f.cached), viralProduct); err != nil {
					return err
				}
				f.answers[i].Add(1)
				if err := sleep(ctx, f.pause); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// expiries is what watchExpiries counted.
type expiries struct {
	reads, loads, waited int64
	longestStall         time.Duration
}

// watchExpiries caches the price afresh, and has the fans read it for a span.
//
// It finds those who wait without timing their requests. Each load is held back
// until every fan has had two more answers, so one to a request that was sent during
// the load. A fan who is waiting for the load cannot get that far.
func (f *fans) watchExpiries(ctx context.Context, span time.Duration) (expiries, error) {
	if err := f.emptyCache(ctx); err != nil {
		return expiries{}, err
	}
	if _, err := newVisitor(f.cached).view(ctx, 0, viralProduct); err != nil {
		return expiries{}, err
	}
	reads, loads, end := f.reads(), f.products.reads.Load(), time.Now().Add(span)

	var waited, holding atomic.Int64
	var over atomic.Bool // the fans have left
	defer f.products.holdReads(func() {
		holding.Add(1)
		defer holding.Add(-1)
		if stuck := f.awaitAnswers(&over); !over.Load() {
			waited.Add(stuck)
		}
	})()
	var longestStall time.Duration
	var watch errgroup.Group
	watch.Go(func() error {
		for !over.Load() {
			before := time.Now()
			time.Sleep(time.Millisecond)
			longestStall = max(longestStall, time.Since(before))
		}
		return nil
	})
	err := f.readWhile(ctx, func() bool { return time.Now().Before(end) || holding.Load() > 0 })
	over.Store(true)
	err = errors.Join(err, watch.Wait())
	return expiries{f.reads() - reads, f.products.reads.Load() - loads, waited.Load(), longestStall}, err
}

// awaitAnswers returns how many fans have not had two more answers after longestHold.
func (f *fans) awaitAnswers(over *atomic.Bool) (stuck int64) {
	var wanted [shoppers]int64
	for i := range wanted {
		wanted[i] = f.answers[i].Load() + 2
	}
	deadline := time.Now().Add(longestHold)
	for i := range wanted {
		for f.answers[i].Load() < wanted[i] && time.Now().Before(deadline) && !over.Load() {
			time.Sleep(time.Millisecond)
		}
		if f.answers[i].Load() < wanted[i] {
			stuck++
		}
	}
	return stuck
}
