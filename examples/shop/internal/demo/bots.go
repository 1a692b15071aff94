package demo

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/shopcache/shopcache/examples/shop/bakery"
	"github.com/shopcache/shopcache/examples/shop/internal/backend"
	"github.com/shopcache/shopcache/examples/shop/internal/report"
)

const (
	people      = 100 // who each try once
	bots        = 3
	botTries    = 100
	triesAtOnce = 8
)

// shopper is a person or a bot. Each order is for one unit, and a bot wants all that it can get.
type shopper struct {
	name  string
	bot   bool
	units atomic.Int64
	// passed counts its requests that were not refused with 429.
	passed atomic.Int64
}

// raid is one sale to people and bots.
type raid struct {
	fleet   fleet
	product int64
	queued  bool

	shoppers []*shopper
	tries    atomic.Int64
	orders   int64 // that reached the stock
	took     time.Duration
}

// fendOffBots sells two like products to the same crowd, one of them behind the gate.
func fendOffBots(ctx context.Context, s *stage) (report.Section, error) {
	open := &raid{fleet: s.uncached, product: backend.UnqueuedProduct}
	gated := &raid{fleet: s.cached, product: backend.QueuedProduct, queued: true}
	for _, r := range []*raid{open, gated} {
		before, began := s.ordersAtTheStock(), time.Now()
		if err := r.play(ctx); err != nil {
			return report.Section{}, fmt.Errorf("sell product %d to people and bots: %w", r.product, err)
		}
		r.orders, r.took = s.ordersAtTheStock()-before, time.Since(began)
	}
	return compareRaids(open, gated), nil
}

func (s *stage) ordersAtTheStock() (orders int64) {
	for _, instance := range s.instances {
		n := instance.Shop.Stats().Stock
		orders += n.Accepted + n.Replayed + n.Refused + n.Unknown + n.Failed
	}
	return orders
}

// play sends everyone's tries in a shuffled order. Those who were told to wait then ask again as told.
func (r *raid) play(ctx context.Context) error {
	var tries []*shopper
	for i := range people + bots {
		who := &shopper{name: fmt.Sprintf("shopper-%d-%d", r.product, i), bot: i < bots}
		r.shoppers, tries = append(r.shoppers, who), append(tries, who)
		if who.bot {
			tries = append(tries, slices.Repeat([]*shopper{who}, botTries-1)...)
		}
	}
	rand.New(rand.NewPCG(1, 1)).Shuffle(len(tries), func(i, j int) { tries[i], tries[j] = tries[j], tries[i] })
	waits := make([]time.Duration, len(tries))
	err := inGroups(ctx, triesAtOnce, len(tries), func(ctx context.Context, i int) (err error) {
		waits[i], err = r.try(ctx, tries[i], 1)
		return err
	})
	if err != nil {
		return err
	}

	waiting := map[*shopper]time.Duration{}
	for i, wait := range waits {
		waiting[tries[i]] = max(waiting[tries[i]], wait)
	}
	return inGroups(ctx, len(r.shoppers), len(r.shoppers), func(ctx context.Context, i int) (err error) {
		who := r.shoppers[i]
		for wait, asked := waiting[who], 0; wait > 0 && err == nil; asked++ {
			if asked == 3*maxAttempts {
				return fmt.Errorf("%s is still told to wait", who.name)
			}
			if err = sleep(ctx, wait); err == nil {
				wait, err = r.try(ctx, who, maxAttempts)
			}
		}
		return err
	})
}

// try goes as far towards a paid unit as the shop allows, and returns how long it says to wait.
//
// It sends the order up to so many times. One who went back to the line after each refusal would
// spend each new try of the budget there, and keep an admission for its whole Stay.
func (r *raid) try(ctx context.Context, who *shopper, attempts int) (wait time.Duration, err error) {
	n := r.tries.Add(1)
	b := buyer{name: who.name, fleet: r.fleet, home: int(n) % len(r.fleet)}
	send := func(method, path, body string) (response, error) {
		got, err := r.fleet[b.home].send(ctx, method, path, body, saleStatuses...)
		if got.status != http.StatusTooManyRequests {
			who.passed.Add(1)
		}
		return got, err
	}
	if r.queued {
		got, err := send(http.MethodPost, fmt.Sprintf("/buyers/%s/lines/%d", who.name, r.product), "")
		if got.status != http.StatusOK {
			return got.retryAfter, err
		}
	}
	order := b.orderPath(fmt.Sprint("try-", n))
	got, err := retry(ctx, attempts, func() (response, error) {
		return send(http.MethodPut, order, fmt.Sprintf(`{"product":%d,"units":1}`, r.product))
	})
	if got.status != http.StatusOK {
		return got.retryAfter, err
	}
	answer, err := b.ask(ctx, 1, http.MethodPost, order+"/pay", "")
	if ending(answer.State) == paid {
		who.units.Add(1)
	}
	return 0, err
}

func (r *raid) units(ofBots bool) (units int64) {
	for _, who := range r.shoppers {
		if who.bot == ofBots {
			units += who.units.Load()
		}
	}
	return units
}

func compareRaids(open, gated *raid) report.Section {
	row := func(label string, figure func(*raid) string) report.Row {
		return report.Row{label, figure(open), figure(gated)}
	}
	var most int64
	for _, who := range gated.shoppers {
		most = max(most, who.passed.Load())
	}
	budget := int64(bakery.TriesAtOnce + bakery.TriesPerSecond*gated.took.Seconds())
	return report.Section{
		Title:   fmt.Sprintf("Bots: %d people try once for %d units, and %d bots %d times each", people, backend.RareUnits, bots, botTries),
		Columns: []string{"no gate", "gate"},
		Rows: []report.Row{
			row("units that people got", func(r *raid) string { return report.Count(r.units(false)) }),
			row("the bots' share of the units", func(r *raid) string { return fmt.Sprintf("%d%%", 100*r.units(true)/backend.RareUnits) }),
			row("orders that reached the stock", func(r *raid) string { return report.Count(r.orders) }),
		},
		Promises: []report.Promise{
			{Claim: "a bot has one budget on both instances", Evidence: fmt.Sprintf("%d requests passed, and %d could", most, budget), Kept: most <= budget},
			none("the line leads to no oversell", max(0, gated.units(true)+gated.units(false)-backend.RareUnits), "units too many"),
		},
	}
}
