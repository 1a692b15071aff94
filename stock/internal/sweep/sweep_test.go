package sweep

import (
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/stock/internal/catalog"
	"github.com/shopcache/shopcache/stock/internal/order"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
	"github.com/shopcache/shopcache/stock/internal/transfer"
)

func TestMain(m *testing.M) { redistest.Main(m) }

// No sweeper runs in the background here, so the one pass must do it all.
func TestOnePassExpiresOnlyOverdueHolds(t *testing.T) {
	ctx, svc := t.Context(), service.New()
	client := redistest.Start(t, redistest.Mini).Client(t)
	t.Cleanup(func() { assert.NoError(t, svc.Close(service.Shutdown{})) })
	finder := shard.NewFinder(client, svc, shard.Config{
		Name: "shop", Shards: 1, MaxBacklog: 100, Retention: time.Hour, RedisTimeout: time.Minute, Logger: slog.Default(),
	})
	supplier := transfer.New(finder)
	orders := order.New(finder, supplier, time.Hour)
	s := Sweeper{Finder: finder, Orders: orders, Catalog: catalog.New(finder, supplier, orders.Changed)}
	require.NoError(t, s.Catalog.Create(ctx, catalog.Create, record.Item{SKU: "tv", Units: 9}))
	for buyer, ttl := range map[string]time.Duration{"ann": time.Millisecond, "bob": time.Hour} {
		_, err := orders.Place(ctx, true, order.Order{ID: "1", Buyer: buyer, HoldTTL: ttl}, []record.Line{{SKU: "tv", Units: 1}})
		require.NoError(t, err)
	}
	sh := finder.Found().All[0]
	require.Eventually(t, func() bool {
		work, err := sh.Due(ctx)
		return err == nil && len(work.Holds) > 0
	}, time.Minute, time.Millisecond)

	more, err := s.sweep(ctx, sh, nil)
	require.NoError(t, err)
	assert.False(t, more)
	level, err := s.Catalog.Level(ctx, "tv")
	require.NoError(t, err)
	assert.Equal(t, record.Level{Available: 8, Held: 1}, level)
}
