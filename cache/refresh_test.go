package cache_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/shopcache/shopcache/cache"
)

func (f *fixture) refresh(l *loader, keys ...int) *call[bool] {
	return begin(f, func(ctx context.Context) (bool, error) { return true, l.Refresh(ctx, keys...) })
}

func TestRefreshServesOldValueMeanwhile(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a, b := f.instance(lastingCopies), f.instance(lastingCopies)
		f.expect(a.Get, 1, "v1")
		f.db.set(1, "v2")
		load := f.db.pause()
		refreshing := f.refresh(a, 1, 1)
		load.await()
		f.expect(a.Get, 1, "v1")
		f.expect(b.Get, 1, "v1")
		load.open()
		refreshing.value()

		f.expect(a.Get, 1, "v2")
		f.awaitValue(b, 1, "v2")
		assert.Equal(f, 2, f.db.loads(1))
	})
}

func TestChangeBeatsRefresh(t *testing.T) {
	eachChange(t, func(f *fixture, change func(*loader)) {
		a := f.instanceOn(f.lagging())
		f.expect(a.Get, 1, "v1")
		load := f.db.pause()
		refreshing := f.refresh(a, 1)
		load.await()
		b := f.instance()
		change(b)
		load.open()
		refreshing.value()
		f.expect(a.Get, 1, "v2")
		f.expect(b.Strict().Get, 1, "v2")
	})
}

func TestRefreshReplacesResultOfOlderLoad(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a, b := f.instance(), f.instance(lastingCopies)
		older, load := f.pausedGet(b.Get, 1)
		f.db.set(1, "v2")
		refreshing := f.refresh(a, 1)
		f.awaitWaiter()
		load.open()
		older.value()
		refreshing.value()
		assert.Contains(f, f.entry(1), `"v2"`)
		f.awaitValue(b, 1, "v2")
	})
}

func TestRefreshFailures(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a, link := f.linked()
		f.expect(a.Get, 1, "v1")
		f.db.set(1, "v2")
		f.db.fail(errSource)
		assert.ErrorIs(f, f.refresh(a, 1).failure(), errSource)
		f.expect(a.Strict().Get, 1, "v1")

		f.db.fail(nil)
		link.Cut()
		assert.ErrorIs(f, f.refresh(a, 1).failure(), cache.ErrPending)
		f.expect(a.Get, 1, "v2")
		link.Restore()
		f.awaitDelivery(a)
		f.expect(f.instance().Get, 1, "v2")
	})
}
