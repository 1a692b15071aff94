package stock_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/stock"
)

func TestSettleWaitsForHoldsAndEveryConsumer(t *testing.T) {
	t.Parallel()
	ledgerEach(t, stock.Config{}, func(t *testing.T, s *ledgerShop) {
		cutShort := func() {
			ctx, cancel := context.WithTimeout(s.ctx, 250*time.Millisecond)
			defer cancel()
			_, err := s.Settle(ctx, "cake", time.Millisecond)
			require.ErrorIs(t, err, context.DeadlineExceeded)
		}
		s.create("cake", 30)
		s.sellCakes(4)
		paid := s.next("cake", 2)
		s.ok(s.Reserve(s.ctx, paid))
		s.feed()
		s.await("the sale is closed", func() bool {
			cutShort()
			_, err := s.Deduct(s.ctx, ledgerOrder(paid.Buyer, "2", "cake", 99))
			return errors.Is(err, stock.ErrNotOnSale)
		})

		require.NoError(t, s.AddConsumer(s.ctx, "mail"))
		s.ok(s.Confirm(s.ctx, paid.Buyer, paid.ID))
		cutShort()

		var mail ledgerDB
		s.relay(s.Store, "mail", mail.record)
		for _, store := range []*stock.Store{s.instance(s.client), s.Store} {
			level, err := store.Settle(s.ctx, "cake", 0)
			require.NoError(t, err)
			assert.Equal(t, stock.Level{Available: 24, Sold: 6}, level)
			assert.Equal(t, level, s.db.level("cake"))
			assert.Len(t, mail.all(stock.KindConfirmed), 1)
		}
	})
}

func TestSettleDeletesAfterTheGracePeriod(t *testing.T) {
	t.Parallel()
	ledgerEach(t, stock.Config{}, func(t *testing.T, s *ledgerShop) {
		settle := func(sku string, grace time.Duration) stock.Level {
			level, err := s.Settle(s.ctx, sku, grace)
			require.NoError(t, err)
			return level
		}
		s.feed()
		s.create("kept", 5)
		settle("kept", time.Hour)
		settle("kept", time.Millisecond) // the first grace period stands

		s.create("cake", 30)
		s.sellCakes(4)
		abandoned := s.next("cake", 2)
		abandoned.HoldTTL = 100 * time.Millisecond
		s.ok(s.Reserve(s.ctx, abandoned))
		assert.Equal(t, stock.Level{Available: 26, Sold: 4}, settle("cake", 50*time.Millisecond))
		s.await("it is deleted", func() bool { return s.db.level("cake") == stock.Level{} })
		assert.Empty(t, s.keys(":t:cake"))
		s.agree("kept", stock.Level{Available: 5})

		_, err := s.Settle(s.ctx, "cake", 0)
		require.ErrorIs(t, err, stock.ErrUnknownSKU)
		_, err = s.Settle(s.ctx, "kept", -time.Second)
		require.ErrorIs(t, err, stock.ErrInvalid)
	})
}
