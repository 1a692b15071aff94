package deployment

import (
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/metric"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

const (
	// name is every package's Config.Name.
	name = "shop"
	// patience bounds waits that only a broken package uses up.
	patience = 30 * time.Second
)

func TestMain(m *testing.M) { redistest.Main(m) }

// site is where a package runs.
type site struct {
	*testing.T
	client      rueidis.Client // the package's own, and wrapped
	admin       rueidis.Client // for the faults
	srv         *redistest.Server
	meters      metric.MeterProvider
	minReplicas int
}

// running is a package that has been through its calls, and is still open.
type running struct {
	// figures gives Stats, by the series that each field is reported as.
	figures func() map[string]float64
	close   func() error
}

// workloads has, for each package, a function that makes every kind of call.
var workloads = map[string]func(site) running{
	"cache": useCache, "bloom": useBloom, "hotkey": useHotkey, "lock": useLock, "stock": useStock, "cart": useCart,
	"limiter": useLimiter, "room": useRoom,
}

func (s site) ok(err error) {
	s.Helper()
	require.NoError(s, err)
}

// got takes the results of a call whose value does not matter.
func (s site) got(_ any, err error) {
	s.Helper()
	require.NoError(s, err)
}

func (s site) closeLater(closer func() error) { s.Cleanup(func() { _ = closer() }) }

func (s site) await(what string, done func() bool) {
	s.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(10 * time.Millisecond) {
		require.True(s, time.Now().Before(deadline), "gave up waiting for %s", what)
	}
}

// lose deletes keys behind the package's back.
func (s site) lose(prefix string) {
	for _, key := range s.srv.Keys(s, prefix) {
		s.ok(s.admin.Do(s.Context(), s.admin.B().Del().Key(key).Build()).Error())
	}
}

func each[T any](all ...T) func(yield func(T, error) bool) {
	return func(yield func(T, error) bool) {
		for _, one := range all {
			if !yield(one, nil) {
				return
			}
		}
	}
}

func flag(set bool) float64 {
	if set {
		return 1
	}
	return 0
}

// table returns the first table under a heading of the manual: each row's other
// cells, by its first.
func table(t *testing.T, heading string) map[string][]string {
	page, err := os.ReadFile("../../docs/operations.md")
	require.NoError(t, err)
	_, section, _ := strings.Cut(string(page), "\n## "+heading+"\n")
	_, body, found := strings.Cut(section, "---|\n")
	require.True(t, found, "no table under %q", heading)
	body, _, _ = strings.Cut(body, "\n\n")
	rows := map[string][]string{}
	for line := range strings.SplitSeq(body, "\n") {
		cells := strings.Split(strings.ReplaceAll(strings.Trim(line, "| "), `\|`, "|"), " | ")
		rows[cells[0]] = cells[1:]
	}
	return rows
}

// together runs a subtest for each package, all at once whatever -parallel says:
// they spend their time waiting for leases and sweeps.
func together(t *testing.T, test func(t *testing.T, pkg string)) {
	var all sync.WaitGroup
	for pkg := range workloads {
		all.Go(func() { t.Run(pkg, func(t *testing.T) { test(t, pkg) }) })
	}
	all.Wait()
}
