package cache_test

import (
	"context"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/bloom"
	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

// abroad returns the same cache and table on a server of its own, and the way there from this region.
func (f *fixture) abroad() (*fixture, rueidis.Client, *redistest.Link) {
	far := newFixture(f.T, redistest.Start(f.T, redistest.Single))
	far.name, far.db = f.name, f.db
	client, link := far.srv.Link(f)
	return far, client, link
}

func regions(clients ...rueidis.Client) option { return func(c *config) { c.Regions = clients } }

func (f *fixture) awaitRegions(l *loader) {
	f.Helper()
	f.await("the regions", func() bool { return l.Stats().RegionLag == cache.Stats{}.RegionLag })
}

func (f *fixture) debts() []string {
	return slices.DeleteFunc(f.srv.Keys(f, "cache:"+f.name), func(key string) bool { return key != "cache:"+f.name+":{cache:"+f.name+":}:debts" })
}

func TestEveryKindOfInvalidationReachesARegion(t *testing.T) {
	everywhere(t, func(f *fixture) {
		far, client, _ := f.abroad()
		a, b := f.instance(regions(client)), far.instance(lastingCopies)
		v := f.invalidator(cache.InvalidatorConfig{Regions: []rueidis.Client{client}})
		f.expect(b.Get, 1, "v1")
		for value, invalidate := range map[string]func(context.Context) error{
			"by key":         func(ctx context.Context) error { return a.Invalidate(ctx, 1) },
			"by prefix":      func(ctx context.Context) error { return a.InvalidatePrefix(ctx, "1") },
			"written":        func(ctx context.Context) error { return a.Write(ctx, 1, f.commit("written")) },
			"all":            a.Clear,
			"by Invalidator": func(ctx context.Context) error { return v.Invalidate(ctx, "1") },
		} {
			f.db.set(1, value)
			require.NoError(f, invalidate(f.Context()))
			f.awaitValue(b, 1, value)
		}
		require.NoError(f, a.Close())
		require.NoError(f, v.Close())
		assert.Empty(f, f.debts())
	})
}

func TestRegionCatchesUpAfterAPartition(t *testing.T) {
	t.Parallel()
	f := newFixture(t, redistest.Start(t, redistest.Single))
	far, cutOff, link := f.abroad()
	near, reachable, _ := f.abroad()
	filter := far.filter()
	a := f.instance(regions(reachable, cutOff), filteredBy(f.filter()))
	b, c := far.instance(lastingCopies, filteredBy(filter)), near.instance(lastingCopies)
	f.expect(b.Get, 1, "v1")
	f.expect(c.Get, 1, "v1")

	link.Hold() // with RedisTimeout at a minute, a call that waited for the region would hang
	f.change(a, "v2")
	link.Cut()
	f.db.set(2, "new")
	require.NoError(f, a.Invalidate(f.Context(), 2))
	f.awaitValue(c, 1, "v2")
	f.await("one region's lag alone", func() bool { return a.Stats().RegionLag[0] == 0 })
	assert.Positive(f, a.Stats().RegionLag[1])
	require.ErrorIs(f, f.get(b.Get, 2).failure(), cache.ErrNotFound)

	link.Restore()
	f.awaitRegions(a)
	f.expect(b.Strict().Get, 1, "v2")
	f.awaitValue(b, 2, "new")
	assert.False(f, filter.MayContain(f.Context(), "3"))
}

func TestRegionThatHasMissedTooMuchIsCleared(t *testing.T) {
	t.Parallel()
	f := newFixture(t, redistest.Start(t, redistest.Single))
	far, client, link := f.abroad()
	a, b := f.instance(regions(client)), far.instance(lastingCopies)
	f.expect(b.Get, 1, "v1")
	link.Cut()
	f.db.set(1, "v2")
	for prefix := range 70 { // more than are kept, and none that fits the key
		require.NoError(f, a.InvalidatePrefix(f.Context(), "x"+strconv.Itoa(prefix)))
	}
	f.await("the lag", func() bool { return a.Stats().RegionLag[0] > time.Second })
	link.Restore()
	f.awaitRegions(a)
	f.expect(b.Strict().Get, 1, "v2")
}

func TestRegionCatchesUpThoughTheSenderHasStopped(t *testing.T) {
	t.Parallel()
	for _, closes := range []bool{true, false} {
		t.Run("closes="+strconv.FormatBool(closes), func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, redistest.Start(t, redistest.Single))
			far, cutOff, link := f.abroad()
			near, reachable, _ := f.abroad()
			b, c := far.instance(lastingCopies, filteredBy(far.filter())), near.instance()
			f.expect(b.Get, 1, "v1")
			f.db.set(3, "v3")
			f.expect(c.Get, 3, "v3")

			a, home := f.linked(regions(reachable, cutOff), filteredBy(f.filter()))
			f.Cleanup(link.Restore)
			link.Cut()
			f.db.set(2, "new")
			require.NoError(f, a.Invalidate(f.Context(), 2))
			f.change(a, "v2")
			f.await("the debt", func() bool { return len(f.debts()) == 1 })
			if closes {
				require.ErrorIs(f, a.Close(), cache.ErrPending)
			} else {
				home.Cut()
			}

			heir := f.instance(regions(reachable, far.client), filteredBy(f.filter()))
			f.awaitValue(b, 1, "v2")
			f.awaitValue(b, 2, "new")
			f.awaitRegions(heir)
			f.await("the debt to be paid", func() bool { return len(f.debts()) == 0 })
			if closes {
				assert.True(f, near.inRedis(c, 3), "a region that had everything is not cleared")
			}
		})
	}
}

func TestRepeatsReachARegion(t *testing.T) {
	t.Parallel()
	f := newFixture(t, redistest.Start(t, redistest.Single))
	far, client, link := f.abroad()
	listener, drops := far.hearing()
	far.instanceOn(listener)
	a := f.instance(regions(client), func(c *config) { c.InvalidateAgain = 300 * time.Millisecond })
	require.NoError(f, a.Invalidate(f.Context(), 1))
	f.await("the repeat", func() bool { return drops.Load() == 2 })
	f.awaitRegions(a)

	link.Cut()
	require.NoError(f, a.Invalidate(f.Context(), 1))
	f.await("the repeat to be held up too", func() bool { return a.Stats().WaitingRepeats == 0 })
	link.Restore()
	require.NoError(f, a.Close())
	f.await("a repeat after the delivery", func() bool { return drops.Load() >= 4 })
}

func TestFilterOutsideRedisLearnsOfRowsFromAnotherRegion(t *testing.T) {
	t.Parallel()
	f := newFixture(t, redistest.Start(t, redistest.Mini))
	far, client, _ := f.abroad()
	filter, err := bloom.New(nil, bloom.Config{Capacity: 1000})
	require.NoError(f, err)
	f.Cleanup(func() { _ = filter.Close() })
	require.NoError(f, filter.Rebuild(f.Context(), listed("1")))
	b := far.instance(filteredBy(filter))

	f.db.set(2, "new")
	require.NoError(f, f.instance(regions(client)).Invalidate(f.Context(), 2))
	f.awaitValue(b, 2, "new")
}

func TestBadRegionsAreRefused(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t, redistest.Mini).Client(t)
	for _, clients := range [][]rueidis.Client{{client, nil}, slices.Repeat([]rueidis.Client{client}, 17)} {
		_, err := cache.NewInvalidator(client, cache.InvalidatorConfig{Name: "n", Regions: clients})
		require.ErrorIs(t, err, cache.ErrInvalid)
		assert.ErrorContains(t, err, "Regions")
	}
}

func TestTagsAndDependenciesReachARegion(t *testing.T) {
	t.Parallel()
	f := newFixture(t, redistest.Start(t, redistest.Single))
	far, client, link := f.abroad()
	a := f.instance(regions(client))
	rows := far.instance(lastingCopies, func(c *config) { c.Tags = func(int, string) []string { return []string{"tag"} } })
	page := far.listing("page", rows.Get)
	f.expect(page.Get, 1, "[v1]")
	for value, invalidate := range map[string]func(context.Context) error{
		"by tag":    func(ctx context.Context) error { return a.InvalidateTags(ctx, "tag") },
		"by key":    func(ctx context.Context) error { return a.Invalidate(ctx, 1) },
		"by prefix": func(ctx context.Context) error { return a.InvalidatePrefix(ctx, "1") },
		"written":   func(ctx context.Context) error { return a.Write(ctx, 1, f.commit("written")) },
	} {
		link.Cut()
		f.db.set(1, value)
		require.NoError(f, invalidate(f.Context()))
		link.Restore()
		f.awaitRegions(a)
		f.expect(page.Strict().Get, 1, "["+value+"]")
	}
}

// An Invalidator stands for the presence in a far region, since its whole backlog can be made pending at once.
func TestLongBacklogIsSentSideBySide(t *testing.T) {
	t.Parallel()
	f := newFixture(t, redistest.Start(t, redistest.Single))
	var held atomic.Int64
	release := make(chan struct{})
	v := cache.NewStranger(redistest.Tap(f.client, func(_ context.Context, cmds [][]string, send func()) error {
		if mentions(cmds, "drop ") {
			held.Add(int64(len(cmds)))
			select {
			case <-release:
			case <-t.Context().Done():
			}
		}
		send()
		return nil
	}), f.name)
	f.Cleanup(func() { _ = v.Close() })
	keys := make([]string, 2000)
	for i := range keys {
		keys[i] = strconv.Itoa(i)
	}
	require.ErrorIs(f, v.Invalidate(hungUp(f), keys...), cache.ErrPending)
	f.await("more than one chunk of 250 on its way", func() bool { return held.Load() > 250 })
	close(release)
	f.await("the delivery", func() bool { return v.Stats().PendingInvalidations == 0 })
}
