package cache_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/cache/internal/entry"
	"github.com/shopcache/shopcache/cache/internal/ref"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

// tagged gives each row the tags "all" and "row <key>".
func tagged(c *config) {
	c.Tags = func(key int, _ string) []string { return []string{"all", "row " + strconv.Itoa(key)} }
}

func (f *fixture) changeTag(l *loader, value string) {
	f.Helper()
	f.db.set(1, value)
	require.NoError(f, l.InvalidateTags(f.Context(), "row 1"))
}

func TestInvalidateTagsReachesItsEntriesAndNoOthers(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a, b := f.instance(tagged), f.instance(tagged)
		f.db.set(2, "other")
		for _, l := range []*loader{a, b} {
			f.expect(l.Get, 1, "v1")
			f.expect(l.Get, 2, "other")
		}
		f.changeTag(a, "v2")
		f.expect(a.Get, 1, "v2")
		f.expect(b.Strict().Get, 1, "v2")
		f.awaitValue(b, 1, "v2")
		f.expect(b.Get, 2, "other")
		assert.Equal(f, 2, f.db.loads(1))
		assert.Equal(f, 1, f.db.loads(2))
	})
}

func TestTagThatOnlyTheLogRefusesIsPending(t *testing.T) {
	everywhere(t, func(f *fixture) {
		client, allow := f.refusing("record")
		l := f.instanceOn(client, tagged, noLocal)
		f.expect(l.Get, 1, "v1")
		f.db.set(1, "v2")
		require.ErrorIs(f, l.InvalidateTags(f.Context(), "all"), cache.ErrPending)
		f.expect(l.Get, 1, "v2")
		allow()
		f.awaitDelivery(l)
	})
}

// The author never learns that its record ran, so it has no loss to report. Only the reader has seen the record.
func TestUnconfirmedRecordThatIsLostHidesNoLaterOne(t *testing.T) {
	f, scene := newScene(t, redistest.CutOffReplica)
	var unanswered, gone atomic.Bool
	author, err := cache.NewInvalidator(redistest.Tap(scene.Client(t), func(_ context.Context, cmds [][]string, send func()) error {
		records := slices.ContainsFunc(cmds, func(cmd []string) bool { return slices.Contains(cmd, "record") })
		if !unanswered.Load() || !records {
			send()
			return nil
		}
		if !gone.Swap(true) {
			send()
		}
		return errSource
	}), cache.InvalidatorConfig{Name: f.name, RedisTimeout: patience})
	require.NoError(t, err)
	t.Cleanup(func() { unanswered.Store(false); _ = author.Close() })
	l := f.instanceOn(scene.Client(t), tagged, noLocal)
	require.NoError(t, author.InvalidateTags(t.Context(), "confirmed"))
	f.expect(l.Get, 1, "v1")
	scene.Mark(t)
	unanswered.Store(true)
	require.ErrorIs(t, author.InvalidateTags(t.Context(), "unconfirmed"), cache.ErrPending)
	f.expect(l.Strict().Get, 1, "v1")
	scene.Strike(t)

	ends["tag"].by(f, f.stranger(scene.Client(t)), "v2")
	f.expect(l.Strict().Get, 1, "v2")
}

// The second record is swapped by hand, as a reader finds it that was away until others had recorded more.
func TestRecordInThePlaceOfALostOneIsNoticed(t *testing.T) {
	f, scene := newScene(t, redistest.CleanFailover)
	l, log := f.instanceOn(scene.Client(t), tagged, noLocal), entry.NewKeyspace(f.name).Log()
	f.changeTag(l, "v1")
	record, err := f.srv.OnEach(t, "HGET", log, "0")[0].ToString()
	require.NoError(t, err)
	f.expect(l.Get, 1, "v1")
	require.NoError(t, l.InvalidateTags(t.Context(), "lost"))
	f.db.set(1, "v2")
	f.srv.OnEach(t, "HSET", log, "0", record+record)
	scene.Mark(t)
	scene.Strike(t)

	f.await("a hit", func() bool {
		before := l.Stats().RedisHits
		f.expect(l.Strict().Get, 1, "v2")
		return l.Stats().RedisHits > before
	})
}

func TestInvalidatedTagsCostNoCopyOfAnUntaggedRow(t *testing.T) {
	const keys = 200
	client := redistest.Start(t, redistest.Mini).Client(t)
	l := inputLoader(t, client, cache.Config[int, int]{Name: "untagged", LoadMany: inputSame, TTL: time.Hour, LocalTTL: time.Hour})
	require.Eventually(t, func() bool {
		before := l.Stats().LocalHits
		return errorOf(l.GetMany(t.Context(), inputRange(keys))) == nil && l.Stats().LocalHits == before+keys
	}, patience, time.Millisecond)

	before := l.Stats().LocalHits
	require.NoError(t, l.InvalidateTags(t.Context(), numbered(4000)...))
	require.NoError(t, errorOf(l.GetMany(t.Context(), inputRange(keys))))
	assert.Equal(t, before+keys, l.Stats().LocalHits)
}

func TestPrivateRowObeysItsTags(t *testing.T) {
	everywhere(t, func(f *fixture) {
		l := viewed(f, cache.Config[int, sealed]{LocalSize: -1, Tags: func(int, sealed) []string { return []string{"all"} }}, seal)
		for _, value := range []string{"v1", "v2", "v3"} {
			f.db.set(1, value)
			require.NoError(f, l.InvalidateTags(f.Context(), "all"))
			f.expect(unsealed(l.Get), 1, value)
			f.expect(unsealed(l.Strict().Get), 1, value)
		}
		assert.Equal(f, 3, f.db.loads(1))
	})
}

func TestLoaderWithTagsUsesNoEntryFromBeforeThem(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.store(1, "v1")
		l := f.instance(tagged)
		f.changeTag(l, "v2")
		f.expect(l.Get, 1, "v2")
	})
}

func TestTooManyTagsEndWithAnyTag(t *testing.T) {
	everywhere(t, func(f *fixture) {
		l := f.instance(func(c *config) { c.Tags = func(int, string) []string { return numbered(4097) } })
		f.awaitLocalHit(l, "v1")
		assert.Equal(f, "[the cache "+f.name+"]", fmt.Sprint(f.inspect(l, 1).Dependencies()))
		f.changeTag(l, "v2")
		f.expect(l.Get, 1, "v2")
	})
}

func numbered(n int) (tags []string) {
	for i := range n {
		tags = append(tags, strconv.Itoa(i))
	}
	return tags
}

func TestTagThatFellOffTheLogCostsALoad(t *testing.T) {
	onRealServers(t, func(f *fixture) {
		running := f.instance(tagged, noLocal)
		f.db.set(2, "kept")
		f.expect(running.Get, 1, "v1")
		f.expect(running.Get, 2, "kept")
		f.store(3, "plain")
		f.changeTag(running, "v2")
		many := numbered(70_000)
		for range 2 {
			require.NoError(f, running.InvalidateTags(f.Context(), many...))
		}
		f.expect(running.Get, 2, "kept")
		assert.Equal(f, 1, f.db.loads(2), "a running instance remembers more than the ring")
		pages, err := f.log("HLEN").AsInt64()
		require.NoError(f, err)
		assert.LessOrEqual(f, pages, int64(1024+6))
		require.NoError(f, running.Close())

		newcomer := f.instance(tagged)
		assert.Contains(f, f.inspect(newcomer, 1).Reason, "no longer reaches back")
		f.expect(newcomer.Get, 1, "v2")
		f.expect(f.instance().Get, 3, "plain")
		assert.Equal(f, 1, f.db.loads(3))
	})
}

func TestPanicInTagsFailsTheLoad(t *testing.T) {
	everywhere(t, func(f *fixture) {
		l := f.instance(warnings().attach, func(c *config) { c.Tags = func(int, string) []string { panic("boom") } })
		assert.ErrorContains(f, f.get(l.Get, 1).failure(), "panic in Tags")
		assert.False(f, f.inRedis(l, 1))
	})
}

func TestRefNamesAKeyOrTagOrCarriesItsError(t *testing.T) {
	t.Parallel()
	client, disconnect := connect()
	defer disconnect()
	name := redistest.Name(t)
	l, err := cache.New(client, cache.Config[string, int]{Name: name, Load: func(context.Context, string) (int, error) { return 0, nil }})
	require.NoError(t, err)
	defer func() { require.NoError(t, l.Close()) }()

	assert.Equal(t, ref.New(name, ref.Key, "{a%"), ref.Ref(l.Ref("{a%")))
	assert.Equal(t, ref.New(name, ref.Tag, "{a%"), ref.Ref(l.TagRef("{a%")))
	long := strings.Repeat("x", 1025)
	for _, bad := range []cache.Ref{{}, l.Ref(long), l.TagRef(long)} {
		_, _, _, err := ref.Ref(bad).Parts()
		assert.ErrorIs(t, err, cache.ErrInvalid)
	}
	assert.ErrorIs(t, l.InvalidateTags(t.Context(), "fine", long), cache.ErrInvalid)
	assert.Zero(t, l.Stats().Invalidations)
}
