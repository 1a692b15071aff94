package cache_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// soon is a deadline for aheadOf that a test waits out.
const soon = 200 * time.Millisecond

// pageOf returns a Loader that puts brackets around what it reads.
func (f *fixture) pageOf(name string, get getFunc, options ...option) *loader {
	return f.instance(append([]option{func(c *config) {
		c.Name += "-" + name
		c.Load = func(ctx context.Context, key int) (string, error) {
			value, err := get(ctx, key)
			return "[" + value + "]", err
		}
	}}, options...)...)
}

// slowProducts returns a Loader that has "v1" stale, and loads "v2" once it is released.
func (f *fixture) slowProducts() (_ *loader, release func()) {
	f.leaveStale()
	f.db.set(1, "v2")
	slow, release := f.stalled()
	return f.instance(slow, staleIfError), release
}

func viaGetMany(l *loader) getFunc {
	return func(ctx context.Context, key int) (string, error) {
		rows, err := l.GetMany(ctx, []int{key})
		return rows[key], err
	}
}

// entering returns a get, and a wait for its first call to be under way.
func (f *fixture) entering(get getFunc) (_ getFunc, await func()) {
	entered, enter := context.WithCancel(f.Context())
	watched := func(ctx context.Context, key int) (string, error) { return get(watchedContext{ctx, enter}, key) }
	return watched, func() { receive(f.T, entered.Done()) }
}

func TestDeadlineReachesNestedReads(t *testing.T) {
	everywhere(t, func(f *fixture) {
		products, release := f.slowProducts()
		tile := f.pageOf("tile", viaGetMany(products))
		list := f.pageOf("list", tile.Get)
		home := f.pageOf("home", viaGetMany(list))
		f.expect(aheadOf(soon, home.Get), 1, "[[[v1]]]")
		f.expect(aheadOf(soon, viaGetMany(tile)), 1, "[v1]")
		for _, l := range []*loader{tile, list, home} {
			assert.False(f, f.inRedis(l, 1))
		}

		release()
		f.await("the fill", func() bool { return strings.Contains(f.entry(1), `"v2"`) })
		f.expect(home.Get, 1, "[[[v2]]]")
	})
}

func TestDeadlineReachesANestedFallbackThroughAWindow(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.db.fill(2, "v")
		slow, release := f.stalled()
		products := f.instance(slow, standIn)
		page := f.instance(func(c *config) {
			c.Name, c.LoadMany, c.Load, c.BatchWindow = c.Name+"-page", products.GetMany, nil, 50*time.Millisecond
		})
		patient := f.get(page.Get, 2)
		f.expect(aheadOf(soon, page.Get), 1, "stand-in")
		release()
		assert.Equal(f, "v2", patient.value())
	})
}

func TestHurriedCallersCostPatientOnesNothing(t *testing.T) {
	everywhere(t, func(f *fixture) {
		products, release := f.slowProducts()
		read, awaitRead := f.entering(products.Get)
		page := f.pageOf("page", f.pageOf("tile", read).Get)
		first := f.get(page.Get, 1)
		awaitRead()
		second := f.get(aheadOf(time.Hour, page.Get), 1)
		for range 3 {
			f.expect(aheadOf(soon, page.Get), 1, "[[v1]]")
		}
		release()
		assert.Equal(f, "[[v2]]", first.value())
		assert.Equal(f, "[[v2]]", second.value())
	})
}

func TestHurriedCallerSpoilsNoLoadThatInsists(t *testing.T) {
	insisting := map[string]func(context.Context, *loader, getFunc) error{
		"Strict": func(ctx context.Context, page *loader, _ getFunc) error {
			_, err := page.Strict().Get(ctx, 1)
			return err
		},
		"Refresh": func(ctx context.Context, page *loader, _ getFunc) error { return page.Refresh(ctx, 1) },
		"Write": func(ctx context.Context, page *loader, tile getFunc) error {
			return page.Write(ctx, 1, func(ctx context.Context) (string, error) {
				value, err := tile(ctx, 1)
				return "[" + value + "]", err
			})
		},
	}
	t.Parallel()
	for name, do := range insisting {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(f *fixture) {
				products, release := f.slowProducts()
				read, awaitRead := f.entering(products.Get)
				tile := f.pageOf("tile", read)
				page, other := f.pageOf("page", tile.Get), f.pageOf("other", tile.Get)
				insists := f.get(aheadOf(soon, func(ctx context.Context, _ int) (string, error) {
					return "", do(ctx, page, tile.Get)
				}), 1)
				awaitRead()
				f.expect(aheadOf(2*soon, other.Get), 1, "[[v1]]")
				release()
				require.NoError(f, insists.failure())
				f.expect(page.Get, 1, "[[v2]]")
			})
		})
	}
}

func TestCallerWhoHasLeftHurriesNoLoad(t *testing.T) {
	everywhere(t, func(f *fixture) {
		products := f.instance(standIn)
		query := newGate(f.T)
		page := f.pageOf("page", func(ctx context.Context, key int) (string, error) {
			query.pass()
			return products.Get(ctx, key)
		}, standIn)
		f.expect(aheadOf(soon, page.Get), 1, "stand-in")
		query.await()
		query.open()
		f.await("the fill", func() bool { return f.inRedis(page, 1) })
		f.expect(page.Get, 1, "[v1]")
	})
}
