package lock_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdk "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/lock"
)

func TestMetricsFollowStatsUntilClose(t *testing.T) {
	t.Parallel()
	reader := sdk.NewManualReader()
	collect := func() map[string]float64 {
		var all metricdata.ResourceMetrics
		require.NoError(t, reader.Collect(t.Context(), &all))
		values := map[string]float64{}
		for _, scope := range all.ScopeMetrics {
			for _, m := range scope.Metrics {
				switch data := m.Data.(type) {
				case metricdata.Sum[float64]:
					values[m.Name] = data.DataPoints[0].Value
				case metricdata.Gauge[float64]:
					values[m.Name] = data.DataPoints[0].Value
				}
			}
		}
		return values
	}
	s := newSite(t, redistest.Start(t, redistest.Mini), "jobs")
	l := s.lockerOn(s.client, lock.Config{MeterProvider: sdk.NewMeterProvider(sdk.WithReader(reader))})
	require.NoError(t, acquire(t, l).Release(t.Context()))
	acquire(t, l)
	for range 3 {
		refused(t.Context(), t, l)
	}
	values := collect()
	assert.InDelta(t, 2, values["shopcache.lock.acquired"], 0)
	assert.InDelta(t, 3, values["shopcache.lock.refused"], 0)
	assert.InDelta(t, 1, values["shopcache.lock.held"], 0)

	require.NoError(t, l.Close())
	assert.Empty(t, collect())
}
