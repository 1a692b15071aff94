package pipeline_test

import (
	"context"
	"errors"
	"flag"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/pipeline"
	"github.com/shopcache/shopcache/internal/redis/topology"
	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

const (
	patience = 30 * time.Second
	glance   = 5 * time.Millisecond
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "16") // these tests mostly wait
	redistest.Main(m)
}

// start returns a pipeline that knows the layout, and a prefix for the test's keys.
func start(t *testing.T, client rueidis.Client, timeout time.Duration) (*pipeline.Pipeline, topology.Layout, string) {
	svc := service.New()
	t.Cleanup(func() { _ = svc.Close(service.Shutdown{}) })
	prefix := redistest.Name(t) + ":"
	p := pipeline.New(svc, pipeline.Config{
		Client: client, Timeout: timeout, Prefix: prefix, Logger: slog.New(slog.DiscardHandler),
	})
	for {
		layout, err := p.Refresh(t.Context())
		if !errors.Is(err, context.DeadlineExceeded) {
			require.NoError(t, err)
			return p, layout, prefix
		}
	}
}

func plain(name, key string, args ...string) command.Command {
	return command.Command{Name: name, Keys: []string{key}, Args: args}
}

func TestCallsShareTripsAndKeepTheirResults(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		var trips atomic.Int64
		queued := make(chan struct{})
		p, _, prefix := start(t, redistest.Tap(srv.Client(t), func(_ context.Context, cmds [][]string, send func()) error {
			if cmds[0][0] == "INCRBY" {
				trips.Add(1)
				assert.LessOrEqual(t, len(cmds), 128)
				<-queued
			}
			send()
			return nil
		}), patience)

		calls := make([]pipeline.Call, 1000)
		for i := range calls {
			calls[i] = p.Start(plain("INCRBY", prefix+strconv.Itoa(i), strconv.Itoa(i)))
		}
		gone, cancel := context.WithCancel(t.Context())
		cancel()
		assert.False(t, calls[0].Ready(gone))
		assert.ErrorIs(t, calls[0].Wait(gone).Error(), context.Canceled)

		close(queued)
		for i, call := range calls {
			sum, err := call.Wait(t.Context()).AsInt64()
			require.NoError(t, err)
			require.EqualValues(t, i, sum)
		}
		assert.Less(t, trips.Load(), int64(20))
	})
}

func TestErrorRepliesLeaveTheBreakerClosed(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		p, _, key := start(t, srv.Client(t), patience)
		for range 5 {
			assert.True(t, command.Replied(p.Do(t.Context(), plain("INCRBY", key, "text")).Error()))
		}
		for range 5 {
			assert.True(t, rueidis.IsRedisNil(p.Do(t.Context(), plain("GET", key)).Error()))
		}
		assert.Zero(t, p.OpenBreakers())
		assert.EqualValues(t, 5, p.Failures())
	})
}

func TestBreakerSkipsOnePrimaryUntilAProbeSucceeds(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		client, link := srv.Link(t)
		var once sync.Once
		trial, probing := make(chan struct{}), make(chan struct{})
		p, primaries, _ := start(t, redistest.Tap(client, func(_ context.Context, cmds [][]string, send func()) error {
			if strings.HasPrefix(cmds[0][0], "EVAL") {
				once.Do(func() { close(trial) })
				<-probing
			}
			send()
			return nil
		}), patience)
		exists := func(primary topology.Primary) error {
			return p.Do(t.Context(), plain("EXISTS", p.KeyOn(primary))).Error()
		}
		require.Len(t, primaries, len(srv.Addrs()))
		lost := primaries[0]

		link.Node(0).Cut()
		for range 3 {
			assert.Zero(t, p.OpenBreakers())
			err := exists(lost)
			require.Error(t, err)
			assert.NotContains(t, err.Error(), "breaker")
		}
		assert.Equal(t, 1, p.OpenBreakers())
		for _, other := range primaries[1:] {
			assert.NoError(t, exists(other))
		}

		link.Restore()
		_, err := p.Refresh(t.Context())
		require.NoError(t, err)
		<-trial
		require.ErrorContains(t, exists(lost), "breaker open", "a user's call is never the trial")

		close(probing)
		require.Eventually(t, func() bool { return p.OpenBreakers() == 0 }, patience, glance)
		assert.NoError(t, exists(lost))
	})
}

func TestClientThatIgnoresItsContextOpensTheBreaker(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t, redistest.Mini).Client(t)
	p, _, key := start(t, redistest.Tap(client, func(_ context.Context, cmds [][]string, send func()) error {
		if cmds[0][0] == "GET" {
			<-t.Context().Done()
		}
		send()
		return nil
	}), 50*time.Millisecond)

	assert.ErrorIs(t, p.Do(t.Context(), plain("GET", key)).Error(), context.DeadlineExceeded)
	require.Eventually(t, func() bool {
		return p.Do(t.Context(), plain("GET", key)).Error() != nil && p.OpenBreakers() == 1
	}, patience, glance)
}

// Clear removes each page before it asks for the next.
func TestScanVisitsEveryKeyWhileTheyAreRemoved(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		p, layout, prefix := start(t, srv.Client(t), patience)
		all := func(name string, keys []string, args ...string) (err error) {
			var calls []pipeline.Call
			for _, key := range keys {
				calls = append(calls, p.Start(plain(name, key, args...)))
			}
			for _, call := range calls {
				err = errors.Join(err, call.Wait(t.Context()).Error())
			}
			return err
		}
		keys := []string{prefix + "other"}
		for i := range 3500 {
			keys = append(keys, prefix+"item"+strconv.Itoa(i))
		}
		require.NoError(t, all("SET", keys, ""))

		stop := errors.New("stop")
		assert.Equal(t, stop, p.Scan(t.Context(), layout[0], prefix+"*", func([]string) error { return stop }))
		for _, primary := range layout {
			assert.True(t, strings.HasPrefix(p.KeyOn(primary), prefix))
			require.NoError(t, p.Scan(t.Context(), primary, prefix+"item*", func(page []string) error { return all("DEL", page) }))
		}
		left := srv.Keys(t, prefix)
		require.Equal(t, 1, len(left)) //nolint:testifylint // Len would print thousands of keys
		assert.Equal(t, keys[:1], left)
	})
}

func TestCommandsThatTimeOutInTheLaneCountAsFailures(t *testing.T) {
	t.Parallel()
	svc := service.New()
	t.Cleanup(func() { _ = svc.Close(service.Shutdown{}) })
	client := redistest.Start(t, redistest.Single).Client(t)
	p := pipeline.New(svc, pipeline.Config{Client: client, Timeout: time.Nanosecond, Logger: slog.New(slog.DiscardHandler)})
	err := p.Do(t.Context(), plain("EXISTS", "key")).Error()
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.True(t, command.ChangedNothing(err))
	assert.EqualValues(t, 1, p.Failures())
}
