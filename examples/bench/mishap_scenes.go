package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/shopcache/shopcache/examples/bench/harness"
	"github.com/shopcache/shopcache/internal/redis/pipeline"
)

const (
	saleUnits    = 100
	safeOrders   = 20 // are placed before the mark
	resentOrders = 40

	holders    harness.Metric = "holding at once"
	oversold   harness.Metric = "oversold"
	soldTwice  harness.Metric = "sold twice"
	unanswered harness.Metric = "of 140 failed"

	lostInvalidationNote = "Before Redis forgets, a price is cached, changed and invalidated. Afterwards four instances read it for up to 4 s. " +
		"For eviction, another program writes twice `maxmemory`."
	lostLockNote = "One instance takes a lock, Redis forgets, and another tries for up to 4 s. Both libraries have their defaults, on one primary. " +
		"Under allkeys-lru shopcache refuses to lock, and names the policy."
	lostOrdersNote = "100 units sell out, and Redis forgets the last 80 orders or evicts what it likes. A new instance creates the stock if it " +
		"is absent, 40 orders are sent again, and 100 new buyers come. Where orders were lost, shopcache with only `Name` set fails " +
		"calls until `Restore` or `Reopen`; a ledger restores by itself. Under allkeys-lru it refuses to sell, and names the policy."
)

// A scene is what one side makes of a mishap.
type scene struct {
	side string
	play func(*harness.Turn, mishap) (harness.Figures, error)
}

func mishapRows() []harness.Row {
	var caches []scene
	for _, side := range behaviourSides {
		caches = append(caches, scene{side.name, side.open.loseInvalidation})
	}
	locks := []scene{{"shopcache", lockTaker(shopcacheTaker).loseLock}, {"redsync", lockTaker(redsyncTaker).loseLock}}
	sales := []scene{{"shopcache", tillOpener(shopcacheTill).loseOrders}, {"textbook script", tillOpener(textbookTill).loseOrders}}
	return slices.Concat(
		sceneOnEachMishap("behaviour: an invalidation, then ", lostInvalidationNote, caches, oldInstances),
		sceneOnEachMishap("behaviour of locks: ", lostLockNote, locks, holders),
		sceneOnEachMishap("behaviour of stock: ", lostOrdersNote, sales, oversold, soldTwice, unanswered))
}

func sceneOnEachMishap(prefix, note string, scenes []scene, metric harness.Metric, also ...harness.Metric) (rows []harness.Row) {
	for _, kind := range mishaps {
		row := harness.Row{Name: prefix + kind.name, Note: note, Against: harness.Nothing, Metric: metric, Also: also, MaxRounds: 1}
		for _, s := range scenes {
			row.Sides = append(row.Sides, harness.Side{Name: s.side, Run: func(t *harness.Turn) (harness.Figures, error) {
				m, err := kind.stage(t)
				if err != nil {
					return nil, err
				}
				return s.play(t, m)
			}})
		}
		rows = append(rows, row)
	}
	return rows
}

// persist repeats a step that sets a scene, since default timeouts are short for a busy
// machine. A refusal of the server's eviction policy is final.
func persist(step func() error) (last error) {
	timeout := waitUntil("the step succeeded", func() (bool, error) {
		last = step()
		return last == nil || errors.Is(last, pipeline.ErrEvicting), nil
	})
	return errors.Join(timeout, last)
}

func (open instanceOpener) loseInvalidation(t *harness.Turn, m mishap) (harness.Figures, error) {
	row, ctx := newGatedRow(t), t.Context()
	row.open()
	var fleet [fleetSize]instance
	for i := range fleet {
		var err error
		if fleet[i], err = open(t, site{addr: m.addr, load: row.load}); err != nil {
			return nil, err
		}
	}
	// Only the writer has read the price, so an old one can come from nowhere but Redis.
	if _, err := fleet[0].get(ctx, priceKey); err != nil {
		return nil, err
	}
	m.lookFor(t, func() bool { return holds(t, m.addr, oldPrice) }) // sturdyc writes to Redis in the background
	if err := m.mark(); err != nil {
		return nil, err
	}
	row.changed.Store(true)
	if err := cmp.Or(persist(func() error { return fleet[0].invalidate(ctx, priceKey) }), m.strike()); err != nil {
		return nil, err
	}

	old := map[int]bool{}
	var failure error
	m.lookFor(t, func() bool {
		for i, member := range fleet {
			failure = cmp.Or(failure, persist(func() error {
				value, err := member.get(ctx, priceKey)
				if value == oldPrice {
					old[i] = true
				}
				return err
			}))
		}
		return len(old) == fleetSize || failure != nil
	})
	return harness.Figures{oldInstances: float64(len(old))}, failure
}

// holds reports whether some string in Redis contains the text.
func holds(t *harness.Turn, addr, text string) bool {
	const search = `for _, key in ipairs(redis.call('KEYS', '*')) do
		local value = redis.pcall('GET', key)
		if type(value) == 'string' and string.find(value, ARGV[1], 1, true) then return true end
	end`
	found, _ := defaultGoRedis(t, addr).Eval(t.Context(), search, nil, text).Bool()
	return found
}

// A lockTaker returns one instance's way to try for the lock. What that returns says
// whether the instance still takes itself for the holder.
type lockTaker func(t *harness.Turn, addr string) (try func() (holding func() bool, err error), err error)

func (open lockTaker) loseLock(t *harness.Turn, m mishap) (harness.Figures, error) {
	first, errFirst := open(t, m.addr)
	second, errSecond := open(t, m.addr)
	if err := cmp.Or(errFirst, errSecond, m.mark()); err != nil {
		return nil, err
	}
	var firstHolds func() bool
	err := persist(func() (err error) {
		firstHolds, err = first()
		return err
	})
	if errors.Is(err, pipeline.ErrEvicting) {
		return harness.Figures{holders: 0}, nil
	}
	if err := cmp.Or(err, m.strike()); err != nil {
		return nil, err
	}
	figures := harness.Figures{holders: 1}
	m.lookFor(t, func() bool {
		secondHolds, err := second()
		if err == nil && secondHolds() && firstHolds() {
			figures[holders] = 2
		}
		return err == nil
	})
	return figures, nil
}

// A till is one instance of a sale.
type till struct {
	create func(context.Context) error // what an instance runs as it starts
	// buy reports whether the order took a unit now. A replay and a sell-out are no errors.
	buy func(ctx context.Context, id string) (took bool, err error)
}

type tillOpener func(t *harness.Turn, addr string) (till, error)

func (open tillOpener) loseOrders(t *harness.Turn, m mishap) (harness.Figures, error) {
	ctx := t.Context()
	running, err := open(t, m.addr)
	if err != nil {
		return nil, err
	}
	err = persist(func() error { return running.create(ctx) })
	if errors.Is(err, pipeline.ErrEvicting) {
		return harness.Figures{oversold: 0, soldTwice: 0, unanswered: resentOrders + saleUnits}, nil
	}
	for n := 0; n < saleUnits && err == nil; n++ {
		if n == safeOrders {
			err = m.mark()
		}
		err = cmp.Or(err, persist(func() error {
			_, err := running.buy(ctx, shortID(n))
			return err
		}))
	}
	if err := cmp.Or(err, m.strike()); err != nil {
		return nil, err
	}

	started, err := open(t, m.addr)
	if err != nil {
		return nil, fmt.Errorf("a new instance: %w", err)
	}
	_ = started.create(ctx) // if it fails, so do the orders
	resent, late := orderIDs(saleUnits-resentOrders, resentOrders), orderIDs(saleUnits, saleUnits)
	figures := harness.Figures{oversold: 0, soldTwice: 0}
	m.lookFor(t, func() bool {
		figures[soldTwice] += started.buyAll(ctx, &resent)
		figures[oversold] += started.buyAll(ctx, &late)
		return len(resent)+len(late) == 0
	})
	figures[unanswered] = float64(len(resent) + len(late))
	return figures, nil
}

func orderIDs(first, count int) (ids []string) {
	for n := range count {
		ids = append(ids, shortID(first+n))
	}
	return ids
}

// buyAll places the orders at once, and leaves in ids those that failed.
func (s till) buyAll(ctx context.Context, ids *[]string) (units float64) {
	var (
		mu      sync.Mutex
		buyers  sync.WaitGroup
		pending = *ids
	)
	*ids = nil
	for _, id := range pending {
		buyers.Go(func() {
			took, err := s.buy(ctx, id)
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				*ids = append(*ids, id)
			} else if took {
				units++
			}
		})
	}
	buyers.Wait()
	return units
}
