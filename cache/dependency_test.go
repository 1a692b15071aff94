package cache_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

// on makes a Loader whose rows are those of another, in brackets. A missing row is "[]".
func on(below *loader) option {
	return func(c *config) {
		c.Name += "-up"
		c.Load = func(ctx context.Context, key int) (string, error) {
			value, err := below.Get(ctx, key)
			if errors.Is(err, cache.ErrNotFound) {
				err = nil
			}
			return "[" + value + "]", err
		}
	}
}

func named(suffix string) option { return func(c *config) { c.Name += suffix } }

func TestEveryChangeReachesWhatWasBuiltOnIt(t *testing.T) {
	everywhere(t, func(f *fixture) {
		rows := f.instance(tagged)
		tiles := f.instanceOn(f.srv.Client(f), on(rows))
		pages := f.instance(on(tiles), named("2"))
		outsider, err := cache.NewInvalidator(f.client, cache.InvalidatorConfig{Name: f.name, RedisTimeout: patience})
		require.NoError(f, err)
		defer func() { require.NoError(f, outsider.Close()) }()

		ctx := f.Context()
		f.expect(pages.Get, 1, "[[v1]]")
		for name, announce := range map[string]func() error{
			"Invalidate":       func() error { return rows.Invalidate(ctx, 1) },
			"InvalidateTags":   func() error { return rows.InvalidateTags(ctx, "all") },
			"Write":            func() error { return rows.Write(ctx, 1, f.commit("Write")) },
			"Refresh":          func() error { return rows.Refresh(ctx, 1) },
			"InvalidatePrefix": func() error { return rows.InvalidatePrefix(ctx, "1") },
			"Clear":            func() error { return rows.Clear(ctx) },
			"outsider's key":   func() error { return outsider.Invalidate(ctx, "1") },
			"outsider's tag":   func() error { return outsider.InvalidateTags(ctx, "row 1") },
			"outsider's Clear": func() error { return outsider.Clear(ctx) },
		} {
			f.db.set(1, name)
			require.NoError(f, announce())
			f.expect(pages.Get, 1, "[["+name+"]]")
			f.await("a copy in memory", func() bool {
				f.expect(pages.Get, 1, "[["+name+"]]")
				return f.inspect(pages, 1).InMemory
			})
		}
	})
}

func TestMissingRowIsADependency(t *testing.T) {
	everywhere(t, func(f *fixture) {
		rows := f.instance()
		tiles, absent := f.instance(on(rows)), f.listing("absent", rows.Get)
		f.expect(tiles.Get, 2, "[]")
		require.ErrorIs(f, f.get(absent.Get, 2).failure(), cache.ErrNotFound)
		f.db.set(2, "new")
		require.NoError(f, rows.Invalidate(f.Context(), 2))
		f.expect(tiles.Get, 2, "[new]")
		f.expect(absent.Get, 2, "[new]")
	})
}

func TestFailedReadIsADependency(t *testing.T) {
	everywhere(t, func(f *fixture) {
		rows := f.instance()
		broken := f.listing("broken", func(ctx context.Context, key int) (string, error) {
			value, err := rows.Get(ctx, key)
			if value == "v1" {
				err = errSource
			}
			return value, err
		})
		lenient := f.listing("lenient", func(ctx context.Context, key int) (string, error) {
			value, _ := broken.Get(ctx, key)
			return value, nil
		})
		f.expect(lenient.Get, 1, "[]")
		f.change(rows, "v2")
		f.expect(lenient.Get, 1, "[[v2]]")
	})
}

func TestBatchesAndCommitsHaveDependencies(t *testing.T) {
	everywhere(t, func(f *fixture) {
		rows := f.instance(f.batched)
		tiles := f.instance(named("-many"), func(c *config) { c.Load, c.LoadMany = nil, rows.GetMany })
		written := f.listing("written", rows.Get)
		keys, want := f.db.fill(3, "v")
		assert.Equal(f, want, f.getMany(tiles, keys...).value())
		require.NoError(f, written.Write(f.Context(), 1, func(ctx context.Context) (string, error) { return rows.Get(ctx, 1) }))
		f.expect(written.Get, 1, "v1")

		f.change(rows, "new")
		want[1] = "new"
		assert.Equal(f, want, f.getMany(tiles, keys...).value())
		f.expect(written.Get, 1, "[new]")
	})
}

func TestCommitThatReadsItsOwnKeyIsCached(t *testing.T) {
	everywhere(t, func(f *fixture) {
		l := f.instance()
		require.NoError(f, l.Write(f.Context(), 1, func(ctx context.Context) (string, error) {
			before, err := l.Get(ctx, 1)
			return before + "+", err
		}))
		f.expect(l.Strict().Get, 1, "v1+")
	})
}

func TestTaggedCommitThatReadsItsOwnKeyIsCached(t *testing.T) {
	everywhere(t, func(f *fixture) {
		l := f.instance(tagged)
		require.NoError(f, l.Write(f.Context(), 1, func(ctx context.Context) (string, error) {
			before, err := l.Get(ctx, 1)
			return before + "+", err
		}))
		f.expect(l.Strict().Get, 1, "v1+")
		f.changeTag(l, "v2")
		f.expect(l.Strict().Get, 1, "v2")
	})
}

func TestExpiryOtherKeysAndUntrackedReadsEndNothing(t *testing.T) {
	everywhere(t, func(f *fixture) {
		rows := f.instance()
		tiles := f.instance(on(rows), noLocal)
		page := f.listing("page", untracked(tiles.Get))
		f.expect(page.Get, 1, "[[v1]]")
		f.evict(1)
		require.NoError(f, rows.Invalidate(f.Context(), 2))
		f.expect(tiles.Strict().Get, 1, "[v1]")
		assert.Equal(f, 1, f.db.loads(1))

		f.change(rows, "v2")
		f.expect(tiles.Get, 1, "[v2]") // the load that the untracked read started is tracked
		f.expect(page.Strict().Get, 1, "[[v1]]")
	})
}

func TestDependencyOnAnotherRedis(t *testing.T) {
	everywhere(t, func(f *fixture) {
		elsewhere, disconnect := connect()
		f.Cleanup(disconnect)
		namesake, rows := f.instance(), f.instanceOn(elsewhere)
		f.expect(namesake.Get, 1, "v1")
		f.expect(f.instance(on(rows)).Get, 1, "[v1]")
		other := f.instance(on(rows), noLocal)
		f.expect(other.Get, 1, "[v1]")
		assert.Zero(f, other.Stats().Loads)
		f.change(rows, "v2")
		f.expect(other.Get, 1, "[v2]")
	})
}

func TestInstanceWithoutTheDependencysLoaderFollowsItsLog(t *testing.T) {
	everywhere(t, func(f *fixture) {
		rows := f.instance()
		f.expect(f.instance(on(rows)).Get, 1, "[v1]")
		require.NoError(f, rows.Close())

		alone := f.instance(named("-up"), lastingCopies)
		f.awaitLocalHit(alone, "[v1]")
		f.db.set(1, "v2")
		require.NoError(f, f.stranger(f.client).Invalidate(f.Context(), "1"))
		f.awaitValue(alone, 1, "v2")
	})
}

// Only the notice tells these instances that the cache has got its first dependant.
func TestFirstDependantIsReachedByAnInstanceThatHasNotHeardOfIt(t *testing.T) {
	everywhere(t, func(f *fixture) {
		v, writer := f.stranger(f.lagging()), f.instanceOn(f.lagging())
		require.NoError(f, v.Invalidate(f.Context(), "2"))
		f.expect(writer.Get, 1, "v1")
		tiles := f.instance(on(f.instance()))

		f.expect(tiles.Get, 1, "[v1]")
		f.db.set(1, "v2")
		require.NoError(f, v.Invalidate(f.Context(), "1"))
		f.expect(tiles.Strict().Get, 1, "[v2]")
		require.NoError(f, writer.Write(f.Context(), 1, f.commit("v3")))
		f.expect(tiles.Strict().Get, 1, "[v3]")
	})
}

func TestCacheWithoutDependantsLeavesItsLogAlone(t *testing.T) {
	everywhere(t, func(f *fixture) {
		var onLog atomic.Int64
		l := f.instanceOn(redistest.Tap(f.client, func(_ context.Context, cmds [][]string, send func()) error {
			if mentions(cmds, f.name+":}:log") {
				onLog.Add(1)
			}
			send()
			return nil
		}))
		f.expect(l.Get, 1, "v1")
		before := onLog.Load()
		f.change(l, "v2")
		require.NoError(f, l.Write(f.Context(), 1, f.commit("v3")))
		f.expect(l.Get, 1, "v3")
		assert.Equal(f, before, onLog.Load())
	})
}

func TestLostLogEndsWhatWasBuiltOnTheCache(t *testing.T) {
	everywhere(t, func(f *fixture) {
		tiles := f.instance(on(f.instance()), lastingCopies)
		f.awaitLocalHit(tiles, "[v1]")
		require.NoError(f, f.log("DEL").Error())
		v := f.stranger(f.client)
		require.NoError(f, v.Invalidate(f.Context(), "2")) // it finds a new log, which nobody watches
		f.db.set(1, "v2")
		require.NoError(f, v.Invalidate(f.Context(), "1"))
		f.awaitValue(tiles, 1, "[v2]")
	})
}

func TestTooManyDependenciesEndWithAnyKey(t *testing.T) {
	onRealServers(t, func(f *fixture) {
		rows := f.instance(f.batched)
		page := f.listing("page", func(ctx context.Context, _ int) (string, error) {
			all, err := rows.GetMany(ctx, inputRange(4097))
			return all[1], err
		})
		f.awaitLocalHit(page, "[v1]")
		require.NoError(f, rows.Invalidate(f.Context(), -1))
		assert.Equal(f, "something in the cache "+f.name+" was invalidated", f.inspect(page, 1).Reason)
		f.change(rows, "v2")
		f.expect(page.Get, 1, "[v2]")
	})
}

func TestInspectSaysWhatAnEntryWasBuiltOn(t *testing.T) {
	everywhere(t, func(f *fixture) {
		rows := f.instance(tagged)
		tiles := f.instance(on(rows), func(c *config) { c.Tags = func(int, string) []string { return []string{"b", "a", "b"} } })
		f.expect(tiles.Get, 1, "[v1]")
		f.await("an age", func() bool { return f.inspect(tiles, 1).Age > 0 })
		in := f.inspect(tiles, 1)
		assert.Less(f, in.Age, patience)
		assert.Equal(f, []string{"a", "b"}, in.Tags())
		assert.Equal(f, []cache.Ref{rows.Ref(1), rows.TagRef("all"), rows.TagRef("row 1")}, in.Dependencies())
		assert.Contains(f, in.Reason, "fresh")

		f.changeTag(rows, "v2")
		in = f.inspect(tiles, 1)
		assert.False(f, in.InRedis || in.InMemory)
		assert.Equal(f, `tag "row 1" of `+f.name+" was invalidated", in.Reason)
		assert.False(f, f.setTTL(tiles, time.Hour))
		assert.Zero(f, f.check(tiles, 10).value().Checked)

		require.NoError(f, rows.Clear(f.Context()))
		assert.Contains(f, f.inspect(tiles, 1).Reason, "the cache "+f.name+" was cleared")
	})
}
