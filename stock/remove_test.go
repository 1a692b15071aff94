package stock_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/stock"
)

func (s *shop) remove(opts stock.RemoveOptions) error {
	return stock.Remove(s.ctx, s.client, s.cfg, opts)
}

// removeThrough is remove, with round trips that go through around.
func (s *shop) removeThrough(around func(tr trip, send func()) error) error {
	client := redistest.Tap(s.client, func(_ context.Context, cmds [][]string, send func()) error { return around(cmds, send) })
	return stock.Remove(s.ctx, client, s.cfg, stock.RemoveOptions{})
}

func (s *shop) awaitNoKeys() {
	s.t.Helper()
	for deadline := time.Now().Add(patience); len(s.keys()) > 0 && time.Now().Before(deadline); {
		time.Sleep(25 * time.Millisecond)
	}
	require.Empty(s.t, s.keys())
}

// lostCounter counts the log lines that speak of a loss.
type lostCounter struct{ atomic.Int64 }

func (c *lostCounter) Write(line []byte) (int, error) {
	if strings.Contains(string(line), "lost") {
		c.Add(1)
	}
	return len(line), nil
}

func TestRemovedStoreLeavesNoKeysAndClosesItsInstances(t *testing.T) {
	eachShop(t, stock.Config{}, func(t *testing.T, s *shop) {
		var losses lostCounter
		s.cfg.Logger = slog.New(slog.NewTextHandler(&losses, &slog.HandlerOptions{Level: slog.LevelWarn}))
		other := s.instance()
		s.scatter(stock.Item{SKU: "tv", Units: 90, PerBuyer: 90, OrdersPerSecond: 1000})
		s.create(stock.Item{SKU: "old"})
		require.NoError(t, s.Delete(s.ctx, "old"))
		require.NoError(t, s.Adjust(s.ctx, stock.Adjustment{ID: "more", SKU: "tv", Delta: 1}))
		s.ok(other.Deduct(s.ctx, orderOf("ann", "tv", 1)))

		for range 2 {
			require.NoError(t, s.remove(stock.RemoveOptions{}))
		}
		s.awaitNoKeys()
		assert.ErrorIs(t, errOf(other.Deduct(s.ctx, orderOf("bob", "tv", 1))), stock.ErrClosed)
		assert.ErrorIs(t, other.Create(s.ctx, stock.Item{SKU: "tv"}), stock.ErrClosed)
		assert.ErrorIs(t, s.Reopen(s.ctx), stock.ErrClosed)
		require.NoError(t, other.Close())
		assert.Empty(t, s.keys())
		assert.Zero(t, losses.Load())

		s.Store = s.instance()
		s.create(stock.Item{SKU: "tv", Units: 1})
		assert.False(t, s.sell(orderOf("ann", "tv", 1)).Replayed)
	})
}

func TestRemovedStoreLeavesNoKeysThoughItsInstanceIsFarAway(t *testing.T) {
	t.Parallel()
	s := newShop(t, redistest.Start(t, redistest.Single), stock.Config{})
	client, link := s.srv.Link(t)
	require.NoError(t, s.open(client, s.cfg).Create(s.ctx, stock.Item{SKU: "tv", Units: 1}))
	require.NoError(t, s.Close())
	link.Delay(400 * time.Millisecond)

	require.NoError(t, s.remove(stock.RemoveOptions{}))
	s.awaitNoKeys()
}

func TestRemoveRefusesUnfinishedBusiness(t *testing.T) {
	eachShop(t, stock.Config{Shards: several, Journal: true}, func(t *testing.T, s *shop) {
		refused := func(text string) {
			t.Helper()
			err := s.remove(stock.RemoveOptions{})
			assert.ErrorIs(t, err, stock.ErrConflict)
			assert.NotErrorIs(t, err, stock.ErrOutcomeUnknown)
			assert.ErrorContains(t, err, text)
		}
		s.create(stock.Item{SKU: "tv", Units: 9})
		s.hold(orderOf("ann", "tv", 1))
		refused("1 open holds, 2 undelivered events")
		s.ok(s.Confirm(s.ctx, "ann", "order"))
		refused("0 open holds, 3 undelivered events")

		ctx, stop := context.WithCancel(s.ctx)
		ended := make(chan error, 1)
		go func() {
			ended <- s.Relay(ctx, "db", func(_ context.Context, events []stock.Event) error {
				for _, e := range events {
					if e.Kind == stock.KindConfirmed {
						return stock.BadEvent(e, errReplyLost)
					}
				}
				return nil
			})
		}()
		waitUntil(t, "all is relayed", func() bool { return s.Stats().Relayed == 2 && s.Stats().DeadLettered == 1 })
		stop()
		assert.ErrorIs(t, receive(t, ended), context.Canceled)
		refused("0 undelivered events and 1 dead letters")

		s.do("DEL", s.key(1, "shard"))
		assert.ErrorIs(t, s.remove(stock.RemoveOptions{}), stock.ErrLost)
		require.NoError(t, s.remove(stock.RemoveOptions{Force: true}))
		s.awaitNoKeys()
	})
}

func TestHoldThatOvertakesRemoveIsKept(t *testing.T) {
	eachShop(t, stock.Config{Shards: several}, func(t *testing.T, s *shop) {
		s.scatter(stock.Item{SKU: "tv", Units: 9})
		sealing, done, buyer := newGate(t), make(chan error, 1), s.nameOn(1)
		go func() {
			done <- s.removeThrough(func(tr trip, send func()) error {
				if tr.mentions(s.key(1, "shard"), " removed ") {
					sealing.pass()
				}
				send()
				return nil
			})
		}()
		sealing.await()
		s.hold(orderOf(buyer, "tv", 1))
		sealing.open()
		err := receive(t, done)
		assert.ErrorIs(t, err, stock.ErrOutcomeUnknown)
		assert.ErrorIs(t, err, stock.ErrConflict)

		assert.ErrorIs(t, errOf(s.Deduct(s.ctx, orderOf(s.nameOn(0), "tv", 1))), stock.ErrClosed)
		assert.ErrorIs(t, errOf(s.Level(s.ctx, "tv")), stock.ErrClosed)
		assert.ErrorIs(t, s.Reopen(s.ctx), stock.ErrClosed, "a sealed shard is not a lost one")
		s.ok(s.Confirm(s.ctx, buyer, "order"))
		require.NoError(t, s.remove(stock.RemoveOptions{}))
		s.awaitNoKeys()
	})
}

func TestRemoveIsFinishedAfterACrashAtAnyStep(t *testing.T) {
	t.Parallel()
	redistest.EachReal(t, func(t *testing.T, srv *redistest.Server) {
		for last, finished := int64(0), false; !finished; last++ {
			s := newShop(t, srv, stock.Config{Shards: 2})
			s.scatter(stock.Item{SKU: "tv", Units: 8})
			require.NoError(t, s.Close())

			var writes atomic.Int64
			finished = nil == s.removeThrough(func(tr trip, send func()) error {
				if writes.Load() > last {
					return errNeverLeft
				}
				send()
				if (tr.mentions("\nUNLINK\n") || tr.mentions(":roll\n")) && writes.Add(1) > last {
					return errReplyLost
				}
				return nil
			})
			s.Store = s.instance()
			_, err := s.Level(s.ctx, "tv")
			require.NotErrorIs(t, err, stock.ErrLost, fmt.Sprint("after write ", last))
			require.NoError(t, s.remove(stock.RemoveOptions{}))
			require.NoError(t, s.Close())
			require.NoError(t, s.remove(stock.RemoveOptions{})) // the instance may have enrolled late
			require.Empty(t, s.keys())
		}
	})
}

// removeUnseen removes the store while its only instance is cut off, and returns the
// keys that are left. wake ends the cut, and returns once that instance has closed itself.
func (s *shop) removeUnseen() (left []string, wake func()) {
	require.NoError(s.t, s.Close())
	client, link := s.srv.Link(s.t)
	sleeper := s.open(client, s.cfg)
	require.NoError(s.t, sleeper.Create(s.ctx, stock.Item{SKU: "tv", Units: 9}))
	link.Cut()
	require.NoError(s.t, s.remove(stock.RemoveOptions{}))
	return s.keys(), func() {
		link.Restore()
		waitUntil(s.t, "the instance has closed", func() bool { return errors.Is(errOf(sleeper.Level(s.ctx, "tv")), stock.ErrClosed) })
		require.NoError(s.t, sleeper.Close())
	}
}

func (s *shop) ttl(key string) time.Duration {
	reply := s.do("PTTL", key)
	millis, err := reply.AsInt64()
	require.NoError(s.t, err)
	return time.Duration(millis) * time.Millisecond
}

func TestInstanceThatSleptThroughARemovalBringsNothingBack(t *testing.T) {
	eachRealShop(t, stock.Config{Shards: 1}, func(t *testing.T, s *shop) {
		rolls, wake := s.removeUnseen()
		require.NotEmpty(t, rolls)
		for _, key := range rolls {
			assert.InDelta(t, 24, s.ttl(key).Hours(), 1, key)
		}
		wake()
		assert.Subset(t, rolls, s.keys())
	})
}

func TestNewStoreOutlivesTheRemovalOfItsName(t *testing.T) {
	eachRealShop(t, stock.Config{Shards: several}, func(t *testing.T, s *shop) {
		rolls, wake := s.removeUnseen()
		s.Store = s.instance()
		s.scatter(stock.Item{SKU: "tv", Units: 6})
		wake()
		for _, key := range rolls {
			assert.Equal(t, -time.Millisecond, s.ttl(key), "%s must not expire", key)
		}
		s.sell(orderOf("ann", "tv", 6))
	})
}
