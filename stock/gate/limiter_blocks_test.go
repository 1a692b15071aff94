package gate_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/stock/gate"
)

func TestBlockAndUnblockHoldEverywhereOnceTheyReturn(t *testing.T) {
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		ctx, cfg := t.Context(), hourly(t, 1000)
		slow, link := srv.Link(t)
		client, lookups := countLookups(slow, new(atomic.Bool))
		here, there := openLimiter(t, srv.Client(t), cfg), openLimiter(t, client, cfg)
		awaitLease(t, there, lookups)
		link.Delay(40 * time.Millisecond)
		for range 3 {
			require.NoError(t, here.Block(ctx, "bot", time.Hour))
			for _, l := range []*gate.Limiter{there, here} {
				assert.InDelta(t, time.Hour, retryAfter(t, l.Allow(ctx, "bot"), gate.ErrBlocked), float64(time.Minute))
			}
			require.NoError(t, here.Unblock(ctx, "bot"))
			require.NoError(t, there.Allow(ctx, "bot"))
			require.NoError(t, here.Allow(ctx, "bot"))
		}
		require.NoError(t, here.Unblock(ctx, "never blocked"))

		require.NoError(t, here.Block(ctx, "bot", time.Hour))
		link.Cut()
		defer link.Restore()
		assert.ErrorIs(t, there.Allow(ctx, "bot"), gate.ErrBlocked, "it has lost Redis, and keeps the block")
		assert.EqualValues(t, 1, there.Stats().Blocks)
		assert.Error(t, there.Unblock(ctx, "bot"))
		assert.ErrorIs(t, there.Allow(ctx, "bot"), gate.ErrBlocked)
	})
}

func TestAnInstanceThatCannotFollowTheListAsksRedis(t *testing.T) {
	redistest.EachReal(t, func(t *testing.T, srv *redistest.Server) {
		ctx, cfg, deaf := t.Context(), hourly(t, 1000), new(atomic.Bool)
		client, lookups := countLookups(srv.Client(t), deaf)
		here, there := openLimiter(t, srv.Client(t), cfg), openLimiter(t, client, cfg)
		awaitLease(t, there, lookups)
		deaf.Store(true)
		require.NoError(t, here.Block(ctx, "bot", time.Hour))
		assert.ErrorIs(t, there.Allow(ctx, "bot"), gate.ErrBlocked)
		require.NoError(t, here.Unblock(ctx, "bot"))
		assert.NoError(t, there.Allow(ctx, "bot"))
	})
}

func TestALaterInstanceKnowsTheBlocks(t *testing.T) {
	redistest.EachReal(t, func(t *testing.T, srv *redistest.Server) {
		const blocks = 1100 // three pages of the log
		ctx, cfg := t.Context(), hourly(t, 1000)
		first := openLimiter(t, srv.Client(t), cfg)
		var blocking sync.WaitGroup
		for i := range blocks {
			blocking.Go(func() { assert.NoError(t, first.Block(ctx, fmt.Sprint("bot", i), time.Hour)) })
		}
		blocking.Wait()
		require.NoError(t, first.Close())

		client, link := srv.Link(t)
		later := openLimiter(t, client, cfg)
		assert.ErrorIs(t, later.Allow(ctx, "bot7"), gate.ErrBlocked, "its very first call")
		require.Eventually(t, func() bool { return later.Stats().Blocks == blocks }, unhurried, 10*time.Millisecond)
		link.Cut()
		defer link.Restore()
		assert.ErrorIs(t, later.Allow(ctx, "bot1099"), gate.ErrBlocked)
	})
}

func TestNoKeyOfALimiterHasATTL(t *testing.T) {
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		cfg, client := hourly(t, 1), srv.Client(t)
		l := openLimiter(t, client, cfg)
		require.NoError(t, l.Allow(t.Context(), "ann"))
		require.NoError(t, l.Block(t.Context(), "bot", time.Hour))
		keys := srv.Keys(t, "gate:"+cfg.Name+":")
		require.GreaterOrEqual(t, len(keys), 5)
		for _, key := range keys {
			ttl, err := client.Do(t.Context(), client.B().Pttl().Key(key).Build()).AsInt64()
			require.NoError(t, err)
			assert.EqualValues(t, -1, ttl, key)
		}
	})
}

// The instance that made the changes has gone, so another must hand them back.
func TestBlocksOutlastALossOfWrites(t *testing.T) {
	for fault, deployment := range map[redistest.Fault]redistest.Deployment{
		redistest.CutOffReplica: redistest.InCluster, redistest.OldSnapshot: redistest.OneAddress, redistest.Flush: redistest.OneAddress,
	} {
		t.Run(string(fault), func(t *testing.T) {
			t.Parallel()
			ctx, cfg, scene := t.Context(), hourly(t, 1000), redistest.StartScene(t, deployment, fault)
			client, lookups := countLookups(scene.Client(t), new(atomic.Bool))
			writer, witness := openLimiter(t, scene.Client(t), cfg), openLimiter(t, client, cfg)
			awaitLease(t, witness, lookups)
			require.NoError(t, writer.Block(ctx, "pardoned", time.Hour))
			scene.Mark(t)
			require.NoError(t, writer.Unblock(ctx, "pardoned"))
			require.NoError(t, writer.Block(ctx, "bot", time.Hour))
			require.NoError(t, writer.Close())
			scene.Strike(t)

			for _, l := range []*gate.Limiter{openLimiter(t, scene.Client(t), cfg), witness} {
				assert.ErrorIs(t, l.Allow(ctx, "bot"), gate.ErrBlocked)
				assert.NoError(t, l.Allow(ctx, "pardoned"))
			}
		})
	}
}

func TestAnEvictedListComesBackWithoutTheBlockThatWasJustLifted(t *testing.T) {
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		ctx, cfg, client := t.Context(), hourly(t, 1000), srv.Client(t)
		l := openLimiter(t, client, cfg)
		require.NoError(t, l.Block(ctx, "bot", time.Hour))
		require.NoError(t, l.Block(ctx, "pardoned", time.Hour))
		require.NoError(t, client.Do(ctx, client.B().Del().Key("gate:"+cfg.Name+":l:{blocks}:v1:log").Build()).Error())
		require.NoError(t, l.Unblock(ctx, "pardoned"))
		later := openLimiter(t, client, cfg)
		require.Eventually(t, func() bool { return later.Stats().Blocks > 0 }, unhurried, 10*time.Millisecond)
		assert.ErrorIs(t, later.Allow(ctx, "bot"), gate.ErrBlocked)
		assert.NoError(t, later.Allow(ctx, "pardoned"))
	})
}
