package cache_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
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
