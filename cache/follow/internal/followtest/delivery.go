package followtest

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdk "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/cache/follow"
	"github.com/shopcache/shopcache/internal/testkit/proctest"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

// Mentions reports whether one of the commands has the word.
func Mentions(cmds [][]string, word string) bool {
	return slices.ContainsFunc(cmds, func(cmd []string) bool { return slices.Contains(cmd, word) })
}

// TestDelivery checks that changes arrive, whatever stops.
func (s *Subject) TestDelivery(t *testing.T) {
	t.Run("insert, update, delete and a changed key", func(t *testing.T) {
		r := s.Rig(t)
		r.Exec("INSERT INTO $t VALUES (4, 'old', 0)")
		f := r.Start(r.Config())
		clears := f.Stats().Clears
		r.Read("1", "2", "3", "4", "5", "6")
		r.Exec("UPDATE $t SET v = 'new' WHERE id = 1", "DELETE FROM $t WHERE id = 2", "UPDATE $t SET id = 6 WHERE id = 3",
			"INSERT INTO $t VALUES (5, 'new', 0)")
		r.Await("four rows are dealt with", func() bool { return f.Stats().Rows == 4 })
		assert.Equal(t, []string{"new", Absent, Absent, "new", "old"}, r.Read("1", "2", "3", "5", "6"))
		loads := r.Loads.Load()
		r.Read("4")
		assert.Equal(t, loads, r.Loads.Load())
		assert.Equal(t, clears, f.Stats().Clears)

		r.Exec("TRUNCATE $t")
		r.AwaitValue("4", Absent)
	})

	t.Run("the position waits for Redis", func(t *testing.T) {
		r := s.Rig(t)
		require.NoError(t, r.Start(r.Config()).Close())
		r.Read("1")
		cfg := r.Config()
		require.NoError(t, r.Loader.Close()) // or the follower would send through it
		r.Logged.Reset()
		f := r.Launch(redistest.Tap(r.Client, func(_ context.Context, cmds [][]string, send func()) error {
			if Mentions(cmds, "cache:"+r.Table+":1") {
				return errors.New("refused")
			}
			send()
			return nil
		}), cfg)
		r.Exec("UPDATE $t SET v = 'new' WHERE id = 1", "UPDATE $t SET v = 'new' WHERE id = 2")
		r.Await("it has tried again and again", func() bool { return f.Stats().Interruptions >= 2 })
		r.Await("the lag shows", func() bool { return f.Stats().Lag > 0 })
		require.NoError(t, f.Close())

		r.Loader = r.NewLoader(r.Client, cache.Config[string, string]{})
		require.Equal(t, []string{"old"}, r.Read("1"))
		f = r.Launch(r.Client, r.Config())
		r.AwaitValue("1", "new")
		r.Await("the lag is gone", func() bool { return f.Stats().Lag == 0 })
		assert.NotContains(t, r.Logged.String(), "cleared")
	})

	t.Run("one failure of Redis replays nothing", func(t *testing.T) {
		r := s.Rig(t)
		cfg := r.Config()
		require.NoError(t, r.Loader.Close())
		var failed atomic.Bool
		f := r.Launch(redistest.Tap(r.Client, func(_ context.Context, cmds [][]string, send func()) error {
			if Mentions(cmds, "cache:"+r.Table+":1") && !failed.Swap(true) {
				return errors.New("timeout")
			}
			send()
			return nil
		}), cfg)
		r.AwaitPosition()
		r.Exec("UPDATE $t SET v = 'new' WHERE id = 1")
		r.Await("the row is dealt with", func() bool { return f.Stats().Rows == 1 })
		assert.True(t, failed.Load())
		assert.Zero(t, f.Stats().Interruptions)
	})

	t.Run("a position that Redis has lost", func(t *testing.T) {
		r := s.Rig(t)
		require.NoError(t, r.Start(r.Config()).Close())
		key, _ := r.Position()
		s.Redis.OnEach(t, "DEL", key)
		r.Read("1")
		loads := r.Loads.Load()
		r.Start(r.Config())
		r.Read("1")
		assert.Greater(t, r.Loads.Load(), loads)
	})

	t.Run("one of several works, and another takes over", func(t *testing.T) {
		r := s.Rig(t)
		first := r.Start(r.Config())
		var asked atomic.Int32
		second := r.Launch(redistest.Tap(r.Client, func(_ context.Context, cmds [][]string, send func()) error {
			send()
			if Mentions(cmds, "take") {
				asked.Add(1)
			}
			return nil
		}), r.Config())
		r.Await("the second has asked for its turn", func() bool { return asked.Load() >= 3 })
		assert.True(t, first.Stats().Working)
		assert.Zero(t, second.Stats())

		r.Read("1")
		require.NoError(t, first.Close())
		require.NoError(t, first.Close())
		r.Exec("UPDATE $t SET v = 'new' WHERE id = 1")
		r.AwaitValue("1", "new")
		assert.True(t, second.Stats().Working)
		assert.Zero(t, second.Stats().Clears)
	})

	t.Run("a full Redis stops nothing", func(t *testing.T) {
		own := *s
		own.Redis = redistest.Start(t, redistest.Single)
		r := own.Rig(t)
		require.NoError(t, r.Start(r.Config()).Close())
		r.Read("1")
		own.Redis.OnEach(t, "CONFIG", "SET", "maxmemory", "1")
		f := r.Launch(r.Client, r.Config())
		r.Exec("UPDATE $t SET v = 'new' WHERE id = 1")
		r.Await("the row is dealt with", func() bool { return f.Stats().Rows == 1 })
		assert.Empty(t, own.Redis.Keys(t, "cache:"+r.Table+":1"))
	})

	t.Run("the command serves metrics", s.testCommandMetrics)

	t.Run("a Loader's InvalidateAgain counts", func(t *testing.T) {
		r := s.Rig(t)
		require.NoError(t, r.Loader.Close())
		r.Loader = r.NewLoader(r.Client, cache.Config[string, string]{InvalidateAgain: 20 * time.Millisecond})
		r.Start(r.Config())
		before := r.Loader.Stats().Invalidations
		r.Exec("UPDATE $t SET v = 'new' WHERE id = 1")
		r.Await("the key is invalidated twice", func() bool { return r.Loader.Stats().Invalidations == before+2 })
	})
}

func (s *Subject) testCommandMetrics(t *testing.T) {
	r, address := s.Rig(t), proctest.FreeAddr(t)
	r.command("-metrics", address)
	r.AwaitPosition()
	web := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := web.Get("http://" + address + "/metrics")
	require.NoError(t, err)
	defer response.Body.Close()
	served, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	assert.Contains(t, string(served), `shopcache_follow_working{name="`+r.Table+`"} 1`)
	assert.Contains(t, string(served), "shopcache_follow_lag_seconds{")
}

// TestStalledCommit reads a row while its commit has been streamed and does not show.
func (s *Subject) TestStalledCommit(t *testing.T) {
	r, meters := s.Rig(t), sdk.NewManualReader()
	streamed := make(chan struct{}, 10)
	cfg := r.Mapped(func(c follow.Change) []cache.Ref {
		streamed <- struct{}{}
		return []cache.Ref{r.Loader.Ref(c.New.Text("id"))}
	}, "id")
	cfg.InvalidateAgain, cfg.MeterProvider = time.Millisecond, sdk.NewMeterProvider(sdk.WithReader(meters))
	f := r.Start(cfg)

	release := s.Stall(r)
	committed := make(chan error, 1)
	go func() { committed <- r.Try("UPDATE $t SET v = 'new' WHERE id = 1") }()
	r.Await("the commit is streamed", func() bool { return len(streamed) > 0 })
	since := time.Now()
	r.Await("the commit has stalled for long", func() bool {
		assert.Equal(t, []string{"old"}, r.Read("1"))
		return time.Since(since) > 2*time.Second
	})
	assert.Greater(t, gauge(t, meters, "shopcache.follow.lag"), 1.0)
	assert.Zero(t, f.Stats().Rows)

	release()
	require.NoError(t, <-committed)
	r.Await("the row is dealt with", func() bool { return f.Stats().Rows == 1 })
	assert.Equal(t, []string{"new"}, r.Read("1"))
}

func gauge(t *testing.T, meters sdk.Reader, name string) float64 {
	var all metricdata.ResourceMetrics
	require.NoError(t, meters.Collect(t.Context(), &all))
	for _, scope := range all.ScopeMetrics {
		for _, m := range scope.Metrics {
			if points, ok := m.Data.(metricdata.Gauge[float64]); ok && m.Name == name {
				return points.DataPoints[0].Value
			}
		}
	}
	t.Fatalf("there is no gauge %s", name)
	return 0
}
