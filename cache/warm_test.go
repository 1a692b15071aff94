package cache_test

import (
	"context"
	"iter"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
)

func (f *fixture) warm(l *loader, keys ...int) *call[cache.Warmed] {
	return begin(f, func(ctx context.Context) (cache.Warmed, error) {
		return l.Warm(ctx, listed(keys...), cache.WarmOptions{})
	})
}

func (f *fixture) keepWarm(l *loader, every time.Duration, keys iter.Seq2[int, error], options cache.WarmOptions) *call[bool] {
	return begin(f, func(ctx context.Context) (bool, error) { return true, l.KeepWarm(ctx, every, keys, options) })
}

func TestWarmLoadsWhatIsNotFresh(t *testing.T) {
	onRealServers(t, func(f *fixture) {
		f.leaveStale()
		keys, rows := f.db.fill(250, "v")
		a := f.instance(f.batched, revalidate)
		f.expect(a.Get, 2, "v2")

		var progress []cache.Warmed
		began := time.Now()
		counts, err := a.Warm(f.Context(), listed(keys...), cache.WarmOptions{Progress: func(w cache.Warmed) { progress = append(progress, w) }})
		require.NoError(f, err)
		assert.GreaterOrEqual(f, time.Since(began), 149*time.Millisecond, "150 keys after the first batch, at 1,000 a second")
		assert.Equal(f, []cache.Warmed{{Loaded: 99, Skipped: 1}, {Loaded: 199, Skipped: 1}, {Loaded: 249, Skipped: 1}}, progress)
		assert.Equal(f, progress[2], counts)
		assert.LessOrEqual(f, a.Stats().Loads, int64(5), "one for each batch, the stale row and the Get")

		b := f.instance(f.batched)
		assert.Equal(f, rows, f.getMany(b, keys...).value())
		assert.Zero(f, b.Stats().Loads)
	})
}

func TestWarmHoldsTheLease(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a, b := f.instance(), f.instance()
		load := f.db.pause()
		first := f.warm(a, 1)
		load.await()
		assert.Equal(f, cache.Warmed{Skipped: 1}, f.warm(b, 1).value())
		reader := f.get(b.Get, 1)
		f.awaitWaiter()
		load.open()
		assert.Equal(f, cache.Warmed{Loaded: 1}, first.value())
		assert.Equal(f, "v1", reader.value())
		assert.Equal(f, 1, f.db.loads(1))
	})
}

func TestChangeBeatsWarm(t *testing.T) {
	eachChange(t, func(f *fixture, change func(*loader)) {
		a, load := f.instanceOn(f.lagging()), f.db.pause()
		warming := f.warm(a, 1)
		load.await()
		change(f.instance())
		load.open()
		warming.value()
		f.expect(a.Get, 1, "v2")
	})
}

func TestWarmReportsFailures(t *testing.T) {
	onRealServers(t, func(f *fixture) {
		a, link := f.linked()
		f.db.fail(errSource)
		counts, err := f.warm(a, inputRange(101)...).result()
		assert.ErrorIs(f, err, errSource)
		assert.Equal(f, cache.Warmed{Failed: 101}, counts, "it goes on past a failed batch")
		f.db.fail(nil)

		counts, err = a.Warm(f.Context(), func(yield func(int, error) bool) { _ = yield(1, nil) && yield(0, errSource) }, cache.WarmOptions{})
		assert.ErrorIs(f, err, errSource)
		assert.Equal(f, cache.Warmed{Loaded: 1}, counts)

		load := f.db.pause()
		unfilled := f.warm(a, 2)
		load.await()
		link.Cut()
		load.open()
		assert.ErrorIs(f, unfilled.failure(), cache.ErrUnavailable)

		loads := a.Stats().Loads
		counts, err = f.warm(a, inputRange(1000)...).result()
		assert.ErrorIs(f, err, cache.ErrUnavailable)
		assert.Equal(f, cache.Warmed{Failed: 100}, counts, "it stops after one batch")

		require.ErrorIs(f, a.Clear(hungUp(f)), cache.ErrPending)
		counts, err = f.warm(a, 1).result()
		assert.ErrorIs(f, err, cache.ErrPending)
		assert.Equal(f, cache.Warmed{Failed: 1}, counts)
		assert.Equal(f, loads, a.Stats().Loads)
	})
}

func TestKeepWarmReloadsWhatWouldExpireBeforeNextRound(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.leaveEnding(1)
		a := f.instance()
		f.db.set(2, "fresh")
		f.expect(a.Get, 2, "fresh")
		assert.Equal(f, cache.Warmed{Skipped: 2}, f.warm(a, 1, 2).value())

		rounds := make(chan cache.Warmed, 1)
		keeping := f.keepWarm(a, 5*time.Minute, listed(1, 2), cache.WarmOptions{Progress: func(w cache.Warmed) { rounds <- w }})
		f.await("a round", func() bool { return len(rounds) > 0 })
		assert.Equal(f, cache.Warmed{Loaded: 1, Skipped: 1}, <-rounds)
		assert.Equal(f, 2, f.db.loads(1))
		require.NoError(f, a.Close())
		assert.ErrorIs(f, keeping.failure(), cache.ErrClosed)
	})
}

func TestKeepWarmOutlastsFailuresAndKeepsToRate(t *testing.T) {
	everywhere(t, func(f *fixture) {
		logs := &journal{level: slog.LevelInfo}
		a := f.instance(f.batched, logs.attach)
		f.db.fail(errSource)
		var rounds atomic.Int64
		began := time.Now()
		keeping := f.keepWarm(a, time.Millisecond, listed(1, 2), cache.WarmOptions{Rate: 20, Progress: func(cache.Warmed) {
			if rounds.Add(1) == 2 {
				f.db.fail(nil)
			}
		}})
		f.await("four rounds", func() bool { return rounds.Load() >= 4 })
		assert.GreaterOrEqual(f, time.Since(began), 299*time.Millisecond)
		keeping.cancel()
		assert.ErrorIs(f, keeping.failure(), context.Canceled)
		assert.Contains(f, f.entry(1), "v1\"")
		assert.Equal(f, []string{"warming fails", "warming works again"}, logs.ofCaller())
	})
}
