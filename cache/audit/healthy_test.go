package audit_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/shopcache/shopcache/bloom"
	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/cache/audit"
	"github.com/shopcache/shopcache/cart"
	"github.com/shopcache/shopcache/hotkey"
	"github.com/shopcache/shopcache/lock"
	"github.com/shopcache/shopcache/stock"
)

// Each structure here is over 10 KiB or has no TTL, so that it would be reported if the
// audit did not know it. That ties the audit's shapes to the keys that the packages write.
func TestAHealthyShopHasNoFindingAboutItsKeys(t *testing.T) {
	onBoth(t, func(s site) {
		ctx := s.Context()
		s.loadMany(cache.Config[int, string]{Name: "product", TTL: 10 * time.Minute, StaleIfError: time.Hour}, 3000)

		filter, err := bloom.New(s.client, bloom.Config{Name: "product", Capacity: 500_000, RedisTimeout: patience})
		require.NoError(s, err)
		defer filter.Close()
		require.NoError(s, filter.Rebuild(ctx, func(yield func(string, error) bool) { yield("1", nil) }))

		locks, err := lock.New(s.client, lock.Config{Name: "jobs", TTL: time.Minute})
		require.NoError(s, err)
		defer locks.Close()

		carts, err := cart.New(s.client, cart.Config{Name: "shop", RedisTimeout: patience})
		require.NoError(s, err)
		defer carts.Close()
		var lines []cart.Op
		for i := range 500 {
			lines = append(lines, cart.Add(strconv.Itoa(i), 1).WithAttributes(text(1024)))
		}
		_, err = carts.Update(ctx, "ada", lines...)
		require.NoError(s, err)

		rank(s, "product", numbered(250)...)
		store := sell(s, 1500)

		judge := func(context.Context) error {
			report := s.audit(audit.Config{})
			assert.Empty(s, aboutKeys(report))
			assert.Empty(s, report.NotChecked)
			var prefixes []string
			for _, p := range report.Prefixes {
				prefixes = append(prefixes, p.Name)
			}
			assert.ElementsMatch(s, []string{
				"cache:product:", "bloom:{product}:", "lock:jobs:", "cart:shop:", "hotkey:{product}:", "stock:shop:",
			}, prefixes)
			assert.Len(s, report.HotKeys, 10)
			return nil
		}
		require.NoError(s, locks.Do(ctx, "during the sale", judge))

		relayed := make(chan error)
		go func() {
			relayed <- store.Relay(ctx, "ledger", func(context.Context, []stock.Event) error { return nil })
		}()
		_, err = store.Settle(ctx, "cake", time.Hour)
		require.NoError(s, errors.Join(err, store.Close()))
		assert.ErrorIs(s, <-relayed, stock.ErrClosed)
		require.NoError(s, locks.Do(ctx, "after the sale", judge))
	})
}

// sell runs a sale in which most orders are paid for, and some cancelled.
func sell(s site, buyers int) *stock.Store {
	ctx := s.Context()
	store, err := stock.New(s.client, stock.Config{Name: "shop", Journal: true, RedisTimeout: patience})
	require.NoError(s, err)
	s.Cleanup(func() { _ = store.Close() })
	require.NoError(s, store.AddConsumer(ctx, "ledger"))
	require.NoError(s, store.Create(ctx, stock.Item{SKU: "cake", Units: 100_000, PerBuyer: 2}))
	var orders errgroup.Group
	orders.SetLimit(200)
	for i := range buyers {
		orders.Go(func() error {
			order := stock.Order{ID: "1", Buyer: fmt.Sprintf("buyer-%080d", i), Lines: []stock.Line{{SKU: "cake", Units: 1}}}
			if _, err := store.Reserve(ctx, order); err != nil {
				return err
			}
			if i%10 == 0 {
				_, err := store.Cancel(ctx, order.Buyer, order.ID)
				return err
			}
			_, err := store.Confirm(ctx, order.Buyer, order.ID)
			return err
		})
	}
	require.NoError(s, orders.Wait())
	return store
}

// rank has a Detector put keys into its ranking.
func rank(s site, name string, keys ...string) {
	detector, err := hotkey.New(s.client, hotkey.Config{Name: name, Window: time.Second, Slices: 5})
	require.NoError(s, err)
	require.Eventually(s, func() bool {
		for _, key := range keys {
			detector.Record(key)
		}
		ranked, _ := detector.Ranking(s.Context(), 1000)
		return len(ranked) >= len(keys)
	}, patience, 20*time.Millisecond)
	require.NoError(s, detector.Close())
}
