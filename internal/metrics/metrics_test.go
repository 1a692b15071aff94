package metrics_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	sdk "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/shopcache/shopcache/internal/metrics"
	"github.com/shopcache/shopcache/internal/service"
)

func source(stats func() int64, describe func(int64, *metrics.Report)) metrics.Source[int64] {
	return metrics.Source[int64]{Package: "shop", Name: "main", Stats: stats, Describe: describe}
}

func collect(t *testing.T, reader sdk.Reader) (lines []string) {
	t.Helper()
	var data metricdata.ResourceMetrics
	require.NoError(t, reader.Collect(t.Context(), &data))
	for _, scope := range data.ScopeMetrics {
		assert.Equal(t, "github.com/shopcache/shopcache/shop", scope.Scope.Name)
		for _, m := range scope.Metrics {
			sum, _ := m.Data.(metricdata.Sum[float64])
			gauge, _ := m.Data.(metricdata.Gauge[float64])
			for _, p := range slices.Concat(sum.DataPoints, gauge.DataPoints) {
				labels := p.Attributes.Encoded(attribute.DefaultEncoder())
				lines = append(lines, fmt.Sprintf("%s{%s} %v%s grows=%t %s", m.Name, labels, p.Value, m.Unit, sum.IsMonotonic, m.Description))
			}
		}
	}
	return lines
}

func TestEachCollectionReadsStatsOnceUntilStop(t *testing.T) {
	reader := sdk.NewManualReader()
	var reads int64
	owner := service.New()
	stop := func() { _ = owner.Close(service.Shutdown{}) }
	err := metrics.Register(owner, sdk.NewMeterProvider(sdk.WithReader(reader)), source(
		func() int64 { reads++; return reads },
		func(n int64, r *metrics.Report) {
			r.Counter("orders", "", "Orders.").By("outcome", "sold", n).By("outcome", "refused", 10*n)
			r.Counter("sent", "By", "Traffic.").Is(100 * n)
			r.Gauge("lag", "s", "Lag.").IsFloat(float64(n) / 4)
			r.Gauge("even", "", "Even.").IsTrue(n%2 == 0)
		}))
	require.NoError(t, err)
	assert.Contains(t, collect(t, reader), "shopcache.shop.even{name=main} 0 grows=false Even.")
	assert.ElementsMatch(t, []string{
		"shopcache.shop.orders{name=main,outcome=sold} 2 grows=true Orders.",
		"shopcache.shop.orders{name=main,outcome=refused} 20 grows=true Orders.",
		"shopcache.shop.sent{name=main} 200By grows=true Traffic.",
		"shopcache.shop.lag{name=main} 0.5s grows=false Lag.",
		"shopcache.shop.even{name=main} 1 grows=false Even.",
	}, collect(t, reader))

	stop()
	stop()
	assert.Empty(t, collect(t, reader))
	assert.EqualValues(t, 2, reads)
}

func TestNoProviderCallsNothing(t *testing.T) {
	assert.NoError(t, metrics.Register(service.New(), nil, source(nil, nil)))
}

func TestRefusedInstrumentLeavesNothingRegistered(t *testing.T) {
	reader := sdk.NewManualReader()
	err := metrics.Register(service.New(), sdk.NewMeterProvider(sdk.WithReader(reader)), source(
		func() int64 { return 1 },
		func(n int64, r *metrics.Report) {
			r.Gauge("good", "", "").Is(n)
			r.Counter("two words", "", "").Is(n)
		}))
	assert.ErrorContains(t, err, "MeterProvider: ")
	assert.Empty(t, collect(t, reader))
}
