package stock_test

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/internal/testkit/released"
	"github.com/shopcache/shopcache/stock"
)

// startReleased runs testdata/released until it has made its store. The result has it sell to a buyer.
func startReleased(t *testing.T, program, addr, name string) func(buyer string) string {
	cmd := exec.CommandContext(t.Context(), program, addr, name)
	cmd.Stderr = os.Stderr
	in, err := cmd.StdinPipe()
	require.NoError(t, err)
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the test's ctx has killed it
	lines := bufio.NewScanner(out)
	require.True(t, lines.Scan())
	return func(buyer string) string {
		_, err := fmt.Fprintln(in, buyer)
		require.NoError(t, err)
		require.True(t, lines.Scan())
		return lines.Text()
	}
}

// evictable lists the keys with a TTL, other than leases.
func (s *shop) evictable() []string {
	return slices.DeleteFunc(s.keys(), func(key string) bool {
		reply := s.do("PTTL", key)
		left, _ := reply.AsInt64()
		return left < 0 || strings.HasSuffix(key, ":migration")
	})
}

func (s *shop) migrated() bool {
	for shard := range s.cfg.Shards {
		if !strings.HasPrefix(s.get(s.key(shard, "shard")), "v2 ") {
			return false
		}
	}
	return true
}

func TestReleasedStoreMigratesInMidSale(t *testing.T) {
	t.Parallel()
	program := released.Build(t, "testdata/released")
	redistest.EachReal(t, func(t *testing.T, srv *redistest.Server) {
		cfg := stock.Config{Name: redistest.Name(t), Shards: several, RedisTimeout: patience}
		s := &shop{t: t, ctx: t.Context(), srv: srv, client: srv.Client(t), cfg: cfg}
		sellOnOld := startReleased(t, program, srv.Addrs()[0], cfg.Name)
		require.Equal(t, "sold", sellOnOld("early"))
		require.Len(t, s.evictable(), 2+several, "an Adjust, a Return, and a deleted SKU on each shard")

		// The first new instance gets no further than shutting the release out, and then stops.
		var cutShort atomic.Bool
		s.Store = s.tapped(func(tr trip, send func()) error {
			if tr.mentions("[ars]:*") {
				cutShort.Store(true)
				return errNeverLeft
			}
			send()
			return nil
		})
		sold := int64(1)
		waitUntil(t, "the release refuses on every shard", func() bool {
			refused := 0
			for shard := range several {
				order := orderOf(s.nameOn(shard), "tv", 1)
				answer := sellOnOld(order.Buyer)
				require.Contains(t, []string{"sold", "refused"}, answer)
				assert.Equal(t, answer == "sold", s.sell(order).Replayed)
				sold++
				if answer == "refused" {
					refused++
				}
			}
			return refused == several && cutShort.Load()
		})
		require.NoError(t, s.Close())
		require.False(t, s.migrated())

		s.Store = s.instance()
		s.instance()
		waitUntil(t, "the shards are migrated", s.migrated)
		assert.Empty(t, s.evictable())
		var deadlines int64
		for shard := range several {
			reply := s.do("ZCOUNT", s.key(shard, "expiring"), fmt.Sprint(time.Now().Add(23*time.Hour).UnixMilli()), "+inf")
			count, _ := reply.AsInt64()
			deadlines += count
		}
		assert.EqualValues(t, 2+several, deadlines)

		assert.Equal(t, "refused", sellOnOld("late"))
		require.NoError(t, s.Adjust(s.ctx, stock.Adjustment{ID: "delivery", SKU: "tv", Delta: 50}))
		request := stock.Return{ID: "return", Buyer: "ann", OrderID: "order", Lines: linesOf("tv", 1), Restock: true}
		assert.True(t, s.ok(s.Return(s.ctx, request)).Replayed)
		s.ok(s.Confirm(s.ctx, "bob", "order"))
		s.assertLevel("tv", 100_000-sold-1, 0, sold+1)
	})
}

func TestRequestIDsAreSweptAndNeverEvictable(t *testing.T) {
	eachShop(t, stock.Config{Shards: 1}, func(t *testing.T, s *shop) {
		s.create(stock.Item{SKU: "tv", Units: 9, OrdersPerSecond: 9}, stock.Item{SKU: "gone"}, stock.Item{SKU: "again"})
		s.sell(orderOf("ann", "tv", 1))
		s.ok(s.Return(s.ctx, stock.Return{ID: "r", Buyer: "ann", OrderID: "order", Lines: linesOf("tv", 1)}))
		require.NoError(t, s.Adjust(s.ctx, stock.Adjustment{ID: "a", SKU: "tv", Delta: 1}))
		require.NoError(t, s.Delete(s.ctx, "gone"))
		require.NoError(t, s.Delete(s.ctx, "again"))
		require.NoError(t, s.Recreate(s.ctx, stock.Item{SKU: "again", Units: 3}))
		assert.Empty(t, s.evictable())

		// The deadlines are brought forward, and XX adds none that is missing.
		for _, suffix := range []string{"a:tv:a", "r:ann:order:r", "p:tv", "s:gone"} {
			s.do("ZADD", s.key(0, "expiring"), "XX", "1", suffix)
		}
		s.do("ZADD", s.key(0, "expiring"), "1", "s:again") // as a copy of the SKU would have
		waitUntil(t, "all are swept", func() bool { return !slices.Contains(s.keys(), s.key(0, "expiring")) })
		for _, suffix := range []string{"a:tv:a", "r:ann:order:r", "p:tv"} {
			assert.NotContains(t, s.keys(), s.key(0, suffix))
		}
		assert.Contains(t, s.keys(), s.key(0, "s:gone"))
		s.assertLevel("again", 3, 0, 0)
	})
}

func TestExtraWordsOutliveEveryChange(t *testing.T) {
	eachShop(t, stock.Config{Shards: 1}, func(t *testing.T, s *shop) {
		const extra = " note=a%20b"
		s.create(stock.Item{SKU: "tv", Units: 9})
		s.hold(orderOf("ann", "tv", 2))
		keys := []string{s.key(0, "s:tv"), s.key(0, "o:ann:order")}
		for _, key := range keys {
			s.do("APPEND", key, extra)
		}
		s.ok(s.Confirm(s.ctx, "ann", "order"))
		s.ok(s.Return(s.ctx, stock.Return{ID: "r", Buyer: "ann", OrderID: "order", Lines: linesOf("tv", 1), Restock: true}))
		require.NoError(t, s.SetRules(s.ctx, "tv", stock.Rules{PerBuyer: 1}))
		s.sell(orderOf("bob", "tv", 1))
		s.assertLevel("tv", 7, 0, 2)
		for _, key := range keys {
			assert.True(t, strings.HasSuffix(s.get(key), extra), key)
		}
	})
}
