package stock_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/stock"
)

func (s *shop) skus() (all []string) {
	s.t.Helper()
	for sku, err := range s.SKUs(s.ctx) {
		require.NoError(s.t, err)
		all = append(all, sku)
	}
	slices.Sort(all)
	return all
}

func TestCreateAndAdjustHappenOnce(t *testing.T) {
	eachShop(t, stock.Config{}, func(t *testing.T, s *shop) {
		item, stores := stock.Item{SKU: "tv", Units: 9}, []*stock.Store{s.Store, s.instance()}
		winners(t, crowd(2, func(i int) (stock.Receipt, error) { return stock.Receipt{}, stores[i].Create(s.ctx, item) }))
		s.sell(orderOf("ann", "tv", 1))
		s.create(item)
		assert.ErrorIs(t, s.Create(s.ctx, stock.Item{SKU: "radio"}, stock.Item{SKU: "tv", Units: 8}), stock.ErrConflict)
		assert.ErrorIs(t, errOf(s.Level(s.ctx, "radio")), stock.ErrUnknownSKU)

		adjust := func(id string, delta int64) error {
			return s.Adjust(s.ctx, stock.Adjustment{ID: id, SKU: "tv", Delta: delta})
		}
		for range 2 {
			require.NoError(t, adjust("in", 4))
		}
		assert.ErrorIs(t, adjust("in", 5), stock.ErrConflict)
		assert.EqualValues(t, 12, refusalIn(t, adjust("out", -13), stock.ErrInsufficient).Left)
		for range 2 {
			require.NoError(t, adjust("out", -12))
		}
		s.assertLevel("tv", 0, 0, 1)
	})
}

func TestLevelsAndSKUsCoverManyPages(t *testing.T) {
	eachShop(t, stock.Config{}, func(t *testing.T, s *shop) {
		assert.Empty(t, s.skus())
		count := 6
		if s.cfg.Shards == 1 {
			count = s.scaled(1100, count)
		}
		var items []stock.Item
		var skus []string
		want := map[string]stock.Level{}
		for i := range int64(count) {
			sku := fmt.Sprintf("sku%04d", i)
			items, skus, want[sku] = append(items, stock.Item{SKU: sku, Units: i}), append(skus, sku), stock.Level{Available: i}
		}
		s.create(items...)
		assert.Equal(t, skus, s.skus())
		levels, err := s.Levels(s.ctx, append(skus, "unknown"))
		require.NoError(t, err)
		assert.Equal(t, want, levels)
		for _, err := range s.SKUs(s.ctx) {
			assert.NoError(t, err)
			break // an iterator that went on would panic
		}
	})
}

func TestDeletedSKUStartsAfresh(t *testing.T) {
	eachShop(t, stock.Config{}, func(t *testing.T, s *shop) {
		s.create(stock.Item{SKU: "tv", Units: 9, PerBuyer: 7})
		s.hold(orderOf("bob", "tv", 1))
		refusalIn(t, s.Delete(s.ctx, "tv"), stock.ErrHeld)
		s.sell(orderOf("ann", "tv", 7))
		s.ok(s.Cancel(s.ctx, "bob", "order"))
		for range 2 {
			require.NoError(t, s.Delete(s.ctx, "tv"))
		}
		assert.Empty(t, s.skus())
		s.refusal(orderOf("cy", "tv", 1), stock.ErrUnknownSKU)
		assert.True(t, s.sell(orderOf("ann", "tv", 7)).Replayed)

		require.NoError(t, s.Recreate(s.ctx, stock.Item{SKU: "tv", Units: 6, PerBuyer: 6}))
		s.sell(withID("new", orderOf("ann", "tv", 6)))
		s.ok(s.Cancel(s.ctx, "ann", "order")) // of the earlier SKU
		s.assertLevel("tv", 0, 0, 6)
		s.refusal(withID("more", orderOf("ann", "tv", 1)), stock.ErrBuyerLimit)
	})
}

func TestHoldThatOvertakesDeleteKeepsTheSKU(t *testing.T) {
	eachShop(t, stock.Config{}, func(t *testing.T, s *shop) {
		s.create(stock.Item{SKU: "tv", Units: 9})
		gate := newGate(t)
		admin := s.tapped(func(tr trip, send func()) error {
			if tr.mentions(" frozen ") {
				gate.pass()
			}
			send()
			return nil
		})
		done := make(chan error, 1)
		go func() { done <- admin.Delete(s.ctx, "tv") }()
		gate.await()
		s.hold(orderOf("ann", "tv", 1))
		gate.open()
		assert.ErrorIs(t, receive(t, done), stock.ErrHeld)
		s.sell(orderOf("bob", "tv", 8))
	})
}
