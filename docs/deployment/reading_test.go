package deployment

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/bloom"
	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/hotkey"
)

func useCache(s site) running {
	ctx, errSource := s.Context(), errors.New("the source is down")
	var version atomic.Int64
	l, err := cache.New(s.client, cache.Config[string, string]{
		Name: name, MeterProvider: s.meters, RedisTimeout: patience, MaxValueSize: 100, MaxFleetLoads: 100, StaleIfError: time.Hour,
		Load: func(_ context.Context, key string) (string, error) {
			switch key {
			case "absent":
				return "", cache.ErrNotFound
			case "failing":
				return "", errSource
			case "large":
				return strings.Repeat("x", 200), nil
			case "slow": // long enough for its lease to be renewed
				time.Sleep(1500 * time.Millisecond)
			}
			return key + strconv.FormatInt(version.Load(), 10), nil
		},
		Fallback: func(context.Context, string, error) (string, error) { return "fallback", nil },
	})
	s.ok(err)
	s.closeLater(l.Close)
	s.await("the subscription", func() bool { return l.Stats().Subscribed })
	s.await("a local hit", func() bool {
		s.got(l.Get(ctx, "a"))
		return l.Stats().LocalHits > 2
	})
	version.Add(1)
	checked, err := l.Check(ctx, 10)
	s.ok(err)
	require.Equal(s, []string{"a"}, checked.Differed)

	s.got(l.GetMany(ctx, []string{"a", "b", "c", "absent", "failing", "large", "slow"}))
	s.got(l.Strict().Get(ctx, "b"))
	s.ok(l.Write(ctx, "a", func(context.Context) (string, error) { return "written", nil }))
	require.ErrorIs(s, l.Write(ctx, "a", func(context.Context) (string, error) { return "", errSource }), errSource)
	s.ok(l.Refresh(ctx, "b"))
	s.got(l.SetTTL(ctx, "b", time.Minute))
	s.got(l.Inspect(ctx, "b"))
	s.got(l.Warm(ctx, each("b", "d", "e"), cache.WarmOptions{}))
	s.ok(l.Invalidate(ctx, "b", "c"))
	s.ok(s.admin.Do(ctx, s.admin.B().Sadd().Key("cache:"+name+":mistyped").Member("x").Build()).Error())
	s.got(l.Get(ctx, "mistyped"))
	page, err := cache.New(s.client, cache.Config[string, string]{Name: name + "-page", Load: l.Get, RedisTimeout: patience})
	s.ok(err)
	s.got(page.Get(ctx, "b"))
	s.ok(page.Close())
	s.ok(l.Invalidate(ctx, "b"))
	s.ok(l.InvalidateTags(ctx, "tag"))
	s.ok(l.InvalidatePrefix(ctx, "d"))
	s.ok(l.Clear(ctx))
	require.Zero(s, l.Stats().PendingInvalidations)

	abroad, err := cache.NewInvalidator(s.client, cache.InvalidatorConfig{Name: name, RedisTimeout: patience, Regions: []rueidis.Client{s.client}})
	s.ok(err)
	s.ok(abroad.Invalidate(ctx, "b"))
	s.ok(abroad.Close())

	return running{close: l.Close, figures: func() map[string]float64 {
		n := l.Stats()
		return map[string]float64{
			"reads{result=local_hit}": float64(n.LocalHits), "reads{result=redis_hit}": float64(n.RedisHits),
			"reads{result=stale_hit}": float64(n.StaleHits), "reads{result=filtered}": float64(n.Filtered),
			"reads{result=miss}": float64(n.Misses), "fallbacks": float64(n.Fallbacks), "replica_reads": float64(n.ReplicaReads),
			"running_loads": float64(n.RunningLoads), "fleet_waiting": float64(n.FleetWaiting),
			"loads": float64(n.Loads), "load_errors": float64(n.LoadErrors), "load_time": n.LoadTime.Seconds(),
			"overloads": float64(n.Overloads), "refreshes": float64(n.Refreshes), "refused_fills": float64(n.RefusedFills),
			"lost_writes": float64(n.LostWrites), "roll_calls": float64(n.RollCalls), "replica_timeouts": float64(n.ReplicaTimeouts),
			"oversized_values": float64(n.Oversized), "memory_only_values": float64(n.MemoryOnly), "decode_errors": float64(n.DecodeErrors),
			"checked_entries": float64(n.Checked), "differences": float64(n.Differences),
			"checked_hits": float64(n.CheckedHits), "wrong_hits": float64(n.WrongHits),
			"early_answers": float64(n.EarlyAnswers), "batched_misses": float64(n.BatchedMisses), "rested_loads": float64(n.RestedLoads),
			"lengthened_values": float64(n.Lengthened), "source_resting": flag(n.SourceResting),
			"invalidations": float64(n.Invalidations), "pending_invalidations": float64(n.PendingInvalidations),
			"pending_clear": flag(n.PendingClear), "waiting_repeats": float64(n.WaitingRepeats), "region_lag": n.RegionLag[0].Seconds(),
			"redis_errors": float64(n.RedisErrors), "open_breakers": float64(n.OpenBreakers),
			"subscribed": flag(n.Subscribed), "local_entries": float64(n.LocalEntries),
		}
	}}
}

func useBloom(s site) running {
	ctx := s.Context()
	f, err := bloom.New(s.client, bloom.Config{Name: name, Capacity: 1000, MeterProvider: s.meters, RedisTimeout: patience})
	s.ok(err)
	s.closeLater(f.Close)
	s.ok(f.Rebuild(ctx, each("old")))
	s.ok(f.Rebuild(ctx, func(yield func(string, error) bool) {
		yield("a", f.Add(ctx, "meanwhile"))
	}))
	errSource := errors.New("the source is down")
	require.ErrorIs(s, f.Rebuild(ctx, func(yield func(string, error) bool) { yield("", errSource) }), errSource)
	s.ok(f.Add(ctx, "b", "c", "d", "a"))
	s.await("the filter to say absent", func() bool { return !f.MayContain(ctx, "old") })
	require.True(s, f.MayContain(ctx, "meanwhile"))

	// A second instance has to download the filter, and sees that it is lost.
	other, err := bloom.New(s.client, bloom.Config{Name: name, Capacity: 1000, RedisTimeout: patience})
	s.ok(err)
	s.closeLater(other.Close)
	s.await("the download", other.Ready)
	s.lose("bloom:{" + name + "}:bits:")
	s.await("the loss to be seen", func() bool { return !other.Ready() })
	s.ok(other.Close())
	s.ok(f.Rebuild(ctx, each("a", "b", "c", "d", "e", "f")))
	s.await("the new filter", f.Ready)

	return running{close: f.Close, figures: func() map[string]float64 {
		n := f.Stats()
		return map[string]float64{
			"refusals": float64(n.Refused), "adds": float64(n.Added), "pending_adds": float64(n.PendingAdds),
			"rebuilds": float64(n.Rebuilds), "rebuild_errors": float64(n.RebuildErrors), "downloads": float64(n.Downloads),
			"ready": flag(n.Ready), "size": float64(n.Bytes), "fill": n.Fill, "keys": float64(n.Keys),
			"false_positive_rate": n.FalsePositiveRate,
			"lost_writes":         float64(n.LostWrites), "roll_calls": float64(n.RollCalls), "replica_timeouts": float64(n.ReplicaTimeouts),
		}
	}}
}

func useHotkey(s site) running {
	d, err := hotkey.New(s.client, hotkey.Config{Name: name, Window: time.Second, Slices: 4, Threshold: 5, MeterProvider: s.meters})
	s.ok(err)
	s.closeLater(d.Close)
	for range 3 {
		d.Record(strings.Repeat("x", 2000))
	}
	s.await("a hot key in the ranking", func() bool {
		for range 5 {
			d.Record("a")
		}
		ranking, err := d.Ranking(s.Context(), 1)
		s.ok(err)
		return len(ranking) == 1 && d.IsHot("a") && d.Stats().Shared
	})

	return running{close: d.Close, figures: func() map[string]float64 {
		n := d.Stats()
		return map[string]float64{
			"hot_keys": float64(n.Hot), "turned_hot": float64(n.TurnedHot), "too_long": float64(n.TooLong),
			"shared": flag(n.Shared), "redis_errors": float64(n.RedisErrors),
		}
	}}
}
