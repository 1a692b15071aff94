// Package redistest gives tests their Redis servers: miniredis always, and a
// real server and a Cluster when redis-server 7 or later is on PATH. Every
// server listens on a free loopback port.
//
// A package calls [Main] from its TestMain, and runs a test on every kind of
// server with [Each]. [Server.Link] and [Tap] arrange faults and races.
//
// SHOPCACHE_TEST_SERVER names another binary, such as valkey-server, on PATH or
// by its absolute path. With SHOPCACHE_TEST_SECURE=1 the real servers need a
// password and TLS, also from each other; [Server.ClientOption] has both.
package redistest

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

// leakGrace is how long goroutines get to end after the last test. Some of
// rueidis's sleep on for a second or two after Close.
const leakGrace = 10 * time.Second

var (
	// shared holds the servers of Each. It is nil unless Main is running.
	shared map[Kind]*sharedServer
	// leftOut records that a test was skipped for want of redis-server.
	leftOut atomic.Bool

	names      atomic.Int64
	notInNames = regexp.MustCompile(`[^A-Za-z0-9_.-]+`)
)

type sharedServer struct {
	once   sync.Once
	server *Server
	err    error
}

// Main runs a package's tests, stops the shared servers, checks for leaked
// goroutines, and exits.
func Main(m *testing.M) {
	shared = map[Kind]*sharedServer{Mini: {}, Single: {}, Cluster: {}}
	code := m.Run()
	for _, s := range shared {
		if s.server != nil {
			s.server.Close()
		}
	}
	if leftOut.Load() {
		announce(binary + " is not on PATH: the tests on a real server and a Cluster were left out")
	}
	if code == 0 {
		if err := findLeaks(); err != nil {
			fmt.Fprintln(os.Stderr, "redistest:", err)
			code = 1
		}
	}
	os.Exit(code)
}

// Each runs test in the parallel subtests "miniredis", "server" and "cluster".
// All tests of the package share these servers, so a test keeps to keys and
// channels of its own (see [Name]) and leaves the server as it is.
func Each(t *testing.T, test func(t *testing.T, srv *Server)) {
	t.Helper()
	runOn(t, share, test, Mini, Single, Cluster)
}

// EachReal is [Each] without miniredis.
func EachReal(t *testing.T, test func(t *testing.T, srv *Server)) {
	t.Helper()
	runOn(t, share, test, Single, Cluster)
}

// EachOwn is [Each] on fresh servers, which the test may flush, configure or kill.
func EachOwn(t *testing.T, test func(t *testing.T, srv *Server)) {
	t.Helper()
	own := func(tb testing.TB, kind Kind) *Server { return Start(tb, kind) }
	runOn(t, own, test, Mini, Single, Cluster)
}

// Start starts a server that lasts until the end of the test, as [Launch] does.
// If it needs redis-server and there is none, the test is skipped, or fails
// when CI=true.
func Start(tb testing.TB, kind Kind, args ...string) *Server {
	tb.Helper()
	needBinary(tb, kind)
	server, err := Launch(kind, args...)
	require.NoError(tb, err)
	tb.Cleanup(server.Close)
	return server
}

// StartReplicated is to [LaunchReplicated] what [Start] is to [Launch].
func StartReplicated(tb testing.TB, kind Kind) *Replicated {
	tb.Helper()
	needBinary(tb, kind)
	deployment, err := LaunchReplicated(kind)
	require.NoError(tb, err)
	tb.Cleanup(deployment.Close)
	return deployment
}

// Name returns a name of at most 64 bytes from [A-Za-z0-9_.-]. No other name
// from this process equals it or starts with it.
func Name(tb testing.TB) string {
	test := notInNames.ReplaceAllString(tb.Name(), "_")
	return fmt.Sprintf("t%d-%.40s", names.Add(1), test)
}

func runOn(t *testing.T, get func(testing.TB, Kind) *Server, test func(*testing.T, *Server), kinds ...Kind) {
	t.Helper()
	for _, kind := range kinds {
		t.Run(kind.String(), func(t *testing.T) {
			t.Parallel()
			test(t, get(t, kind))
		})
	}
}

func share(tb testing.TB, kind Kind) *Server {
	tb.Helper()
	require.NotNil(tb, shared, "shared servers need a TestMain that calls redistest.Main")
	needBinary(tb, kind)
	s := shared[kind]
	s.once.Do(func() {
		if s.server, s.err = Launch(kind); s.err == nil {
			s.server.shared = true
		}
	})
	require.NoError(tb, s.err)
	return s.server
}

func needBinary(tb testing.TB, kind Kind) {
	tb.Helper()
	if kind == Mini {
		return
	}
	// Go's test cache sees only the variables that are read while tests run.
	chosen, _ := os.Getenv(serverVariable), os.Getenv(secureVariable)
	_, err := exec.LookPath(binary)
	if err == nil {
		return
	}
	if chosen != "" {
		tb.Fatalf("%s: %v", serverVariable, err)
	}
	if os.Getenv("CI") == "true" {
		tb.Fatalf("%s is not on PATH, and CI=true does not allow leaving real servers out", binary)
	}
	leftOut.Store(true)
	tb.Skipf("%s is not on PATH", binary)
}

// announce gets a line to the person who runs the tests. "go test ./..." throws
// away all output of a package that passes, so the line goes straight to the
// terminal if there is one.
func announce(line string) {
	out := os.Stderr
	if tty, err := os.OpenFile(terminal(), os.O_WRONLY, 0); err == nil {
		defer func() { _ = tty.Close() }()
		out = tty
	}
	_, _ = fmt.Fprintln(out, "note:", line)
}

func terminal() string {
	if runtime.GOOS == "windows" {
		return "CONOUT$"
	}
	return "/dev/tty"
}

func findLeaks() error {
	deadline := time.Now().Add(leakGrace)
	for {
		// Find itself retries with pauses for about half a second.
		if err := goleak.Find(); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}
