package command

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"go.opentelemetry.io/otel/metric"
	sdk "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
)

var unitSuffixes = map[string]string{"s": "_seconds", "By": "_bytes"}

// serveMetrics serves the follower's few series under the names that OpenTelemetry's
// Prometheus exporter gives them. That exporter would become a dependency of the whole library.
func serveMetrics(address string) (_ metric.MeterProvider, stop func(), err error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, nil, err
	}
	reader, mux := sdk.NewManualReader(), http.NewServeMux()
	provider := sdk.NewMeterProvider(sdk.WithReader(reader))
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, r *http.Request) {
		var all metricdata.ResourceMetrics
		if err := reader.Collect(r.Context(), &all); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "text/plain; version=0.0.4")
		for _, scope := range all.ScopeMetrics {
			for _, m := range scope.Metrics {
				writeMetric(w, m)
			}
		}
	})
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 5 * time.Second}
	go func() { _ = server.Serve(listener) }()
	return provider, func() { _ = server.Close() }, nil
}

func writeMetric(w io.Writer, m metricdata.Metrics) {
	series, kind := strings.ReplaceAll(m.Name, ".", "_")+unitSuffixes[m.Unit], "gauge"
	var points []metricdata.DataPoint[float64]
	switch data := m.Data.(type) {
	case metricdata.Gauge[float64]:
		points = data.DataPoints
	case metricdata.Sum[float64]:
		series, kind, points = series+"_total", "counter", data.DataPoints
	}
	_, _ = fmt.Fprintf(w, "# HELP %[1]s %[2]s\n# TYPE %[1]s %[3]s\n", series, m.Description, kind)
	for _, point := range points {
		name, _ := point.Attributes.Value("name")
		_, _ = fmt.Fprintf(w, "%s{name=%q} %g\n", series, name.AsString(), point.Value)
	}
}
