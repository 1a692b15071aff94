package engine

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdk "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/shopcache/shopcache/cache/follow"
	"github.com/shopcache/shopcache/internal/metrics"
	"github.com/shopcache/shopcache/internal/service"
)

func TestTheManualListsTheMetrics(t *testing.T) {
	page, err := os.ReadFile("../../../../docs/operations.md")
	require.NoError(t, err)
	row := regexp.MustCompile(`\n\| follow \| (.*) \| (.*) \| - \|`).FindStringSubmatch(string(page))
	require.NotNil(t, row)

	reader := sdk.NewManualReader()
	source := metrics.Source[follow.Stats]{Package: "follow", Stats: func() follow.Stats { return follow.Stats{} }, Describe: describe}
	require.NoError(t, metrics.Register(service.New(), sdk.NewMeterProvider(sdk.WithReader(reader)), source))
	var all metricdata.ResourceMetrics
	require.NoError(t, reader.Collect(t.Context(), &all))

	var counters, gauges []string
	for _, m := range all.ScopeMetrics[0].Metrics {
		text := "`" + strings.TrimPrefix(m.Name, "shopcache.follow.") + "`" + map[string]string{"s": " (s)", "By": " (bytes)"}[m.Unit]
		if _, counter := m.Data.(metricdata.Sum[float64]); counter {
			counters = append(counters, text)
		} else {
			gauges = append(gauges, text)
		}
	}
	assert.ElementsMatch(t, counters, strings.Split(row[1], ", "))
	assert.ElementsMatch(t, gauges, strings.Split(row[2], ", "))
}
