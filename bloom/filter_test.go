package bloom_test

import (
	"context"
	"log/slog"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/bloom"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func local(t *testing.T, cfg bloom.Config) *bloom.Filter {
	filter, err := bloom.New(nil, cfg)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, filter.Close()) })
	return filter
}

func TestMaybeUntilTheFirstRebuild(t *testing.T) {
	each(t, func(t *testing.T, f *fleet) {
		a := f.instance()
		require.NoError(t, a.Add(t.Context(), "early"))
		assert.False(t, a.Ready())
		assert.False(t, denies(a, "unknown"))
		assert.Empty(t, f.srv.Keys(t, f.key("")), "only Rebuild creates keys")

		require.NoError(t, a.Rebuild(t.Context(), keys()))
		f.knows(a)
	})
}

func TestInstancesShareKeysOfAnyBytes(t *testing.T) {
	each(t, func(t *testing.T, f *fleet) {
		a, b := f.built(), f.ready(f.instance())
		added := append(numbered("k", 600), "", "{a}:*", "\x00\xff \n", strings.Repeat("x", 1<<20))
		require.NoError(t, a.Add(t.Context(), added...))
		assert.Empty(t, denied(a, added), "at once on the adding instance")
		f.knows(b, added...)
		f.knows(f.instance(), append(added, "old")...)
	})
}

func TestInstancesWithDifferentConfigsAgree(t *testing.T) {
	// Not parallel: on a busy miniredis, whole chunks hold up the renewal of the lease.
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		f := newFleet(t, srv)
		small := f.built()
		f.cfg.Capacity, f.cfg.FalsePositiveRate = 300_000, 0.001 // three chunks
		large := f.ready(f.instance())
		require.NoError(t, large.Add(t.Context(), "from large"))
		f.knows(f.instance(), "old", "from large")

		for chunks, pair := range map[int][2]*bloom.Filter{3: {large, small}, 1: {small, large}} {
			added := numbered(strconv.Itoa(chunks)+"-", 50)
			require.NoError(t, pair[0].Rebuild(t.Context(), keysAfter(func() {
				assert.NoError(t, pair[1].Add(t.Context(), added...))
			}, "row")))
			for _, filter := range []*bloom.Filter{small, large, f.instance()} {
				f.knows(filter, append(added, "row")...)
			}
			assert.Len(t, f.chunks(), chunks, "the old generation is deleted")
		}
	})
}

func TestWithoutRedis(t *testing.T) {
	ctx, filter := t.Context(), local(t, bloom.Config{Capacity: 100})
	assert.False(t, denies(filter, "unknown"))
	require.NoError(t, filter.Rebuild(ctx, keys("deleted")))
	require.NoError(t, filter.Rebuild(ctx, keysAfter(func() {
		assert.NoError(t, filter.Add(ctx, "during"))
		assert.Empty(t, denied(filter, []string{"deleted", "during"}))
	}, "row")))
	require.NoError(t, filter.Add(ctx, "after"))
	require.ErrorIs(t, filter.Rebuild(ctx, func(yield func(string, error) bool) { yield("", errBroken) }), errBroken)
	assert.Empty(t, denied(filter, []string{"row", "during", "after"}))
	assert.True(t, denies(filter, "deleted"))
}

func TestMayContainDoesNotAllocate(t *testing.T) {
	ctx, filter := t.Context(), local(t, bloom.Config{Capacity: 100})
	require.NoError(t, filter.Rebuild(ctx, keys("row")))
	assert.Zero(t, testing.AllocsPerRun(1000, func() {
		if !filter.MayContain(ctx, "row") || filter.MayContain(ctx, "unknown") {
			t.Error("wrong answer")
		}
	}))
}

func TestFalsePositiveRate(t *testing.T) {
	// Not parallel: it would starve miniredis, and with it the leases of other tests.
	random := func(n int) string {
		return strconv.FormatUint(rand.NewPCG(7, uint64(n)).Uint64(), 36)
	}
	for _, c := range []struct {
		count int
		rate  float64
		key   func(int) string
	}{{1_000_000, 0.01, strconv.Itoa}, {100_000, 0.005, random}, {100_000, 0.5, strconv.Itoa}} {
		count := c.count
		filter := local(t, bloom.Config{Capacity: count, FalsePositiveRate: c.rate})
		require.NoError(t, filter.Rebuild(t.Context(), func(yield func(string, error) bool) {
			for n := range count {
				if !yield(c.key(n), nil) {
					return
				}
			}
		}))
		const probes = 100_000
		missed, passed := 0, 0.0
		for n := range probes {
			if denies(filter, c.key(n*(count/probes))) {
				missed++
			}
			if !denies(filter, c.key(count+n)) {
				passed++
			}
		}
		rate, stats := passed/probes, filter.Stats()
		assert.Zero(t, missed)
		assert.LessOrEqual(t, rate, 1.2*c.rate)
		assert.InEpsilon(t, rate, stats.FalsePositiveRate, 0.15)
		assert.InEpsilon(t, count, stats.Keys, 0.01)
	}
}

func TestStatsAndTheWarningPastCapacity(t *testing.T) {
	const warning = "past its capacity"
	log := &logBuffer{}
	ctx, filter := t.Context(), local(t, bloom.Config{Capacity: 10_000, Logger: slog.New(slog.NewTextHandler(log, nil))})
	assert.Zero(t, filter.Stats())

	require.NoError(t, filter.Rebuild(ctx, keys(numbered("row", 10_000)...)))
	require.NoError(t, filter.Add(ctx, numbered("row", 5000)...))
	require.True(t, denies(filter, "unknown"))
	got := filter.Stats()
	assert.InDelta(t, 0.518, got.Fill, 0.01)
	assert.InDelta(t, 0.01, got.FalsePositiveRate, 0.001)
	assert.InDelta(t, 10_000, got.Keys, 200, "keys that come again do not count")
	got.Fill, got.FalsePositiveRate, got.Keys = 0, 0, 0
	assert.Equal(t, bloom.Stats{Refused: 1, Added: 5000, Rebuilds: 1, Ready: true, Bytes: 11_984}, got)
	assert.Zero(t, log.count(warning))

	require.NoError(t, filter.Add(ctx, numbered("new", 1000)...))
	require.NoError(t, filter.Add(ctx, "one more"))
	assert.Equal(t, 1, log.count(warning))
	require.NoError(t, filter.Rebuild(ctx, keys(numbered("row", 300_000)...)))
	assert.Equal(t, 2, log.count(warning), "once for each generation")
	assert.Greater(t, filter.Stats().Keys, int64(100_000), "a full filter has an estimate too")
}

func TestEveryInstanceWarnsByTheStoredCapacity(t *testing.T) {
	each(t, func(t *testing.T, f *fleet) {
		f.cfg.Capacity = 100
		a := f.built()
		f.cfg.Capacity = 10_000
		f.ready(f.instance())
		require.NoError(t, a.Add(t.Context(), numbered("k", 200)...))
		eventually(t, "both have warned", func() bool { return f.log.count("capacity=100\n") == 2 })
	})
}

func TestBadConfigsAreRefused(t *testing.T) {
	client := redistest.Start(t, redistest.Mini).Client(t)
	for want, cfg := range map[string]bloom.Config{
		"Name":                                 {Capacity: 1},
		"{b}":                                  {Name: "a{b}", Capacity: 1},
		"Capacity is 0":                        {Name: "a"},
		"Capacity is -1":                       {Name: "a", Capacity: -1},
		"FalsePositiveRate is -0.1":            {Name: "a", Capacity: 1, FalsePositiveRate: -0.1},
		"FalsePositiveRate is 1;":              {Name: "a", Capacity: 1, FalsePositiveRate: 1},
		"FalsePositiveRate is NaN":             {Name: "a", Capacity: 1, FalsePositiveRate: math.NaN()},
		"FalsePositiveRate is 1e-300":          {Name: "a", Capacity: 1, FalsePositiveRate: 1e-300},
		"needs 258 MiB; the limit is 256 MiB":  {Name: "a", Capacity: 225_000_000},
		"needs 515 MiB; the limit is 256 MiB":  {Name: "a", Capacity: 100_000_000, FalsePositiveRate: 1e-9},
		strconv.Itoa(math.MaxInt) + " at a Fa": {Name: "a", Capacity: math.MaxInt},
		"RedisTimeout":                         {Name: "a", Capacity: 1, RedisTimeout: 5},
	} {
		_, err := bloom.New(client, cfg)
		assert.ErrorIs(t, err, bloom.ErrInvalid, want)
		assert.ErrorContains(t, err, want)
	}
	local(t, bloom.Config{Capacity: 224_000_000})
}

func TestBadArgumentsChangeNothing(t *testing.T) {
	ctx, filter := t.Context(), local(t, bloom.Config{Capacity: 100})
	require.NoError(t, filter.Rebuild(ctx, keys("row")))
	before := filter.Stats()
	assert.ErrorIs(t, filter.Add(ctx, make([]string, 100_001)...), bloom.ErrInvalid)
	assert.ErrorIs(t, filter.Rebuild(ctx, nil), bloom.ErrInvalid)
	assert.ErrorIs(t, filter.KeepRebuilt(ctx, time.Hour, nil), bloom.ErrInvalid)
	assert.ErrorIs(t, filter.KeepRebuilt(ctx, 60, keys()), bloom.ErrInvalid)
	assert.NoError(t, filter.Add(ctx))
	assert.Equal(t, before, filter.Stats())
}

func TestCloseEndsEverything(t *testing.T) {
	each(t, func(t *testing.T, f *fleet) {
		ctx, a, query := context.WithoutCancel(t.Context()), f.built(), newGate(t)
		query.open() // it only tells that the query has begun
		endless := func(yield func(string, error) bool) {
			for query.hold(); yield("row", nil); {
				time.Sleep(time.Millisecond)
			}
		}
		rebuilt := start(func() error { return a.Rebuild(ctx, endless) })
		kept := start(func() error { return a.KeepRebuilt(ctx, time.Hour, endless) })
		<-query.reached

		require.NoError(t, a.Close())
		assert.ErrorIs(t, <-rebuilt, bloom.ErrClosed)
		assert.ErrorIs(t, <-kept, bloom.ErrClosed)
		assert.ErrorIs(t, a.Add(ctx, "late"), bloom.ErrClosed)
		assert.ErrorIs(t, a.Rebuild(ctx, keys()), bloom.ErrClosed)
		assert.False(t, a.Ready())
		assert.False(t, denies(a, "unknown"))
		f.knows(f.instance(), "old") // on the same client
	})
}
