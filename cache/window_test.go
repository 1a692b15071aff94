package cache_test

import (
	"context"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
)

func (f *fixture) windowed(c *config) {
	f.batched(c)
	c.BatchWindow = time.Second
}

// getEach starts a Get for each key.
func (f *fixture) getEach(get getFunc, keys ...int) map[int]*call[string] {
	calls := map[int]*call[string]{}
	for _, key := range keys {
		calls[key] = f.get(get, key)
	}
	return calls
}

func TestSeparateMissesShareALoad(t *testing.T) {
	onRealServers(t, func(f *fixture) {
		keys, rows := f.db.fill(300, "v")
		a := f.instance(f.windowed, func(c *config) {
			c.LoadMany = func(ctx context.Context, keys []int) (map[int]string, error) {
				assert.LessOrEqual(f, len(keys), 250)
				assert.Equal(f, f.name, ctx.Value(callerKey{}))
				return f.db.loadMany(ctx, keys)
			}
		})
		f.get(a.Get, 1).cancel()
		for key, read := range f.getEach(a.Get, keys...) {
			assert.Equal(f, rows[key], read.value())
		}
		assert.EqualValues(f, 2, a.Stats().Loads)
		assert.EqualValues(f, 300, a.Stats().BatchedMisses)
	})
}

func TestBadKeyFailsOnlyItsOwnCaller(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.db.fill(5, "v")
		a := f.instance(f.windowed, func(c *config) {
			c.LoadMany = func(ctx context.Context, keys []int) (map[int]string, error) {
				if slices.Contains(keys, 2) {
					return nil, errSource
				}
				return f.db.loadMany(ctx, keys)
			}
		})
		reads := f.getEach(a.Get, 1, 2, 3)
		assert.Equal(f, "v1", reads[1].value())
		assert.ErrorIs(f, reads[2].failure(), errSource)
		assert.Equal(f, "v3", reads[3].value())
		assert.EqualValues(f, 4, a.Stats().Loads)

		reads = f.getEach(a.Get, 4, 2, 5)
		assert.ErrorIs(f, reads[2].failure(), errSource)
		assert.Equal(f, "v4v5", reads[4].value()+reads[5].value())
		assert.EqualValues(f, 6, a.Stats().Loads, "the bad key went alone")
	})
}

// One call for each caller would overrun a small MaxLoads or MaxFleetLoads, and fail healthy keys.
func TestBadKeyInAFullWindowCostsFewLoads(t *testing.T) {
	onRealServers(t, func(f *fixture) {
		keys, rows := f.db.fill(250, "v")
		a := f.instance(f.windowed, func(c *config) {
			c.LoadMany = func(ctx context.Context, keys []int) (map[int]string, error) {
				if slices.Contains(keys, 2) {
					return nil, errSource
				}
				return f.db.loadMany(ctx, keys)
			}
		})
		for key, read := range f.getEach(a.Get, keys...) {
			if key == 2 {
				assert.ErrorIs(f, read.failure(), errSource)
			} else {
				assert.Equal(f, rows[key], read.value())
			}
		}
		assert.Less(f, a.Stats().Loads, int64(50))
	})
}

func TestHungKeyHoldsUpOnlyItsOwnCaller(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.db.fill(3, "v")
		a := f.instance(f.windowed, f.hangsOn(1), func(c *config) { c.LoadTimeout = 10 * time.Second })
		f.get(a.Get, 1)
		f.await("the first caller", func() bool { return f.entry(1) != "" })
		reads := f.getEach(a.Get, 2, 3)
		assert.Equal(f, "v2v3", reads[2].value()+reads[3].value())
		assert.EqualValues(f, 3, a.Stats().BatchedMisses)
		assert.Less(f, a.Stats().LoadTime, 10*time.Second, "no call has run into LoadTimeout")
	})
}

func TestSlowSourceKeepsItsSharedLoad(t *testing.T) {
	everywhere(t, func(f *fixture) {
		keys, rows := f.db.fill(5, "v")
		a := f.instance(f.windowed, func(c *config) { c.LoadTimeout = 10 * time.Second })
		shared, first, second := f.db.pause(), f.db.pause(), f.db.pause()
		reads := f.getEach(a.Get, keys...)
		second.await()
		loadTime := a.Stats().LoadTime
		first.open() // after a second
		f.await("its end", func() bool { return a.Stats().LoadTime > loadTime })
		time.Sleep(50 * time.Millisecond) // in which the call must not be given up
		shared.open()
		for key, read := range reads {
			assert.Equal(f, rows[key], read.value())
		}
		second.open()
		assert.EqualValues(f, 3, a.Stats().Loads)
	})
}

func TestInvalidationDuringTheWindow(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.db.set(2, "other")
		// On a busy machine the window can end before the change is made.
		changed, afterChange := context.WithCancel(f.Context())
		defer afterChange()
		a, b := f.instanceOn(f.lagging(), f.windowed, func(c *config) {
			c.LoadMany = func(ctx context.Context, keys []int) (map[int]string, error) {
				<-changed.Done()
				return f.db.loadMany(ctx, keys)
			}
		}), f.instance()
		load := f.db.pause()
		reads := f.getEach(a.Get, 1, 2)
		f.await("the lease", func() bool { return f.entry(1) != "" })
		f.change(b, "v2")
		afterChange()
		load.await()
		f.db.set(1, "v3") // no second invalidation: the first has taken the lease for good
		load.open()

		assert.Equal(f, "v2", reads[1].value())
		assert.Equal(f, "other", reads[2].value())
		f.expect(b.Get, 1, "v3")
		assert.True(f, f.inRedis(a, 2))
	})
}

func TestReadsInsideOtherLoadsShareAWindow(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.db.fill(3, "v")
		failing := f.instance(standIn, func(c *config) {
			c.Name = f.name + "-failing"
			c.Load = func(context.Context, int) (string, error) { return "", errSource }
		})
		inner := f.instance(f.windowed, func(c *config) {
			c.LoadMany = func(ctx context.Context, keys []int) (map[int]string, error) {
				if slices.Contains(keys, 4) {
					_, _ = failing.Get(ctx, 4)
				}
				return f.db.loadMany(ctx, keys)
			}
		})
		outer := f.instance(func(c *config) { c.Name, c.Load = f.name+"-outer", inner.Get })
		reads := f.getEach(outer.Get, 1, 2)
		assert.Equal(f, "v1v2", reads[1].value()+reads[2].value())
		assert.EqualValues(f, 1, inner.Stats().Loads)

		// A stand-in for one caller's key does not fail another's Strict read.
		degraded, strict := f.get(inner.Get, 4), f.get(inner.Strict().Get, 3)
		assert.Equal(f, "v3", strict.value())
		assert.ErrorIs(f, degraded.failure(), cache.ErrNotFound)
	})
}

func TestStandInForAnotherCallerFailsNoStrictLoad(t *testing.T) {
	t.Parallel()
	for name, strictTile := range map[string]int{"same flight": 1, "same window": 2} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(f *fixture) {
				f.db.fill(2, "v")
				rows := f.instance(named("-rows"), standIn, hurried, func(c *config) {
					c.Load = func(ctx context.Context, key int) (string, error) {
						time.Sleep(200 * time.Millisecond)
						return f.db.load(ctx, key)
					}
				})
				tiles := f.instance(f.windowed, func(c *config) { c.LoadMany = rows.GetMany })
				plain := f.get(f.listing("plain", tiles.Get).Get, 1)
				f.await("the first caller", func() bool { return f.entry(1) != "" || tiles.Stats().Loads > 0 })
				f.expect(f.listing("strict", tiles.Get).Strict().Get, strictTile, "[v"+strconv.Itoa(strictTile)+"]")
				assert.NoError(f, plain.failure())
			})
		})
	}
}

func TestSharedLoadPassesDependenciesToEveryCaller(t *testing.T) {
	everywhere(t, func(f *fixture) {
		rows := f.instance(func(c *config) { c.Name += "-rows" })
		inner := f.instance(f.windowed, func(c *config) {
			c.LoadMany = func(ctx context.Context, _ []int) (map[int]string, error) {
				value, err := rows.Get(ctx, 1)
				return map[int]string{1: value, 2: value}, err
			}
		})
		outer := f.instance(func(c *config) { c.Name, c.Load = f.name+"-outer", inner.Get })
		untracked := begin(f, func(ctx context.Context) (string, error) { return inner.Get(cache.Untracked(ctx), 1) })
		f.await("the first caller", func() bool { return f.entry(1) != "" })
		f.expect(outer.Get, 2, "v1")
		assert.Equal(f, "v1", untracked.value())
		require.EqualValues(f, 2, inner.Stats().BatchedMisses)

		f.change(rows, "v2")
		f.expect(outer.Get, 2, "v2")
	})
}

func TestReadInsideItsOwnLoadSkipsTheWindow(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.db.fill(3, "v")
		var a *loader
		a = f.instance(f.windowed, onePlace, func(c *config) {
			c.LoadMany = func(ctx context.Context, keys []int) (map[int]string, error) {
				if slices.Contains(keys, 1) {
					other := f.get(a.Get, 9) // opens a window
					defer other.cancel()
					f.await("its lease", func() bool { return f.entry(9) != "" })
					if _, err := a.Get(ctx, 2); err != nil {
						return nil, err
					}
				}
				return f.db.loadMany(ctx, keys)
			}
		})
		f.expect(a.Get, 1, "v1")
		assert.Zero(f, a.Stats().BatchedMisses)
	})
}

func TestSlownessSettingsAreChecked(t *testing.T) {
	everywhere(t, func(f *fixture) {
		for want, cfg := range map[string]config{
			"BatchWindow needs LoadMany": {Load: f.db.load, BatchWindow: time.Millisecond},
			"BatchWindow is 2s":          {LoadMany: f.db.loadMany, BatchWindow: 2 * time.Second},
			"MaxTTL is 1m0s":             {Load: f.db.load, MaxTTL: time.Minute},
			"SoftTimeout":                {Load: f.db.load, SoftTimeout: -time.Second},
		} {
			cfg.Name = f.name
			_, err := cache.New(f.client, cfg)
			require.ErrorIs(f, err, cache.ErrInvalid)
			assert.ErrorContains(f, err, want)
		}
	})
}
