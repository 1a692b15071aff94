package stock_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/stock"
)

func TestCrowdBuysExactlyWhatThereIs(t *testing.T) {
	t.Parallel()
	for _, shards := range []int{1, 8} {
		t.Run(fmt.Sprint(shards), func(t *testing.T) {
			eachShop(t, stock.Config{Shards: shards, Journal: true}, func(t *testing.T, s *shop) {
				s.create(stock.Item{SKU: "tv", Units: 100})
				stores := []*stock.Store{s.Store, s.instance()}
				outcomes := crowd(1000, func(i int) (stock.Receipt, error) {
					return stores[i%2].Deduct(s.ctx, orderOf(fmt.Sprint("buyer", i), "tv", 1))
				})
				assert.Equal(t, 100, winners(t, outcomes, stock.ErrInsufficient))
				s.assertLevel("tv", 0, 0, 100)
			})
		})
	}
}

func TestOrderTakesAllItsLinesOrNone(t *testing.T) {
	eachShop(t, stock.Config{}, func(t *testing.T, s *shop) {
		s.create(stock.Item{SKU: "cable", Units: 9, PerBuyer: 3}, stock.Item{SKU: "tv", Units: 2})
		order := stock.Order{ID: "1", Buyer: "ann", Lines: []stock.Line{{SKU: "tv", Units: 3}, {SKU: "cable", Units: 3}}}
		assert.Equal(t, stock.RefusalError{Reason: stock.ErrInsufficient, SKU: "tv", Requested: 3, Left: 2},
			s.refusal(order, stock.ErrInsufficient))
		s.assertLevel("cable", 9, 0, 0)
		s.assertLevel("tv", 2, 0, 0)

		// The refusal used up neither the ID nor the allowance.
		order.Lines = []stock.Line{{SKU: "tv", Units: 1}, {SKU: "cable", Units: 3}, {SKU: "tv", Units: 1}}
		assert.Equal(t, stock.Receipt{State: stock.Sold, Lines: []stock.Line{{SKU: "cable", Units: 3}, {SKU: "tv", Units: 2}}}, s.sell(order))
		assert.Equal(t, stock.Line{SKU: "tv", Units: 1}, order.Lines[0], "the caller's lines are its own")
		s.assertLevel("cable", 6, 0, 3)
		s.assertLevel("tv", 0, 0, 2)
	})
}

func TestLevelsMatchTheBuyersAnswersAfterAMixedSale(t *testing.T) {
	eachShop(t, stock.Config{Journal: true}, func(t *testing.T, s *shop) {
		buyers := s.scaled(200, 24)
		units := int64(buyers)
		s.create(stock.Item{SKU: "a", Units: units}, stock.Item{SKU: "b", Units: units})
		stores := []*stock.Store{s.Store, s.instance()}
		outcomes := crowd(buyers, func(i int) (stock.Receipt, error) {
			buyer, lines := fmt.Sprint("buyer", i), []stock.Line{{SKU: "a", Units: int64(1 + i%4)}, {SKU: "b", Units: 1}}
			receipt, err := stores[i%2].Reserve(s.ctx, stock.Order{ID: "1", Buyer: buyer, Lines: lines})
			switch {
			case err != nil || i%3 == 0:
				return receipt, err
			case i%3 == 1:
				return stores[0].Confirm(s.ctx, buyer, "1")
			}
			return stores[1].Cancel(s.ctx, buyer, "1")
		})
		require.Positive(t, winners(t, outcomes, stock.ErrInsufficient))
		for line, sku := range []string{"a", "b"} {
			taken := map[stock.State]int64{}
			for _, o := range outcomes {
				if o.err == nil {
					taken[o.State] += o.Lines[line].Units
				}
			}
			s.assertLevel(sku, units-taken[stock.Held]-taken[stock.Sold], taken[stock.Held], taken[stock.Sold])
		}
	})
}

func TestRefusalsComeInTheirOrder(t *testing.T) {
	eachShop(t, stock.Config{}, func(t *testing.T, s *shop) {
		s.create(stock.Item{SKU: "a-capped", Units: 9, OrdersPerSecond: 1}, stock.Item{SKU: "b-scarce", Units: 1},
			stock.Item{SKU: "c-limited", Units: 9, PerBuyer: 1}, stock.Item{SKU: "d-closed", Units: 9})
		require.NoError(t, s.CloseSale(s.ctx, "d-closed"))
		s.sell(orderOf("ann", "a-capped", 1))

		order := orderOf("bob", "a-capped", 1)
		for _, worse := range []stock.RefusalError{
			{SKU: "b-scarce", Reason: stock.ErrInsufficient}, {SKU: "c-limited", Reason: stock.ErrBuyerLimit},
			{SKU: "d-closed", Reason: stock.ErrNotOnSale}, {SKU: "e-unknown", Reason: stock.ErrUnknownSKU},
		} {
			order.Lines = append(order.Lines, stock.Line{SKU: worse.SKU, Units: 2})
			assert.Equal(t, worse.SKU, s.refusal(order, worse.Reason).SKU)
		}
	})
}

// Redis's Lua prints 14 digits of a number. miniredis would hide that.
func TestLargeNumbersStayExact(t *testing.T) {
	eachRealShop(t, stock.Config{Journal: true}, func(t *testing.T, s *shop) {
		const most = 1_000_000_000_000
		adjust := func(id string, delta int64) error {
			return s.Adjust(s.ctx, stock.Adjustment{ID: id, SKU: "grain", Delta: delta})
		}
		s.create(stock.Item{SKU: "grain", Units: most - 1, PerBuyer: most})
		lots := int64(120)
		if s.cfg.Shards == 1 {
			lots = 1000
		}
		winners(t, crowd(int(lots-1), func(i int) (stock.Receipt, error) { return stock.Receipt{}, adjust(fmt.Sprint(i), most) }))
		if lots == 1000 {
			assert.ErrorIs(t, adjust("past 10^15", 2), stock.ErrInvalid)
		}
		s.assertLevel("grain", lots*most-1, 0, 0)

		// All on one shard, which has to fetch more than it was given.
		winners(t, crowd(int(lots-1), func(int) (stock.Receipt, error) {
			return s.Deduct(s.ctx, orderOf(s.nameOn(0), "grain", most-1))
		}))
		s.hold(orderOf("ann", "grain", most-1))
		assert.EqualValues(t, 1, s.refusal(withID("2", orderOf("ann", "grain", 2)), stock.ErrBuyerLimit).Left)
		assert.Equal(t, lots-1, s.refusal(orderOf("bob", "grain", lots), stock.ErrInsufficient).Left)
		s.assertLevel("grain", lots-1, most-1, (lots-1)*(most-1))
	})
}

func TestOrderOf500Lines(t *testing.T) {
	eachShop(t, stock.Config{Journal: true}, func(t *testing.T, s *shop) {
		order, skus := stock.Order{ID: "1", Buyer: "ann"}, make([]string, s.scaled(500, 10))
		units := int64(several * 500 / len(skus))
		var items []stock.Item
		for i := range skus {
			skus[i] = fmt.Sprintf("sku%03d", i)
			items = append(items, stock.Item{SKU: skus[i], Units: units, PerBuyer: units})
		}
		for i := range 500 {
			order.Lines = append(order.Lines, stock.Line{SKU: skus[i%len(skus)], Units: several})
		}
		assertAll := func(want stock.Level) {
			levels, err := s.Levels(s.ctx, skus)
			require.NoError(t, err)
			for _, sku := range skus {
				require.Equal(t, want, levels[sku], sku)
			}
		}
		s.create(items...)
		assert.Len(t, s.hold(order).Lines, len(skus))
		assertAll(stock.Level{Held: units})
		s.ok(s.Confirm(s.ctx, "ann", "1"))
		assertAll(stock.Level{Sold: units})
		s.ok(s.Return(s.ctx, stock.Return{ID: "r", Buyer: "ann", OrderID: "1", Lines: order.Lines, Restock: true}))
		assertAll(stock.Level{Available: units})
	})
}
