package bakery

import (
	"fmt"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel/attribute"
	exporter "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/metric"
	sdk "go.opentelemetry.io/otel/sdk/metric"
)

// NewMetrics returns the MeterProvider for one instance, and the handler that
// Prometheus scrapes. The registry is its own: in the default one, the series of
// two instances in one process would collide.
func NewMetrics() (*sdk.MeterProvider, http.Handler, error) {
	registry := prometheus.NewRegistry()
	reader, err := exporter.New(exporter.WithRegisterer(registry))
	if err != nil {
		return nil, nil, fmt.Errorf("export metrics: %w", err)
	}
	return sdk.NewMeterProvider(sdk.WithReader(reader)), promhttp.HandlerFor(registry, promhttp.HandlerOpts{}), nil
}

// withRole labels all that is reported through a provider, as otel_scope_role. Two
// objects of one package and one name need that, or they overwrite each other's gauges.
func withRole(provider metric.MeterProvider, role string) metric.MeterProvider {
	if provider == nil {
		return nil
	}
	return roleProvider{provider, metric.WithInstrumentationAttributes(attribute.String("role", role))}
}

type roleProvider struct {
	metric.MeterProvider
	role metric.MeterOption
}

func (p roleProvider) Meter(name string, options ...metric.MeterOption) metric.Meter {
	return p.MeterProvider.Meter(name, append(options, p.role)...)
}
