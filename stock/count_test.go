package stock_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/stock"
)

func (s *shop) count(id, sku string, onHand int64) stock.Level {
	s.t.Helper()
	level, err := s.Count(s.ctx, stock.Count{ID: id, SKU: sku, OnHand: onHand})
	require.NoError(s.t, err)
	return level
}

// assertNothingSells tries every shard from a new instance, which remembers no shortage.
func (s *shop) assertNothingSells(sku string) {
	s.t.Helper()
	for shard := range s.cfg.Shards {
		_, err := s.instance().Deduct(s.ctx, orderOf(s.nameOn(shard), sku, 1))
		assert.Zero(s.t, refusalIn(s.t, err, stock.ErrInsufficient).Left)
	}
}

// commitsCount reports whether a trip has the second step of a count.
func (tr trip) commitsCount() bool { return tr.mentions("}:n:", " pause=") }

func TestCountSetsTheShelfOnceForEachID(t *testing.T) {
	eachShop(t, stock.Config{}, func(t *testing.T, s *shop) {
		s.scatter(stock.Item{SKU: "cake", Units: 100})
		s.sell(orderOf(s.nameOn(0), "cake", 4))
		s.hold(orderOf(s.nameOn(1), "cake", 5))
		assert.Equal(t, stock.Level{Available: 85, Held: 5, Sold: 4}, s.count("monday", "cake", 90))

		s.sell(orderOf(s.nameOn(2), "cake", 80))
		assert.Equal(t, stock.Level{Available: 5, Held: 5, Sold: 84}, s.count("monday", "cake", 90))
		require.ErrorIs(t, errOf(s.Count(s.ctx, stock.Count{ID: "monday", SKU: "cake", OnHand: 91})), stock.ErrConflict)
		refusalIn(t, errOf(s.Count(s.ctx, stock.Count{ID: "monday", SKU: "pie"})), stock.ErrUnknownSKU)
		for field, bad := range map[string]stock.Count{
			"ID":             {SKU: "cake"},
			"SKU":            {ID: "x", SKU: strings.Repeat("x", 257)},
			"OnHand is -1":   {ID: "x", SKU: "cake", OnHand: -1},
			"OnHand is 1000": {ID: "x", SKU: "cake", OnHand: 1e12 + 1},
		} {
			_, err := s.Count(s.ctx, bad)
			require.ErrorIs(t, err, stock.ErrInvalid)
			require.ErrorContains(t, err, field)
		}
		assert.EqualValues(t, 5, s.refusal(orderOf("ann", "cake", 6), stock.ErrInsufficient).Left)

		s.count("tuesday", "cake", 1e12)
		s.sell(orderOf("ann", "cake", 1e12-5))
	})
}

func TestCountsAtOnceGiveOneOfTheirFigures(t *testing.T) {
	eachShop(t, stock.Config{}, func(t *testing.T, s *shop) {
		s.scatter(stock.Item{SKU: "cake", Units: 100})
		admins := []*stock.Store{s.Store, s.instance()}
		for round, figures := range [][]int64{{90, 90}, {70, 120}, {3, 0}} {
			winners(t, crowd(2, func(i int) (stock.Receipt, error) {
				level, err := admins[i].Count(s.ctx, stock.Count{ID: fmt.Sprint(round, i), SKU: "cake", OnHand: figures[i]})
				assert.Equal(t, stock.Level{Available: figures[i]}, level)
				return stock.Receipt{}, err
			}))
			assert.Contains(t, figures, s.level("cake").Available)
		}
	})
}

func TestCountBelowTheHoldsLeavesAShortfall(t *testing.T) {
	eachShop(t, stock.Config{}, func(t *testing.T, s *shop) {
		sku := s.nameOn(0)
		s.scatter(stock.Item{SKU: sku, Units: 100})
		ann, bob, cy := s.nameOn(1), s.nameOn(2), s.nameOn(2)
		s.hold(orderOf(ann, sku, 1))
		s.hold(orderOf(bob, sku, 2))
		s.hold(orderOf(cy, sku, 2))
		assert.Equal(t, stock.Level{Available: -2, Held: 5}, s.count("c", sku, 3))
		s.assertLevel(sku, -2, 5, 0)
		s.assertNothingSells(sku)

		s.ok(s.Cancel(s.ctx, ann, "order"))
		s.assertLevel(sku, -1, 4, 0)
		s.assertNothingSells(sku)
		s.ok(s.Confirm(s.ctx, bob, "order"))

		s.ok(s.Cancel(s.ctx, cy, "order"))
		assert.EqualValues(t, 1, s.refusal(orderOf(s.nameOn(2), sku, 2), stock.ErrInsufficient).Left)
		s.sell(orderOf(s.nameOn(1), sku, 1))
		s.assertLevel(sku, 0, 0, 3)
		s.assertNothingSells(sku)
	})
}

func TestCountDuringASaleRefusesNobodyAndOversellsNothing(t *testing.T) {
	eachShop(t, stock.Config{}, func(t *testing.T, s *shop) {
		s.scatter(stock.Item{SKU: "cake", Units: 1e9})
		var buyers sync.WaitGroup
		var sold atomic.Int64
		for i, store := range []*stock.Store{s.Store, s.instance(), s.instance()} {
			buyers.Go(func() {
				var err error
				for n := 0; err == nil; n++ {
					_, err = store.Deduct(s.ctx, orderOf(fmt.Sprint(i, "-", n), "cake", 1))
					if err == nil {
						sold.Add(1)
					}
				}
				assert.ErrorIs(t, err, stock.ErrInsufficient)
			})
		}
		waitUntil(t, "the sale is on", func() bool { return sold.Load() > 5 })
		counted := s.count("c", "cake", 20)
		buyers.Wait()
		assert.Equal(t, counted.Sold+20, sold.Load())
		s.assertLevel("cake", 0, 0, sold.Load())
	})
}

func TestACountThatStallsIsOvertakenAndStartsAgain(t *testing.T) {
	eachShop(t, stock.Config{}, func(t *testing.T, s *shop) {
		s.scatter(stock.Item{SKU: "cake", Units: 90})
		g := newGate(t)
		slow := s.tapped(func(tr trip, send func()) error {
			if tr.commitsCount() {
				g.pass()
			}
			send()
			return nil
		})
		done := make(chan error, 1)
		go func() { done <- errOf(slow.Count(s.ctx, stock.Count{ID: "c", SKU: "cake", OnHand: 2})) }()
		g.await()
		for shard := range several {
			s.sell(orderOf(s.nameOn(shard), "cake", 10))
		}
		g.open()
		require.NoError(t, receive(t, done))
		s.assertLevel("cake", 2, 0, 30)
	})
}

func TestACountThatDiesOnceItIsSetBindsEveryShard(t *testing.T) {
	eachShop(t, stock.Config{}, func(t *testing.T, s *shop) {
		s.scatter(stock.Item{SKU: "cake", Units: 90})
		var dead atomic.Bool
		dying := s.tapped(func(tr trip, send func()) error {
			if dead.Load() {
				return errNeverLeft
			}
			send()
			dead.Store(tr.commitsCount() && strings.Contains(s.get(s.key(s.shardOf("cake"), "s:cake")), "pause=0"))
			return nil
		})
		require.NoError(t, errOf(dying.Count(s.ctx, stock.Count{ID: "c", SKU: "cake", OnHand: several})))
		for shard := range several {
			s.sell(orderOf(s.nameOn(shard), "cake", 1))
		}
		s.assertNothingSells("cake")
	})
}

func TestHoldsListsTheOpenHoldsOfOneSKU(t *testing.T) {
	eachShop(t, stock.Config{}, func(t *testing.T, s *shop) {
		s.create(stock.Item{SKU: "cake", Units: 1000}, stock.Item{SKU: "pie", Units: 9})
		s.hold(orderOf("other", "pie", 1))
		s.sell(orderOf("sold", "cake", 1))
		s.hold(orderOf("gone", "cake", 1))
		s.ok(s.Cancel(s.ctx, "gone", "order"))
		want := make([]stock.Hold, 600) // more than a page
		winners(t, crowd(len(want), func(i int) (stock.Receipt, error) {
			order := stock.Order{Buyer: fmt.Sprint("a:", i), ID: "o 1", Lines: linesOf("cake", 1), Payload: "p"}
			r, err := s.Reserve(s.ctx, withHold(time.Hour+time.Duration(i/50)*time.Second, order))
			want[i] = stock.Hold{Buyer: order.Buyer, OrderID: order.ID, Units: 1, ExpiresAt: r.ExpiresAt, Payload: "p"}
			return r, err
		}))

		var got []stock.Hold
		for hold, err := range s.Holds(s.ctx, "cake") {
			require.NoError(t, err)
			got = append(got, hold)
		}
		byBuyer := func(holds []stock.Hold) map[string]stock.Hold {
			all := map[string]stock.Hold{}
			for _, hold := range holds {
				all[hold.Buyer] = hold
			}
			return all
		}
		assert.Len(t, got, len(want))
		assert.Equal(t, byBuyer(want), byBuyer(got))

		for _, err := range s.Holds(s.ctx, "cake") {
			require.NoError(t, err)
			break
		}
		var last error
		for _, err := range s.Holds(s.ctx, "tart") {
			last = err
		}
		refusalIn(t, last, stock.ErrUnknownSKU)
	})
}

func ledgerRestoresAShortfall(t *testing.T, s *ledgerShop) {
	s.create("cake", 100)
	s.create("tart", 0)
	require.NoError(t, s.SetBackorderLimit(s.ctx, "tart", 2))
	holder := ledgerNameOn(1)
	s.ok(s.Reserve(s.ctx, ledgerOrder(holder, "one", "cake", 1)))
	s.ok(s.Reserve(s.ctx, ledgerOrder(ledgerNameOn(2), "four", "cake", 4)))
	count := stock.Count{ID: "c 1", SKU: "cake", OnHand: 3}
	require.NoError(t, errOf(s.Count(s.ctx, count)))
	for shard := range 2 {
		s.ok(s.Reserve(s.ctx, ledgerOrder(ledgerNameOn(shard), "early", "tart", 1)))
	}
	stop := s.feed()
	s.agree("cake", stock.Level{Available: -2, Held: 5})
	s.agree("tart", stock.Level{Available: -2, Held: 2})
	event := s.db.all(stock.KindCounted)[0]
	assert.Equal(t, []any{"c 1", linesOf("cake", 3)}, []any{event.RequestID, event.Lines})
	require.ErrorIs(t, stop(), context.Canceled)

	s.wipe()
	s.restore()
	s.feed()
	s.ok(s.Cancel(s.ctx, holder, "one"))
	require.ErrorIs(t, errOf(s.Deduct(s.ctx, ledgerOrder(holder, "more", "cake", 1))), stock.ErrInsufficient)
	require.NoError(t, s.Adjust(s.ctx, stock.Adjustment{ID: "more", SKU: "cake", Delta: 2}))
	require.NoError(t, errOf(s.Count(s.ctx, count)))
	s.agree("cake", stock.Level{Available: 1, Held: 4})

	for shard := range 2 {
		buyer := ledgerNameOn(shard)
		assert.Equal(t, linesOf("tart", 1), s.ok(s.Cancel(s.ctx, buyer, "early")).Backordered)
		assert.Equal(t, linesOf("tart", 1), s.ok(s.Deduct(s.ctx, ledgerOrder(buyer, "late", "tart", 1))).Backordered)
	}
	require.ErrorIs(t, errOf(s.Deduct(s.ctx, s.next("tart", 1))), stock.ErrInsufficient)
	s.agree("tart", stock.Level{Available: -2, Sold: 2})
}
