package cache_test

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
)

func TestPrefixIsPlainText(t *testing.T) {
	everywhere(t, func(f *fixture) {
		prefixes := []string{"a:1:", "a*", "a?", "a[", "a[b]", `a\`, "a^", "{", "{a}", "%", "%7B", "%25", "a b", "a\x00", "a\n", "\xff", "\xc3", "é"}
		keys := []string{"a", "ab", "a:1", "a:10:x", "7B"}
		for _, prefix := range prefixes {
			keys = append(keys, prefix, prefix+"x")
		}
		var loaded []string
		l := inputLoader(f.T, f.client, cache.Config[string, int]{Name: f.name, LoadMany: func(_ context.Context, keys []string) (map[string]int, error) {
			loaded = append(loaded, keys...)
			return nil, nil
		}})
		read := func() []string {
			loaded = nil
			_, err := l.GetMany(f.Context(), keys)
			require.NoError(f, err)
			return loaded
		}
		require.Len(f, read(), len(keys))
		for _, prefix := range prefixes {
			require.NoError(f, l.InvalidatePrefix(f.Context(), prefix))
			want := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return !strings.HasPrefix(key, prefix) })
			assert.ElementsMatch(f, want, read(), "%q", prefix)
		}
	})
}

func TestPrefixReachesEvictedKeysAndOlderLoads(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a, b := f.instance(lastingCopies), f.instance(lastingCopies)
		f.expect(a.Get, 1, "v1")
		f.expect(b.Get, 1, "v1")
		f.evict(1)
		f.db.set(10, "old")
		older, load := f.pausedGet(b.Get, 10)

		f.db.set(1, "v2")
		f.db.set(10, "new")
		require.NoError(f, a.InvalidatePrefix(f.Context(), "1"))
		load.open()
		older.value()
		f.expect(a.Get, 1, "v2")
		f.expect(a.Get, 10, "new")
		f.awaitValue(b, 1, "v2")
	})
}

func TestPrefixWithRedisDown(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a, link := f.linked(impatient)
		b := f.instance(lastingCopies)
		f.db.set(2, "other")
		f.getMany(b, 1, 2).value()
		f.expect(a.Get, 1, "v1")
		link.Cut()
		f.db.set(1, "v2")
		require.ErrorIs(f, a.InvalidatePrefix(f.Context(), "1"), cache.ErrPending)
		assert.True(f, a.Stats().PendingClear)
		f.expect(a.Get, 1, "v2")

		link.Restore()
		f.awaitDelivery(a)
		f.awaitValue(b, 1, "v2")
		assert.Contains(f, f.entry(2), "other")
	})
}

func TestPendingPrefixDistrustsOnlyItsKeys(t *testing.T) {
	everywhere(t, func(f *fixture) {
		client, allow := f.refusing("clear ") // the announcement
		a := f.instanceOn(client, noLocal)
		f.db.set(2, "cached")
		f.getMany(a, 1, 2).value()
		f.db.fill(2, "new")
		require.ErrorIs(f, a.InvalidatePrefix(f.Context(), "1"), cache.ErrPending)
		assert.Equal(f, map[int]string{1: "new1", 2: "cached"}, f.getMany(a, 1, 2).value())

		for i := range 64 {
			require.ErrorIs(f, a.InvalidatePrefix(hungUp(f), "x"+strconv.Itoa(i)), cache.ErrPending)
		}
		f.expect(a.Get, 2, "new2") // too many prefixes have become one Clear
		allow()
		f.awaitDelivery(a)
		assert.False(f, f.inRedis(a, 1) || f.inRedis(a, 2))
	})
}
