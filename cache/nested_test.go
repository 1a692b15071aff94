package cache_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// nesting returns an instance with one place, whose Load can call it.
func (f *fixture) nesting(load func(ctx context.Context, l *loader, key int) (string, error)) *loader {
	var l *loader
	l = f.instance(onePlace, func(c *config) {
		c.Load = func(ctx context.Context, key int) (string, error) { return load(ctx, l, key) }
	})
	return l
}

func TestNestedGetSharesItsParentsPlace(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a := f.nesting(func(ctx context.Context, l *loader, key int) (string, error) {
			if key == 1 {
				return f.db.load(ctx, key)
			}
			below, err := l.Get(ctx, key-1)
			return below + "+", err
		})
		f.expect(a.Get, 4, "v1+++")
		f.expect(a.Get, 2, "v1+")
		assert.EqualValues(f, 4, a.Stats().Loads)
	})
}

func TestNestedGetJoinsLoadThatWaitsForItsPlace(t *testing.T) {
	everywhere(t, func(f *fixture) {
		parent := newGate(f.T)
		a := f.nesting(func(ctx context.Context, l *loader, key int) (string, error) {
			if key == 1 {
				return f.db.load(ctx, key)
			}
			parent.pass()
			rows, err := l.GetMany(ctx, []int{1})
			return rows[1] + "+", err
		})
		outer := f.get(a.Get, 2)
		parent.await()
		queued := f.get(a.Get, 1)
		f.await("the lease", func() bool { return f.entry(1) != "" })
		parent.open()

		assert.Equal(f, "v1+", outer.value())
		assert.Equal(f, "v1", queued.value())
		assert.LessOrEqual(f, f.db.loads(1), 1+int(a.Stats().RefusedFills), "only a lease that lapsed explains a second load")
	})
}

func TestLoadThatNeedsItselfFails(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a := f.nesting(func(ctx context.Context, l *loader, key int) (string, error) { return l.Get(ctx, 3-key) })
		assert.ErrorContains(f, f.get(a.Get, 1).failure(), "the key that it is loading")
		assert.Empty(f, entryKeys(f, f.srv, "cache:"+f.name))
	})
}

func TestBatchLoadMayGetOneOfItsKeys(t *testing.T) {
	everywhere(t, func(f *fixture) {
		var a *loader
		a = f.instance(onePlace, func(c *config) {
			c.LoadMany = func(ctx context.Context, _ []int) (map[int]string, error) {
				one, err := a.Get(ctx, 1)
				return map[int]string{1: one, 2: one + "+"}, err
			}
		})
		assert.Equal(f, map[int]string{1: "v1", 2: "v1+"}, f.getMany(a, 1, 2).value())
	})
}

func TestCommitsThatReadEachOthersKeysBothGoOn(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a := f.instance(func(c *config) { c.LoadTimeout = time.Hour })
		f.db.set(2, "v1")
		var inside sync.WaitGroup
		inside.Add(2)
		write := func(key, other int) *call[string] {
			return begin(f, func(ctx context.Context) (seen string, err error) {
				err = a.Write(ctx, key, func(ctx context.Context) (string, error) {
					inside.Done()
					inside.Wait()
					seen, err = a.Get(ctx, other)
					return "v1", err
				})
				return seen, err
			})
		}
		first, second := write(1, 2), write(2, 1)
		assert.Equal(f, "v1", first.value())
		assert.Equal(f, "v1", second.value())
	})
}

func TestBatchGoesOnWaitingForALoadThatItStarted(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.db.fill(2, "v")
		_, held := f.pausedGet(f.instance().Get, 2)
		defer held.open()
		own, alone := f.db.pause(), f.db.pause()
		rows := f.instance(f.batched)
		pages := f.instance(named("-up"), func(c *config) { c.Load, c.LoadMany = nil, rows.GetMany })
		read := f.getMany(pages, 1, 2)
		own.await()
		alone.await() // it has given up on the other instance's load
		own.open()
		alone.open()
		assert.Equal(f, map[int]string{1: "v1", 2: "v2"}, read.value())
		assert.Equal(f, 1, f.db.loads(1))
	})
}
