package ledger_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/examples/dbtest"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/stock"
)

func TestMovesAndDeletionsOutliveCompaction(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, d dbtest.Database) {
		s, ctx := newShop(t, d), t.Context()
		s.cfg.Stock.Retention = brief
		l := s.open()
		items := []stock.Item{{SKU: "cake", Units: 100}, {SKU: "tart", Units: 5}}
		require.NoError(t, l.Store().Create(ctx, items...))
		require.NoError(t, l.Store().Delete(ctx, "tart"))

		srv := redistest.Start(t, redistest.Mini)
		client := srv.Client(t)
		var depots []*stock.Store
		for _, name := range []string{"east", "west"} {
			depot, err := stock.New(client, stock.Config{Name: name})
			require.NoError(t, err)
			t.Cleanup(func() { assert.NoError(t, depot.Close()) })
			require.NoError(t, depot.Create(ctx, items...))
			depots = append(depots, depot)
		}
		van := stock.Move{ID: "van", SKU: "cake", Units: 10}
		moveAll := func() {
			t.Helper()
			require.NoError(t, l.Store().Move(ctx, depots[0], van))
			for _, depot := range depots {
				require.NoError(t, depot.Move(ctx, l.Store(), van))
			}
			assert.Empty(t, s.reconcile(l))
			booked, err := l.Level(ctx, "cake")
			require.NoError(t, err)
			assert.Equal(t, stock.Level{Available: 110}, booked)
		}
		moveAll()
		s.awaitCompaction()
		require.NoError(t, l.Close())

		s.wipe()
		l = s.open()
		open, err := l.Store().InTransit(ctx)
		require.NoError(t, err)
		assert.Empty(t, open)
		// Without their records, the depots repeat every step.
		for _, key := range srv.Keys(t, "stock:") {
			if strings.HasSuffix(key, ":moves") {
				require.NoError(t, client.Do(ctx, client.B().Del().Key(key).Build()).Error())
			}
		}
		moveAll()
		require.NoError(t, l.Store().Create(ctx, items...))
		_, err = l.Store().Level(ctx, "tart")
		require.ErrorIs(t, err, stock.ErrUnknownSKU)
	})
}
