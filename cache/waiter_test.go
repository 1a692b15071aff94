package cache_test

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func TestFillIsAnnouncedOnlyToWaiters(t *testing.T) {
	everywhere(t, func(f *fixture) {
		var heard sync.Map
		a, b := f.instance(), f.instanceOn(filteredClient{f.client, func(m rueidis.PubSubMessage) bool {
			heard.Store(m.Message, true)
			return true
		}})
		woken := func(key int) bool {
			_, ok := heard.Load("wake - " + f.id(key))
			return ok
		}
		f.db.set(2, "unawaited")
		f.expect(a.Get, 2, "unawaited")
		_, load := f.pausedGet(a.Get, 1)
		waiter := f.get(b.Get, 1)
		f.awaitWaiter()
		load.open()

		assert.Equal(f, "v1", waiter.value())
		f.await("the announcement", func() bool { return woken(1) })
		assert.False(f, woken(2))
	})
}

func TestWaiterNeedsNoMessage(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a, b := f.instance(), f.instanceOn(f.lagging())
		_, load := f.pausedGet(a.Get, 1)
		waiter := f.get(b.Get, 1)
		f.awaitWaiter()
		load.open()
		assert.Equal(f, "v1", waiter.value())
		assert.Zero(f, b.Stats().Loads)
	})
}

func TestWaiterLoadsAloneAfterTwoLostLeases(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a := f.instance()
		f.leaseTo(1)
		waiter := f.get(a.Get, 1)
		for holder := 2; holder <= 3; holder++ {
			f.awaitWaiter()
			assert.Zero(f, f.db.loads(1))
			f.leaseTo(holder)
		}
		assert.Equal(f, "v1", waiter.value())
		assert.NotContains(f, f.entry(1), `"v1"`)
		assert.Zero(f, a.Stats().LocalEntries)
	})
}

func TestRefusedLoadCountsAsLostLease(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a := f.instance()
		_, load := f.pausedGet(a.Get, 1)
		joiner := f.get(a.Get, 1)
		f.db.set(1, "v2")
		f.leaseTo(1)
		load.open()
		f.awaitWaiter()
		f.leaseTo(2)
		assert.Equal(f, "v2", joiner.value())
	})
}

// leaseTo hands row 1 to a holder that neither fills nor lapses.
func (f *fixture) leaseTo(holder int) {
	lease := "v1 holder" + strconv.Itoa(holder) + " 0 - lease\n"
	require.NoError(f, f.redis("SET", 1, lease, "EX", "600").Error())
}

func TestCallersFinishThoughEveryLoadIsInvalidated(t *testing.T) {
	everywhere(t, func(f *fixture) {
		writer := f.instance()
		a := f.instance(func(c *config) {
			c.Load = func(ctx context.Context, key int) (string, error) {
				value, _ := f.db.load(ctx, key)
				return value, writer.Invalidate(ctx, key)
			}
		})
		first, load := f.pausedGet(a.Get, 1)
		joiner := f.get(a.Get, 1)
		load.open()
		assert.Equal(f, "v1", first.value())
		assert.Equal(f, "v1", joiner.value())
		assert.Equal(f, 2, f.db.loads(1))
	})
}

// It runs alone, since a look at Redis must take less time than the pause between two polls.
func TestAnnouncementWakesWaiter(t *testing.T) {
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		f := newFixture(t, srv)
		const pollEvery = 100 * time.Millisecond
		var looks atomic.Int64
		a := f.instanceOn(redistest.Tap(f.client, func(_ context.Context, cmds [][]string, send func()) error {
			if mentions(cmds, f.id(1)) {
				looks.Add(1)
			}
			send()
			return nil
		}))
		f.leaseTo(1)
		began := time.Now()
		f.get(a.Get, 1)
		f.await("more looks at Redis than polling explains", func() bool {
			wake := f.client.B().Publish().Channel("cache:" + f.name + ":events").Message("wake - " + f.id(1)).Build()
			require.NoError(f, f.client.Do(f.Context(), wake).Error())
			return looks.Load() > 10+int64(time.Since(began)/pollEvery)
		})
	})
}

func TestWaiterGivesUpOnLeaseThatOutlastsAnyLoad(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a := f.instance(func(c *config) { c.LoadTimeout = time.Second })
		f.leaseTo(1)
		f.expect(a.Get, 1, "v1")
		assert.Contains(f, f.entry(1), "holder1")
	})
}
