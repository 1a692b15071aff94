package cache_test

import (
	"context"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
)

func checksHits(grace time.Duration) option {
	return func(c *config) { c.CheckShare, c.CheckGrace = 1, grace }
}

func (f *fixture) awaitCheckedHits(l *loader, n int64) {
	f.Helper()
	f.await("the checks", func() bool { return l.Stats().CheckedHits >= n })
}

func TestShareOfWrongHitsIsMeasured(t *testing.T) {
	for name, level := range map[string]option{"local": lastingCopies, "Redis": noLocal} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(f *fixture) {
				keys, _ := f.db.fill(3, "v")
				keys = append(keys, 4)
				a := f.instance(level, checksHits(time.Millisecond), func(c *config) {
					c.Load = func(ctx context.Context, key int) (string, error) {
						assert.Equal(f, f.name, ctx.Value(callerKey{}))
						return f.db.load(ctx, key)
					}
				})
				f.getMany(a, keys...).value()
				f.db.set(1, "forgotten")
				f.db.set(4, "inserted")

				f.expect(a.Get, 1, "v1")
				f.expect(a.Get, 2, "v2")
				f.getMany(a, keys...).value()
				f.await("three wrong hits of six", func() bool {
					stats := a.Stats()
					return stats.CheckedHits == 6 && stats.WrongHits == 3
				})
			})
		})
	}
}

func TestChangeInFlightIsNoWrongHit(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.db.fill(3, "v")
		a := f.instance(checksHits(4*time.Second), func(c *config) {
			c.Tags = func(_ int, value string) []string { return []string{value} }
		})
		follower := f.invalidator(cache.InvalidatorConfig{})
		f.getMany(a, 1, 2, 3).value()
		f.db.set(1, "new")
		f.db.set(2, "new")
		f.getMany(a, 1, 2, 3).value()
		f.awaitCheckedHits(a, 1) // the last of them, which is right

		require.NoError(f, follower.Invalidate(f.Context(), "1"))
		require.NoError(f, follower.InvalidateTags(f.Context(), "v2"))
		f.awaitCheckedHits(a, 3)
		require.NoError(f, a.Close())
		assert.Zero(f, a.Stats().WrongHits)
	})
}

func TestChecksOfHitsLeaveRoomForLoads(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.db.fill(3, "v")
		a := f.instance(checksHits(time.Millisecond), func(c *config) { c.MaxLoads = 2 })
		f.expect(a.Get, 1, "v1")
		hits := func() {
			for range 100 {
				f.expect(a.Get, 1, "v1")
			}
			time.Sleep(300 * time.Millisecond) // in which no check must begin
		}

		read, load := f.pausedGet(a.Get, 2)
		hits()
		assert.Equal(f, 1, f.db.loads(1), "half of the slots are taken")

		check := f.db.pause()
		load.open()
		assert.Equal(f, "v2", read.value())
		f.expect(a.Get, 1, "v1")
		check.await()
		hits()
		assert.Equal(f, 2, f.db.loads(1), "one check at a time")
		f.expect(a.Get, 3, "v3")
		check.open()
	})
}

func TestEntryThatEndsWithinTheGraceIsNotChecked(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a := f.instance(checksHits(2 * time.Minute)) // longer than NotFoundTTL
		f.getMany(a, 2, 1).value()
		f.getMany(a, 2, 1).value()
		f.awaitCheckedHits(a, 1)
		assert.Equal(f, []int{1, 2}, []int{f.db.loads(2), f.db.loads(1)})
	})
}

func TestCheckShareIsTheShareOfHits(t *testing.T) {
	for _, share := range []float64{0, 0.001, 0.25, 1} {
		picks, picked := cache.Picks(share), 0
		for now := range time.Duration(1_000_000) {
			if picks(time.Second + 100*now) {
				picked++
			}
		}
		assert.InDelta(t, share*1e6, picked, share*1e5)
	}
}

func TestSettingsForCheckingHitsAreChecked(t *testing.T) {
	everywhere(t, func(f *fixture) {
		for want, cfg := range map[string]config{
			"CheckShare is 5":           {CheckShare: 5},
			"CheckShare is NaN":         {CheckShare: math.NaN()},
			"CheckGrace needs":          {CheckGrace: time.Second},
			"no entry would be checked": {CheckShare: 0.1, TTL: time.Minute, InvalidateAgain: time.Minute},
		} {
			cfg.Name, cfg.Load = f.name, f.db.load
			_, err := cache.New(f.client, cfg)
			require.ErrorIs(f, err, cache.ErrInvalid)
			assert.ErrorContains(f, err, want)
		}
	})
}
