package hotkey

import (
	"flag"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

// patience bounds waits that end within a few slices on a quiet machine.
const patience = 30 * time.Second

func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", "8"); err != nil { // most tests wait for Redis
		panic(err)
	}
	redistest.Main(m)
}

func open(tb testing.TB, client rueidis.Client, cfg Config) *Detector {
	tb.Helper()
	d, err := New(client, cfg)
	require.NoError(tb, err)
	tb.Cleanup(func() { assert.NoError(tb, d.Close()) })
	return d
}

func hit(d *Detector, key string, times int) {
	for range times {
		d.Record(key)
	}
}

// pass moves a bubble's clock on, and lets the Detectors catch up.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// numbered returns n entries, from the heaviest down to one of a single hit.
func numbered(prefix string, n int) []Entry {
	entries := make([]Entry, n)
	for i := range entries {
		entries[i] = Entry{prefix + strconv.Itoa(i), int64(n - i)}
	}
	return entries
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, patience, 10*time.Millisecond, what)
}
