// Package monitoring holds Prometheus alert rules and a Grafana dashboard for
// shopcache, and the tests that keep them in step with its metrics.
// docs/operations.md describes both.
package monitoring
