package cache_test

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/internal/redis/topology"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

// eachFault runs a test with a link that is cut, and with one that goes silent.
func eachFault(t *testing.T, test func(f *fixture, fault func(*redistest.Link))) {
	t.Parallel()
	for name, fault := range map[string]func(*redistest.Link){"cut": (*redistest.Link).Cut, "silent": (*redistest.Link).Silence} {
		t.Run(name, func(t *testing.T) { everywhere(t, func(f *fixture) { test(f, fault) }) })
	}
}

// awaitRedisHit returns once the instance reads the key from Redis.
func (f *fixture) awaitRedisHit(l *loader, key int) {
	f.Helper()
	before := l.Stats().RedisHits
	f.await("a Redis hit", func() bool {
		f.get(l.Strict().Get, key).value()
		return l.Stats().RedisHits > before
	})
}

func TestReadsGoOnWithoutRedis(t *testing.T) {
	eachFault(t, func(f *fixture, fault func(*redistest.Link)) {
		client, link := f.srv.Link(f)
		var sent atomic.Bool
		a := f.instanceOn(redistest.Tap(client, func(_ context.Context, cmds [][]string, send func()) error {
			if mentions(cmds, f.id(2)) {
				sent.Store(true)
			}
			send()
			return nil
		}), impatient)
		f.db.fill(2, "v")
		f.expect(a.Get, 1, "v1") // until it has read the log, it tries no other primary
		fault(link)
		var onEveryPrimary []int // only failed calls open a breaker
		for key := 100; key < 160; key++ {
			onEveryPrimary = append(onEveryPrimary, key)
		}
		f.await("every breaker", func() bool {
			f.expect(a.Strict().Get, 1, "v1")
			require.NoError(f, errorOf(a.Strict().GetMany(f.Context(), onEveryPrimary)))
			return a.Stats().OpenBreakers == int64(len(f.srv.Addrs()))
		})
		f.awaitSubscribed(a, false)

		f.expect(a.Get, 2, "v2")
		f.expect(a.Get, 2, "v2")
		assert.Equal(f, 1, f.db.loads(2))
		assert.False(f, sent.Load(), "an open breaker lets no read through")

		link.Restore()
		f.awaitRedisHit(a, 1)
	})
}

func TestStartWithoutRedis(t *testing.T) {
	everywhere(t, func(f *fixture) {
		client, link := f.srv.Link(f)
		link.Cut()
		a := f.start(client)
		f.expect(a.Get, 1, "v1")
		f.expect(a.Get, 1, "v1")
		assert.Equal(f, 1, f.db.loads(1))
		assert.Empty(f, f.entry(1))

		link.Restore()
		f.awaitSubscribed(a, true)
		f.awaitRedisHit(a, 1)
	})
}

func TestSourceIsProtectedWithoutRedis(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a, link := f.linked(onePlace)
		link.Cut()
		f.awaitSubscribed(a, false)
		_, load := f.pausedGet(a.Get, 1)
		joiner := f.get(a.Get, 1)
		assert.ErrorIs(f, f.get(a.Get, 2).failure(), cache.ErrOverloaded)
		load.open()

		assert.Equal(f, "v1", joiner.value())
		assert.EqualValues(f, 1, a.Stats().Loads)
	})
}

func TestInvalidateBeatsOlderLoadWithoutRedis(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a, link := f.linked()
		link.Cut()
		first, load := f.pausedGet(a.Get, 1)
		f.db.set(1, "v2")
		require.ErrorIs(f, a.Invalidate(f.Context(), 1), cache.ErrPending)
		load.open()
		first.value()
		f.expect(a.Get, 1, "v2")
	})
}

func TestOnePrimaryDown(t *testing.T) {
	t.Parallel()
	for name, hasLog := range map[string]bool{"without the log": false, "with the log": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, redistest.Start(t, redistest.Cluster, "--cluster-require-full-coverage", "no"))
			onFirst := func(key string) bool { return topology.Slot(key) < 16384/3 }
			for onFirst("cache:"+f.name+":") != hasLog { // the log's hash tag
				f.name += "x"
			}
			keys, rows := f.db.fill(30, "v")
			a := f.instance(noLocal, f.batched)
			f.getMany(a, keys...).value()
			down := func(key int) bool { return onFirst(f.id(key)) }
			lost, kept := keys[slices.IndexFunc(keys, down)], slices.DeleteFunc(slices.Clone(keys), down)

			f.srv.Kill(0)
			f.await("the breaker", func() bool {
				_, _ = a.Inspect(f.Context(), lost) // only failed calls open it, and this one loads nothing
				return a.Stats().OpenBreakers == 1
			})
			assert.Equal(f, rows, f.getMany(a, keys...).value())
			assert.Equal(f, 2, f.db.loads(lost))
			// Only the log says whether an entry was cleared, and whether anything was built on it.
			// Without it the other primaries' keys may be loaded too, and their invalidations stay pending.
			if !hasLog {
				for _, key := range kept {
					assert.Equal(f, 1, f.db.loads(key))
				}
			}

			b := f.instance()
			f.expect(b.Get, kept[0], rows[kept[0]])
			f.db.set(kept[0], "new")
			require.ErrorIs(f, a.Invalidate(f.Context(), lost, kept[0]), cache.ErrPending)
			if !hasLog {
				assert.EqualValues(f, 1, a.Stats().PendingInvalidations)
			}
			f.awaitValue(b, kept[0], "new")

			f.srv.Restart(0)
			f.awaitDelivery(a)
			f.awaitRedisHit(a, lost)
		})
	}
}

func TestErrorRepliesOpenNoBreaker(t *testing.T) {
	everywhere(t, func(f *fixture) {
		client, _ := f.refusing(f.id(1))
		a := f.instanceOn(client, noLocal)
		for range 10 {
			f.expect(a.Get, 1, "v1")
			require.Zero(f, a.Stats().OpenBreakers)
		}
		assert.GreaterOrEqual(f, a.Stats().RedisErrors, int64(10))
	})
}

func TestFullRedis(t *testing.T) {
	t.Parallel()
	f := newFixture(t, redistest.Start(t, redistest.Single))
	f.db.fill(20, "v")
	a, b := f.instance(), f.instance()
	f.expect(b.Get, 1, "v1")
	f.expect(b.Get, 2, "v2")
	filling, load := f.pausedGet(a.Get, 3)
	f.srv.OnEach(f, "CONFIG", "SET", "maxmemory", "1")

	load.open()
	assert.Equal(f, "v3", filling.value())
	assert.Empty(f, f.entry(3), "a fill that does not fit ends its lease")
	for key := 4; key <= 20; key++ {
		f.expect(a.Get, key, "v"+strconv.Itoa(key))
		f.expect(a.Get, key, "v"+strconv.Itoa(key))
		assert.Equal(f, 1, f.db.loads(key))
	}
	assert.Zero(f, a.Stats().OpenBreakers)
	f.expect(a.Get, 1, "v1")
	assert.Equal(f, 1, f.db.loads(1), "what Redis holds is still read")

	require.NoError(f, a.Write(f.Context(), 1, f.commit("written")))
	f.awaitValue(b, 1, "written")
	f.change(a, "invalidated")
	f.awaitValue(b, 1, "invalidated")
	require.NoError(f, a.Clear(f.Context()))
	assert.False(f, f.inRedis(b, 2))
}

func TestFullRedisStillServesStaleOnError(t *testing.T) {
	t.Parallel()
	f := newFixture(t, redistest.Start(t, redistest.Single))
	f.leaveStale()
	a, b := f.instance(staleIfError), f.instance()
	f.srv.OnEach(f, "CONFIG", "SET", "maxmemory", "1")
	f.db.fail(errSource)
	f.expect(a.Get, 1, "v1")

	reader, load := f.pausedGet(a.Get, 1)
	f.change(b, "v2")
	load.open()
	assert.ErrorIs(f, reader.failure(), errSource, "but not one that was invalidated")
}

func TestFlushUnderLoad(t *testing.T) {
	t.Parallel()
	redistest.EachOwn(t, func(t *testing.T, srv *redistest.Server) {
		f := newFixture(t, srv)
		keys, rows := f.db.fill(4, "v")
		var (
			callers sync.WaitGroup
			stop    atomic.Bool
			rounds  atomic.Int64
		)
		defer callers.Wait()
		defer stop.Store(true)
		for _, l := range []*loader{f.instance(noLocal), f.instance(f.batched)} {
			callers.Go(func() {
				for ; !stop.Load(); rounds.Add(1) {
					got, err := l.GetMany(f.Context(), keys)
					assert.NoError(f, err)
					assert.Equal(f, rows, got)
					assert.NoError(f, l.Invalidate(f.Context(), 2))
					assert.NoError(f, l.Write(f.Context(), 1, f.commit("v1")))
				}
			})
		}
		for range 2 { // each costs a roll call
			before := rounds.Load()
			srv.OnEach(f, "FLUSHALL")
			srv.OnEach(f, "SCRIPT", "FLUSH")
			f.await("progress", func() bool { return rounds.Load() > before+2 })
		}
	})
}

func TestUnreadableEntryIsRepaired(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a := f.instance(noLocal)
		for i, damage := range [][]string{
			{"SET", ""},
			{"SET", "no header"},
			{"SET", "v1 - 0 - "},
			{"SET", "v9 - 0 - value 99999999999999 0 json -\n\"later format\""},
			{"SET", "v1 - 0 - value 99999999999999 0 gob -\n\"other codec\""},
			{"SET", cache.EntryWith[string](nil, year2100, "-", `{"cut off`)},
			{"SET", "v1 immortal 0 - lease\n"},
			{"RPUSH", "wrong type"},
			{"HSET", "wrong", "type"},
		} {
			f.evict(1)
			require.NoError(f, f.redis(damage[0], 1, damage[1:]...).Error())
			f.expect(a.Get, 1, "v1")
			f.expect(a.Get, 1, "v1")
			require.Equal(f, i+1, f.db.loads(1), "after %q", damage)
		}
		assert.EqualValues(f, 1, a.Stats().DecodeErrors)
	})
}

// panickyCodec panics on the value "v1": when reading it, or when writing it.
type panickyCodec struct{ reading bool }

func (c panickyCodec) Marshal(value string) ([]byte, error) {
	if !c.reading && value == "v1" {
		panic("boom")
	}
	return []byte(value), nil
}

func (c panickyCodec) Unmarshal(data []byte) (string, error) {
	if c.reading && string(data) == "v1" {
		panic("boom")
	}
	return string(data), nil
}

func TestCodecPanics(t *testing.T) {
	everywhere(t, func(f *fixture) {
		writer := f.instance(func(c *config) { c.Codec = panickyCodec{} })
		assert.ErrorContains(f, f.get(writer.Get, 1).failure(), "boom")
		assert.Empty(f, f.entry(1))
		assert.NoError(f, writer.Write(f.Context(), 1, f.commit("v1")))
		assert.Empty(f, f.entry(1))

		reader := f.instance(noLocal, func(c *config) { c.Codec = panickyCodec{reading: true} })
		f.expect(reader.Get, 1, "v1")
		f.expect(reader.Get, 1, "v1")
		assert.EqualValues(f, 1, reader.Stats().DecodeErrors)
	})
}

// A command that a full queue turns away has failed like any other. Taken for
// one that was never started, a fill would count as refused by an invalidation,
// and a waiter would ask again without a pause.
// It runs alone, since its flood would starve the miniredis of other tests.
func TestFullQueueCountsAsNoAnswer(t *testing.T) {
	f := newFixture(t, redistest.Start(t, redistest.Mini))
	refusing, allow := f.refusing(f.id(2))
	drain := make(chan struct{})
	a := f.instanceOn(redistest.Tap(refusing, func(_ context.Context, cmds [][]string, send func()) error {
		if mentions(cmds, f.id(2)) {
			<-drain
		}
		send()
		return nil
	}))
	reader, load := f.pausedGet(a.Get, 1)

	var flood []*call[struct{}]
	for range 300 { // 75,000 commands
		flood = append(flood, begin(f, func(ctx context.Context) (struct{}, error) {
			return struct{}{}, a.Invalidate(ctx, slices.Repeat([]int{2}, 250)...)
		}))
	}
	assert.ErrorContains(f, flood[len(flood)-1].failure(), "too many calls")
	load.open()
	assert.Equal(f, "v1", reader.value())
	assert.Zero(f, a.Stats().RefusedFills)

	close(drain)
	for _, c := range flood {
		assert.ErrorIs(f, c.failure(), cache.ErrPending)
	}
	allow()
}
