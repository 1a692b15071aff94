package bloom_test

import (
	"context"
	"iter"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/bloom"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func TestRebuildDropsDeletedKeysAndKeepsThoseAddedMeanwhile(t *testing.T) {
	each(t, func(t *testing.T, f *fleet) {
		a, b := f.built(), f.instance()
		require.NoError(t, a.Rebuild(t.Context(), keysAfter(func() {
			assert.NoError(t, a.Add(t.Context(), "from a"))
			assert.NoError(t, b.Add(t.Context(), "from b"))
			f.knows(f.instance(), "old", "from a", "from b") // the old filter is in use
		}, "row")))
		assert.False(t, denies(a, "row"))
		for _, filter := range []*bloom.Filter{a, b, f.instance()} {
			f.forgets(filter, "old")
			assert.Empty(t, denied(filter, []string{"row", "from a", "from b"}))
		}
	})
}

func TestRebuildHoldsAtOnceOnItsInstance(t *testing.T) {
	each(t, func(t *testing.T, f *fleet) {
		f.built()
		a := f.ready(f.deaf(f.client))
		require.NoError(t, a.Rebuild(t.Context(), keys("row")))
		assert.False(t, denies(a, "row"))
	})
}

func TestFailedRebuildLeavesTheOldFilter(t *testing.T) {
	each(t, func(t *testing.T, f *fleet) {
		client, broken := f.failing(func(arg string) bool { return arg == "merge" })
		f.built()
		a, chunks := f.on(client), f.chunks()
		fails := func(ctx context.Context, query iter.Seq2[string, error], want error) {
			t.Helper()
			require.ErrorIs(t, a.Rebuild(ctx, query), want)
			assert.Equal(t, chunks, f.chunks())
			f.knows(a, "old")
			f.knows(f.instance(), "old")
		}
		fails(t.Context(), func(yield func(string, error) bool) { _ = yield("row", nil) && yield("", errBroken) }, errBroken)
		ctx, cancel := context.WithCancel(t.Context())
		fails(ctx, keysAfter(cancel), context.Canceled) // a query that ends quietly
		assert.Panics(t, func() { _ = a.Rebuild(t.Context(), keysAfter(func() { panic(errBroken) })) })
		fails(t.Context(), keysAfter(func() { f.do("DEL", f.key("bits:0:0")) }, "row"), bloom.ErrUnavailable)
		broken.Store(true)
		fails(t.Context(), keys("row"), bloom.ErrUnavailable)
		assert.Zero(t, a.Stats().Rebuilds)
	})
}

func TestRebuildDoesNotSwitchToAnEvictedChunk(t *testing.T) {
	each(t, func(t *testing.T, f *fleet) {
		f.built()
		switching := newGate(t)
		a := f.on(redistest.Tap(f.client, func(_ context.Context, cmds [][]string, send func()) error {
			if mentions(cmds, isChannel) {
				switching.hold()
			}
			send()
			return nil
		}))
		rebuilt := start(func() error { return a.Rebuild(t.Context(), keys("row")) })
		<-switching.reached
		f.do("DEL", f.key("bits:0:0"))
		switching.open()
		require.ErrorIs(t, <-rebuilt, bloom.ErrUnavailable)
		f.knows(f.instance(), "old")
	})
}

func TestCancelledLocalRebuildIsNotUsed(t *testing.T) {
	filter := local(t, bloom.Config{Capacity: 100})
	ctx, cancel := context.WithCancel(t.Context())
	require.ErrorIs(t, filter.Rebuild(ctx, keysAfter(cancel)), context.Canceled)
	assert.False(t, filter.Ready())
}

func TestRebuildsTakeTurns(t *testing.T) {
	each(t, func(t *testing.T, f *fleet) {
		alone := local(t, f.cfg)
		for _, pair := range [][2]*bloom.Filter{{f.instance(), f.instance()}, {alone, alone}} {
			query := newGate(t)
			first := start(func() error { return pair[0].Rebuild(t.Context(), keysAfter(query.hold, "first")) })
			<-query.reached
			ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
			assert.Equal(t, context.DeadlineExceeded, pair[1].Rebuild(ctx, keysAfter(func() { t.Error("two queries at once") })))
			cancel()

			second := start(func() error { return pair[1].Rebuild(t.Context(), keys("second")) })
			query.open()
			require.NoError(t, <-first)
			require.NoError(t, <-second)
			f.forgets(pair[0], "first")
			assert.False(t, denies(pair[0], "second"))
		}
	})
}

func TestRebuildThatLostItsLeaseCannotSwitch(t *testing.T) {
	each(t, func(t *testing.T, f *fleet) {
		a, b, stale, fresh := f.built(), f.instance(), newGate(t), newGate(t)
		first := start(func() error { return a.Rebuild(t.Context(), keysAfter(stale.hold, "stale")) })
		<-stale.reached
		f.do("DEL", f.key("lease"))
		second := start(func() error { return b.Rebuild(t.Context(), keysAfter(fresh.hold, "fresh")) })
		<-fresh.reached
		stale.open()
		require.ErrorIs(t, <-first, bloom.ErrUnavailable)
		f.knows(f.instance(), "old")
		fresh.open()
		require.NoError(t, <-second)
		f.knows(a, "fresh")
		f.forgets(a, "stale")
	})
}

func TestRebuildNamesALeaseLostDuringACall(t *testing.T) {
	t.Parallel()
	f := newFleet(t, redistest.Start(t, redistest.Mini))
	uploading, answer, failed := make(chan struct{}), make(chan struct{}), make(chan error)
	defer close(answer)
	filter := f.on(redistest.Tap(f.client, func(_ context.Context, cmds [][]string, send func()) error {
		if slices.ContainsFunc(cmds, func(cmd []string) bool { return slices.Contains(cmd, "merge") }) {
			close(uploading)
			<-answer
			return errBroken
		}
		send()
		return nil
	}))
	go func() { failed <- filter.Rebuild(t.Context(), keys("row")) }()
	<-uploading
	f.do("DEL", f.key("lease"))
	err := <-failed
	require.ErrorIs(t, err, bloom.ErrUnavailable)
	assert.ErrorContains(t, err, "lease")
}

func TestLostLeaseStopsTheQuery(t *testing.T) {
	each(t, func(t *testing.T, f *fleet) {
		require.ErrorIs(t, f.instance().Rebuild(t.Context(), func(yield func(string, error) bool) {
			for f.do("DEL", f.key("lease")); yield("row", nil); {
				time.Sleep(time.Millisecond)
			}
		}), bloom.ErrUnavailable)
	})
}

// keep runs KeepRebuilt until the end of the test.
func keep(t *testing.T, filter *bloom.Filter, every time.Duration, query iter.Seq2[string, error]) {
	kept := start(func() error { return filter.KeepRebuilt(t.Context(), every, query) })
	t.Cleanup(func() { assert.ErrorIs(t, <-kept, context.Canceled) })
}

func TestKeepRebuiltRunsOnceForAllWhenTheFilterIsMissing(t *testing.T) {
	each(t, func(t *testing.T, f *fleet) {
		var queries, waiting atomic.Int64
		var filters []*bloom.Filter
		query := newGate(t)
		for range 3 {
			var asked atomic.Bool
			filter := f.on(redistest.Tap(f.client, func(_ context.Context, cmds [][]string, send func()) error {
				if mentions(cmds, func(arg string) bool { return arg == "take" }) && !asked.Swap(true) {
					waiting.Add(1)
				}
				send()
				return nil
			}))
			keep(t, filter, time.Hour, keysAfter(func() { queries.Add(1); query.hold() }, "row"))
			filters = append(filters, filter)
		}
		eventually(t, "all want a turn", func() bool { return waiting.Load() == 3 })
		query.open()
		for round := int64(1); round <= 2; round++ {
			eventually(t, "there was a query", func() bool { return queries.Load() >= round })
			for _, filter := range filters {
				f.knows(filter, "row")
			}
			assert.Never(t, func() bool { return queries.Load() > round }, 600*time.Millisecond, 10*time.Millisecond)
			if round == 1 {
				f.do("DEL", f.chunks()[0])
			}
		}
	})
}

func TestKeepRebuiltRetriesAndRepeats(t *testing.T) {
	each(t, func(t *testing.T, f *fleet) {
		for _, filter := range []*bloom.Filter{f.instance(), local(t, f.cfg)} {
			var queries atomic.Int64
			keep(t, filter, 100*time.Millisecond, func(yield func(string, error) bool) {
				if queries.Add(1) == 1 {
					yield("", errBroken)
				}
			})
			eventually(t, "it has rebuilt twice", func() bool { return filter.Stats().Rebuilds >= 2 })
			assert.Positive(t, filter.Stats().RebuildErrors)
		}
		assert.Equal(t, 2, f.log.count(errBroken.Error()))
	})
}
