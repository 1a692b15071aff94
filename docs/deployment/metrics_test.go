package deployment

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdk "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

// listed matches an instrument in the manual, with any label and its values.
var listed = regexp.MustCompile("`(\\w+)(?:\\{(\\w+)=([\\w,]+)\\})?`")

// documented returns the kind of each series that the manual gives for a package.
func documented(t *testing.T, pkg string) map[string]string {
	kinds := map[string]string{}
	for column, kind := range []string{"counter", "gauge"} {
		for _, m := range listed.FindAllStringSubmatch(table(t, "Metrics")[pkg][column], -1) {
			if m[2] == "" {
				kinds[m[1]] = kind
				continue
			}
			for value := range strings.SplitSeq(m[3], ",") {
				kinds[m[1]+"{"+m[2]+"="+value+"}"] = kind
			}
		}
	}
	return kinds
}

// collect returns the value and the kind of each series whose name starts with
// prefix. Any label but "name" becomes part of the series' name, so one that the
// manual does not list, or that holds a key, cannot pass.
func collect(t *testing.T, reader sdk.Reader, prefix string) (values map[string]float64, kinds map[string]string) {
	var all metricdata.ResourceMetrics
	require.NoError(t, reader.Collect(t.Context(), &all))
	values, kinds = map[string]float64{}, map[string]string{}
	for _, scope := range all.ScopeMetrics {
		for _, m := range scope.Metrics {
			instrument, ours := strings.CutPrefix(m.Name, prefix)
			if !ours {
				continue
			}
			assert.NotEmpty(t, m.Description, m.Name)
			if _, timed := m.Data.(metricdata.Histogram[float64]); timed {
				continue
			}
			kind, points := pointsOf(t, m)
			for _, point := range points {
				series := instrument
				for _, label := range point.Attributes.ToSlice() {
					if label.Key != "name" {
						series += "{" + string(label.Key) + "=" + label.Value.AsString() + "}"
					}
				}
				owner, _ := point.Attributes.Value("name")
				assert.Equal(t, name, owner.AsString(), m.Name)
				values[series], kinds[series] = point.Value, kind
			}
		}
	}
	return values, kinds
}

// timed returns the histograms whose names start with prefix, and how many calls each has.
func timed(t *testing.T, reader sdk.Reader, prefix string) map[string]float64 {
	var all metricdata.ResourceMetrics
	require.NoError(t, reader.Collect(t.Context(), &all))
	calls := map[string]float64{}
	for _, scope := range all.ScopeMetrics {
		for _, m := range scope.Metrics {
			histogram, _ := m.Data.(metricdata.Histogram[float64])
			for _, point := range histogram.DataPoints {
				assert.Equal(t, "s", m.Unit, m.Name)
				assert.Less(t, point.Bounds[0], 0.001, m.Name)
				if instrument, ours := strings.CutPrefix(m.Name, prefix); ours {
					calls[instrument] += float64(point.Count)
				}
			}
		}
	}
	return calls
}

// checkHistograms compares a package's histograms with the manual, and with the counters of the same calls.
func checkHistograms(t *testing.T, pkg string, calls, stats map[string]float64) {
	var want []string
	if pkg != "hotkey" {
		want = []string{"redis_duration"}
	}
	for _, m := range listed.FindAllStringSubmatch(table(t, "Metrics")[pkg][2], -1) {
		want = append(want, m[1])
	}
	assert.ElementsMatch(t, want, slices.Collect(maps.Keys(calls)))

	counters := map[string]string{"load_duration": "loads", "acquire_duration": "acquired", "order_duration": "orders"}
	for histogram, counter := range counters {
		var counted float64
		for series, n := range stats {
			if series == counter || strings.HasPrefix(series, counter+"{") {
				counted += n
			}
		}
		assert.InDelta(t, counted, calls[histogram], 0, histogram)
	}
}

func pointsOf(t *testing.T, m metricdata.Metrics) (kind string, points []metricdata.DataPoint[float64]) {
	if gauge, ok := m.Data.(metricdata.Gauge[float64]); ok {
		return "gauge", gauge.DataPoints
	}
	sum, ok := m.Data.(metricdata.Sum[float64])
	require.True(t, ok && sum.IsMonotonic, "%s is neither a counter nor a gauge", m.Name)
	return "counter", sum.DataPoints
}

func TestAllPackagesReportTheirStatsThroughOneProvider(t *testing.T) {
	t.Parallel()
	srv, reader := redistest.Start(t, redistest.Single), sdk.NewManualReader()
	meters := sdk.NewMeterProvider(sdk.WithReader(reader))
	client := redistest.Tap(srv.Client(t), func(_ context.Context, _ [][]string, send func()) error {
		send()
		return nil
	})
	// These three need a database. examples/monitoring and the followers' engine check their rows.
	elsewhere := []string{"ledger", "outbox", "follow"}
	require.ElementsMatch(t, slices.AppendSeq(elsewhere, maps.Keys(workloads)), slices.Collect(maps.Keys(table(t, "Metrics"))))

	together(t, func(t *testing.T, pkg string) {
		s, prefix := site{T: t, client: client, admin: srv.Client(t), srv: srv, meters: meters}, "shopcache."+pkg+"."
		open := workloads[pkg](s)
		var (
			stats, values, calls map[string]float64
			kinds                map[string]string
		)
		s.await("Stats to stand still during a collection", func() bool {
			stats = open.figures()
			values, kinds = collect(t, reader, prefix)
			calls = timed(t, reader, prefix)
			return stats["running_loads"] == 0 && maps.Equal(stats, open.figures())
		})
		assert.Equal(t, stats, values)
		assert.Equal(t, documented(t, pkg), kinds)
		checkHistograms(t, pkg, calls, stats)

		require.NoError(t, open.close())
		values, _ = collect(t, reader, prefix)
		assert.Empty(t, values, "after Close")
	})
	values, _ := collect(t, reader, "")
	assert.Empty(t, values)
}
