package cache_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/cache/msgpack"
)

func (f *fixture) check(l *loader, n int) *call[cache.CheckReport[int]] {
	return begin(f, func(ctx context.Context) (cache.CheckReport[int], error) { return l.Check(ctx, n) })
}

func TestCheckFindsOnlyForgottenInvalidations(t *testing.T) {
	everywhere(t, func(f *fixture) {
		keys, _ := f.db.fill(8, "v")
		a, b := f.instance(f.batched, lastingCopies, again(300*time.Millisecond)), f.instance()
		f.getMany(a, append(keys, 9)...).value()
		assert.Equal(f, cache.CheckReport[int]{Checked: 3}, f.check(a, 3).value())

		f.db.set(1, "forgotten")
		f.db.remove(2)
		f.db.set(9, "inserted")
		// The writers of rows 3 to 5 have committed, and act after Check has read the source.
		for key := 3; key <= 5; key++ {
			f.db.set(key, "new")
		}
		f.evict(6)
		load := f.db.pause()
		verifying := f.check(a, 100)
		load.await()
		require.NoError(f, b.Invalidate(f.Context(), 3, 4))
		f.expect(b.Get, 4, "new")
		require.NoError(f, b.Write(f.Context(), 5, func(context.Context) (string, error) { return "new", nil }))
		compared := time.Now()
		load.open()

		v := verifying.value()
		assert.GreaterOrEqual(f, time.Since(compared), 2300*time.Millisecond, "the time that writers have")
		assert.Equal(f, 8, v.Checked)
		assert.ElementsMatch(f, []int{1, 2, 9}, v.Differed)
		assert.Equal(f, map[int]string{1: "forgotten", 9: "inserted"}, f.getMany(a, 1, 2, 9).value())
		assert.Equal(f, []int64{11, 3}, []int64{a.Stats().Checked, a.Stats().Differences})
	})
}

func TestCloseEndsCheckWithoutAnAlarm(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a := f.instance(again(time.Hour))
		f.expect(a.Get, 1, "v1")
		f.db.set(1, "v2")
		verifying := f.check(a, 1)
		f.await("the comparison", func() bool { return a.Stats().Checked == 1 })
		require.NoError(f, a.Close())
		v, err := verifying.result()
		assert.ErrorIs(f, err, cache.ErrClosed)
		assert.Equal(f, cache.CheckReport[int]{Checked: 1}, v)
	})
}

func TestCheckIgnoresOrderOfMapKeys(t *testing.T) {
	everywhere(t, func(f *fixture) {
		row, _ := inputSame(f.Context(), inputRange(100))
		l := inputLoader(f.T, f.client, cache.Config[int, map[int]int]{
			Name: f.name, Load: inputConstant[int](row, nil), Codec: msgpack.Codec[map[int]int]{},
		})
		inputGet(f.T, l, 1)
		v, err := l.Check(f.Context(), 1)
		require.NoError(f, err)
		assert.Equal(f, cache.CheckReport[int]{Checked: 1}, v)
	})
}

func TestCheckWorksInChunksAndReportsFailures(t *testing.T) {
	onRealServers(t, func(f *fixture) {
		keys, _ := f.db.fill(150, "v")
		a, link := f.linked(f.batched)
		f.await("a batch whose leases all lasted until their fills", func() bool {
			refused := a.Stats().RefusedFills
			f.getMany(a, keys...).value()
			return a.Stats().RefusedFills == refused
		})
		fills := a.Stats().Loads
		assert.Equal(f, cache.CheckReport[int]{Checked: 130}, f.check(a, 130).value())
		assert.Equal(f, fills+3, a.Stats().Loads)

		f.db.fail(cache.ErrOverloaded)
		v, err := f.check(a, 130).result()
		assert.ErrorIs(f, err, cache.ErrOverloaded)
		assert.Zero(f, v)
		assert.Equal(f, fills+3+1, a.Stats().Loads, "an overloaded source is left alone")
		link.Cut()
		assert.ErrorIs(f, f.check(a, 1).failure(), cache.ErrUnavailable)
	})
}
