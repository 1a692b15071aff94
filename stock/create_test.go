package stock_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/stock"
)

func TestCreateAbsentLeavesTheOthers(t *testing.T) {
	eachShop(t, stock.Config{}, func(t *testing.T, s *shop) {
		s.create(stock.Item{SKU: "0", Units: 5}, stock.Item{SKU: "1", Units: 5})
		s.sell(orderOf("ada", "0", 2))
		require.NoError(t, s.Delete(s.ctx, "1"))
		items, skus := make([]stock.Item, s.scaled(1100, 5)), []string(nil)
		for i := range items {
			items[i], skus = stock.Item{SKU: fmt.Sprint(i), Units: 9, PerBuyer: 1}, append(skus, fmt.Sprint(i))
		}
		require.ErrorIs(t, s.CreateAbsent(s.ctx, items[2], stock.Item{SKU: "bad", Units: -1}), stock.ErrInvalid)
		require.ErrorIs(t, errOf(s.Level(s.ctx, "2")), stock.ErrUnknownSKU)

		for _, some := range [][]stock.Item{items, items[:1], items[1:2]} {
			require.NoError(t, s.CreateAbsent(s.ctx, some...))
		}
		levels, err := s.Levels(s.ctx, skus)
		require.NoError(t, err)
		assert.Len(t, levels, len(items)-1)
		assert.NotContains(t, levels, "1")
		s.assertLevel("0", 3, 0, 2)
		s.assertLevel(skus[len(skus)-1], 9, 0, 0)
	})
}

func TestOnlyRecreateBringsADeletedSKUBack(t *testing.T) {
	eachShop(t, stock.Config{Retention: 100 * time.Millisecond}, func(t *testing.T, s *shop) {
		tv, radio := stock.Item{SKU: "tv", Units: 6}, stock.Item{SKU: "radio", Units: 1}
		s.create(tv)
		require.NoError(t, s.Delete(s.ctx, "tv"))
		ending := func(suffix string) []string {
			return slices.DeleteFunc(s.keys(), func(key string) bool { return !strings.HasSuffix(key, suffix) })
		}
		waitUntil(t, "nothing is left to expire", func() bool { return len(ending(":expiring")) == 0 })
		assert.Equal(t, []string{s.key(s.shardOf("tv"), "s:tv")}, ending(":s:tv"))

		s.create(tv)
		s.create(tv, radio)
		err := s.Create(s.ctx, stock.Item{SKU: "tv", Units: 7})
		require.ErrorIs(t, err, stock.ErrConflict)
		require.ErrorContains(t, err, "Recreate")
		s.refusal(orderOf("ada", "tv", 1), stock.ErrUnknownSKU)

		require.NoError(t, s.Recreate(s.ctx, tv, radio))
		s.sell(orderOf("ada", "tv", 1))
		require.NoError(t, s.Recreate(s.ctx, tv))
		s.assertLevel("tv", 5, 0, 1)
	})
}
