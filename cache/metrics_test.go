package cache_test

import (
	"context"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdk "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/internal/metrics"
	"github.com/shopcache/shopcache/internal/service"
)

// collect returns each series of a cache as "instrument" or "instrument result".
func collect(t *testing.T, reader sdk.Reader, name string) map[string]float64 {
	t.Helper()
	var data metricdata.ResourceMetrics
	require.NoError(t, reader.Collect(t.Context(), &data))
	series := map[string]float64{}
	for _, scope := range data.ScopeMetrics {
		for _, m := range scope.Metrics {
			sum, _ := m.Data.(metricdata.Sum[float64])
			gauge, _ := m.Data.(metricdata.Gauge[float64])
			for _, point := range slices.Concat(sum.DataPoints, gauge.DataPoints) {
				if label, _ := point.Attributes.Value("name"); label.AsString() == name {
					result, _ := point.Attributes.Value("result")
					series[strings.TrimSpace(strings.TrimPrefix(m.Name, "shopcache.cache.")+" "+result.AsString())] = point.Value
				}
			}
		}
	}
	return series
}

func seriesOf(s cache.Stats) map[string]float64 {
	flag := map[bool]float64{true: 1}
	series := map[string]float64{"load_time": s.LoadTime.Seconds(), "pending_clear": flag[s.PendingClear], "subscribed": flag[s.Subscribed]}
	series["source_resting"] = flag[s.SourceResting]
	series["region_lag"] = s.RegionLag[0].Seconds()
	for name, n := range map[string]int64{
		"reads local_hit": s.LocalHits, "reads redis_hit": s.RedisHits, "reads stale_hit": s.StaleHits,
		"reads filtered": s.Filtered, "reads miss": s.Misses, "fallbacks": s.Fallbacks, "replica_reads": s.ReplicaReads,
		"running_loads": s.RunningLoads, "fleet_waiting": s.FleetWaiting,
		"loads": s.Loads, "load_errors": s.LoadErrors, "overloads": s.Overloads, "refreshes": s.Refreshes,
		"refused_fills": s.RefusedFills, "oversized_values": s.Oversized, "memory_only_values": s.MemoryOnly, "decode_errors": s.DecodeErrors,
		"checked_entries": s.Checked, "differences": s.Differences, "invalidations": s.Invalidations,
		"pending_invalidations": s.PendingInvalidations, "waiting_repeats": s.WaitingRepeats,
		"early_answers": s.EarlyAnswers, "batched_misses": s.BatchedMisses, "rested_loads": s.RestedLoads, "lengthened_values": s.Lengthened,
		"checked_hits": s.CheckedHits, "wrong_hits": s.WrongHits,
		"lost_writes": s.LostWrites, "roll_calls": s.RollCalls, "replica_timeouts": s.ReplicaTimeouts,
		"redis_errors": s.RedisErrors, "open_breakers": s.OpenBreakers, "local_entries": s.LocalEntries,
	} {
		series[name] = float64(n)
	}
	return series
}

func TestMetricsEqualStatsUntilClose(t *testing.T) {
	everywhere(t, func(f *fixture) {
		reader := sdk.NewManualReader()
		provider := sdk.NewMeterProvider(sdk.WithReader(reader))
		a := f.instance(fallback, func(c *config) { c.MeterProvider = provider })
		f.instance(func(c *config) { c.Name, c.MeterProvider = f.name+".other", provider })
		for range 4 {
			f.getMany(a, 1, 2).value()
		}
		f.expect(a.Strict().Get, 1, "v1")
		f.change(a, "v2")
		f.db.fail(errSource)
		f.expect(a.Get, 1, "fallback")

		series := collect(f.T, reader, f.name)
		assert.Equal(f, seriesOf(a.Stats()), series)
		assert.Equal(f, 6, int(series["reads local_hit"]))
		require.NoError(f, a.Close())
		assert.Empty(f, collect(f.T, reader, f.name))
		assert.Equal(f, seriesOf(cache.Stats{Subscribed: true}), collect(f.T, reader, f.name+".other"))
	})
}

func TestEachStatHasItsOwnSeries(t *testing.T) {
	t.Parallel()
	var stats cache.Stats
	fields := reflect.ValueOf(&stats).Elem()
	for i := range fields.NumField() {
		if field := fields.Field(i); field.CanInt() {
			field.SetInt(int64(i + 2))
		}
	}
	stats.PendingClear = true
	reader := sdk.NewManualReader()
	err := metrics.Register(service.New(), sdk.NewMeterProvider(sdk.WithReader(reader)), metrics.Source[cache.Stats]{
		Package: "cache", Name: "items", Stats: func() cache.Stats { return stats }, Describe: cache.DescribeStats,
	})
	require.NoError(t, err)
	series := collect(t, reader, "items")
	assert.Equal(t, seriesOf(stats), series)
	assert.Len(t, series, fields.NumField())
}

func TestInvalidatorReportsApartFromALoaderOfItsName(t *testing.T) {
	everywhere(t, func(f *fixture) {
		reader := sdk.NewManualReader()
		provider := sdk.NewMeterProvider(sdk.WithReader(reader))
		a := f.instance(lastingCopies, func(c *config) { c.MeterProvider = provider })
		v := f.invalidator(cache.InvalidatorConfig{MeterProvider: provider})
		f.expect(a.Get, 1, "v1")
		require.NoError(f, v.Invalidate(f.Context(), "2"))

		assert.Zero(f, collect(f.T, reader, f.name)["invalidations"])
		assert.Positive(f, collect(f.T, reader, f.name+"/invalidator")["invalidations"])
	})
}

func TestStatsTellRunningLoadsFromThoseThatWaitForTheFleet(t *testing.T) {
	everywhere(t, func(f *fixture) {
		release := make(chan struct{})
		l := f.instance(func(c *config) {
			c.MaxFleetLoads = 1
			c.Load = func(context.Context, int) (string, error) {
				<-release
				return "v1", nil
			}
		})
		// A load gives up after a second, so there must be new ones until one is seen to wait.
		var readers sync.WaitGroup
		key := 0
		f.await("a load to wait behind another", func() bool {
			s := l.Stats()
			if s.FleetWaiting == 0 {
				key++
				own := key
				readers.Go(func() { _, _ = l.Get(f.Context(), own) })
			}
			return s.RunningLoads == 1 && s.FleetWaiting > 0
		})
		close(release)
		readers.Wait()
		assert.Zero(f, l.Stats().RunningLoads+l.Stats().FleetWaiting)
	})
}
