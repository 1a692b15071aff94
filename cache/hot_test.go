package cache_test

import (
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdk "go.opentelemetry.io/otel/sdk/metric"

	"github.com/shopcache/shopcache/hotkey"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

// hotRow calls row 1 hot, and counts all reads.
type hotRow struct{ reads atomic.Int64 }

func (h *hotRow) Record(string)       { h.reads.Add(1) }
func (*hotRow) IsHot(key string) bool { return key == "1" }

func hot(c *config)           { c.HotKeys = &hotRow{} }
func lastingCopies(c *config) { c.LocalTTL = time.Hour }

// leaveEnding caches rows with two minutes left, well within the last fifth of the default TTL.
func (f *fixture) leaveEnding(keys ...int) {
	f.Helper()
	l := f.instance(func(c *config) { c.TTL = 2 * time.Minute })
	f.getMany(l, keys...).value()
	require.NoError(f, l.Close())
}

func (f *fixture) detector() *hotkey.Detector {
	f.Helper()
	d, err := hotkey.New(f.client, hotkey.Config{Name: f.name, Window: time.Second, Threshold: 10})
	require.NoError(f, err)
	f.Cleanup(func() { _ = d.Close() })
	return d
}

func TestEveryReadIsRecordedOnce(t *testing.T) {
	everywhere(t, func(f *fixture) {
		keys := &hotRow{}
		a := f.instance(func(c *config) { c.HotKeys = keys })
		f.expect(a.Get, 1, "v1")
		f.expect(a.Get, 1, "v1")
		f.expect(a.Strict().Get, 1, "v1")
		f.getMany(a, 1, 2).value()
		assert.EqualValues(f, 5, keys.reads.Load())
	})
}

func TestHotKeyIsRefreshedOnceAndNobodyWaits(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.db.set(2, "cold")
		f.leaveEnding(1, 2)
		f.db.set(1, "v2")
		fleet := []*loader{f.instance(hot, lastingCopies), f.instance(hot, lastingCopies), f.instance(hot, noLocal)}
		load := f.db.pause()
		for _, l := range fleet {
			f.expect(l.Get, 2, "cold")
			f.expect(l.Get, 1, "v1")
		}
		load.await()
		for _, l := range fleet {
			f.expect(l.Get, 1, "v1")
			f.expect(l.Strict().Get, 1, "v1")
		}
		load.open()

		var refreshes int64
		for _, l := range fleet {
			require.NoError(f, l.Close()) // which lets refreshes finish
			refreshes += l.Stats().Refreshes
			assert.Zero(f, l.Stats().Misses)
		}
		assert.EqualValues(f, 1, refreshes)
		assert.Equal(f, []int{2, 1}, []int{f.db.loads(1), f.db.loads(2)})
		f.expect(f.instance().Get, 1, "v2")
		assert.Greater(f, f.ttl(1), 20*time.Minute)
	})
}

func TestChangeBeatsHotRefresh(t *testing.T) {
	eachChange(t, func(f *fixture, change func(*loader)) {
		f.leaveEnding(1)
		a := f.instanceOn(f.lagging(), hot, noLocal)
		_, load := f.pausedGet(a.Get, 1)
		change(f.instance())
		load.open()
		f.await("the refused fill", func() bool { return a.Stats().RefusedFills == 1 })
		f.expect(a.Get, 1, "v2")
	})
}

func TestHotCopyIsRenewedBehindItsReaders(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a := f.instance(func(c *config) { c.HotKeys, c.LocalTTL = f.detector(), 500*time.Millisecond })
		f.expect(a.Get, 1, "v1")
		// Local hits alone make the key hot. A stall lets a copy expire, and the count starts again.
		since, beyond := time.Now(), int64(0)
		f.await("local hits for longer than LocalTTL", func() bool {
			f.expect(a.Get, 1, "v1")
			if hits := a.Stats().RedisHits; hits != beyond {
				since, beyond = time.Now(), hits
			}
			return time.Since(since) > 600*time.Millisecond && f.inspect(a, 1).LocalTTL > 200*time.Millisecond && a.Stats().RedisHits == beyond
		})
		assert.Equal(f, 1, f.db.loads(1))
	})
}

func TestFailedHotRefreshRestsAndTriesAgain(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.leaveEnding(1)
		f.db.fail(errSource)
		a, began := f.instance(hot, noLocal), time.Now()
		for range 50 {
			f.expect(a.Get, 1, "v1")
		}
		assert.LessOrEqual(f, a.Stats().Loads, 1+int64(time.Since(began)/time.Second))

		f.db.set(1, "v2")
		f.db.fail(nil)
		f.awaitValue(a, 1, "v2")
		assert.Zero(f, a.Stats().Misses)
	})
}

func TestShortOwnTTLStartsNoRefreshLoop(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a := f.instance(hot, noLocal, ttlFor(2*time.Minute))
		for range 10 {
			f.expect(a.Get, 1, "v1")
		}
		require.NoError(f, a.Close())
		assert.Equal(f, 1, f.db.loads(1))
	})
}

func TestLocalHotOnly(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.db.set(2, "cold")
		a, link := f.linked(hot, func(c *config) { c.LocalHotOnly = true })
		for range 3 {
			f.getMany(a, 1, 2).value()
		}
		assert.EqualValues(f, 2, a.Stats().LocalHits)
		assert.EqualValues(f, 2, a.Stats().RedisHits)

		link.Cut()
		f.await("a copy of the cold key", func() bool {
			f.expect(a.Get, 2, "cold")
			return a.Stats().LocalHits > 2
		})
	})
}

// It is not parallel, since allocations are counted for the whole process.
func TestLocalHitAllocatesNothing(t *testing.T) {
	f := newFixture(t, redistest.Start(t, redistest.Mini))
	for name, features := range map[string]option{
		"plain": func(*config) {},
		"with a filter, hot keys, a logger and metrics": func(c *config) {
			c.Filter, c.HotKeys, c.LocalBytes = f.filter(), f.detector(), 1<<20
			c.Logger, c.MeterProvider = slog.New((&journal{level: slog.LevelInfo}).handler()), sdk.NewMeterProvider()
		},
	} {
		l, ctx := f.instance(lastingCopies, features), t.Context()
		f.expect(l.Get, 1, "v1")
		assert.Zero(t, testing.AllocsPerRun(100_000, func() { _, _ = l.Get(ctx, 1) }), name)
		assert.Greater(t, l.Stats().LocalHits, int64(99_000), name)
	}
}
