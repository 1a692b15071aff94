package link_test

import (
	"context"
	"flag"
	"log/slog"
	"strconv"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/redis/link"
	"github.com/shopcache/shopcache/internal/redis/pipeline"
	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

const patience = 30 * time.Second

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "32") // these tests mostly wait
	redistest.Main(m)
}

type listener struct {
	*link.Subscriber
	t        *testing.T
	srv      *redistest.Server
	channel  string
	states   chan link.State
	messages chan string
	stop     context.CancelFunc
	running  service.Group
}

// listen subscribes through one client, and sends its heartbeats through another.
func listen(t *testing.T, srv *redistest.Server, hearing, beating rueidis.Client) *listener {
	ctx, stop := context.WithCancel(t.Context())
	l := &listener{
		t: t, srv: srv, channel: redistest.Name(t), stop: stop,
		states: make(chan link.State, 1000), messages: make(chan string, 1000),
	}
	logger := slog.New(slog.DiscardHandler)
	l.Subscriber = link.Start(ctx, link.Config{
		Client: hearing, Channel: l.channel, Logger: logger, Running: &l.running,
		Pipeline: pipeline.New(ctx, pipeline.Config{
			Client: beating, Timeout: 500 * time.Millisecond, Prefix: l.channel, Logger: logger, Running: &l.running,
		}),
		OnMessage: func(text string) { l.messages <- text },
		OnState:   func(state link.State) { l.states <- state },
	})
	return l
}

func next[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(patience):
		require.FailNow(t, "nothing came")
	}
	return value
}

// await passes over other states, which a busy machine can bring about.
func (l *listener) await(want link.State) {
	l.t.Helper()
	require.Eventually(l.t, func() bool {
		return len(l.states) > 0 && <-l.states == want
	}, patience, time.Millisecond, "state %d was not announced", want)
}

// hears publishes on every primary. Messages may be lost only if a change of state says so.
func (l *listener) hears(text string) {
	l.t.Helper()
	l.srv.OnEach(l.t, "PUBLISH", l.channel, text)
	for missing := len(l.srv.Addrs()); missing > 0; {
		select {
		case got := <-l.messages:
			if got == text {
				missing--
			} else {
				require.Regexp(l.t, "^text", got, "a heartbeat is no message")
			}
		case <-l.states:
			l.srv.OnEach(l.t, "PUBLISH", l.channel, text)
		case <-time.After(patience):
			require.FailNow(l.t, "the message was lost")
		}
	}
}

func TestLiveUntilStopped(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		client := srv.Client(t)
		l := listen(t, srv, client, client)
		next(t, l.Settled())
		assert.NotEqual(t, link.Starting, l.State())
		l.await(link.Live)
		for i := range 3 {
			l.hears("text \xff\n" + strconv.Itoa(i))
		}
		now := time.Now()
		assert.InDelta(t, now.UnixMilli(), l.RedisTime(now), 5)

		l.stop()
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		assert.Zero(t, l.running.Wait(ctx))
		require.Eventually(t, func() bool {
			var channels []string
			for _, reply := range srv.OnEach(t, "PUBSUB", "CHANNELS", l.channel+"*") {
				open, _ := reply.AsStrSlice()
				channels = append(channels, open...)
			}
			return len(channels) == 0
		}, patience, 5*time.Millisecond, "it stays subscribed")
	})
}

func TestFaultIsNoticedAndOutlived(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		fault    func(*redistest.Link)
		allLinks bool
		want     link.State
	}{
		"cut":                 {(*redistest.Link).Cut, true, link.Unreachable},
		"silent":              {(*redistest.Link).Silence, true, link.Unreachable},
		"subscription cut":    {(*redistest.Link).Cut, false, link.Deaf},
		"subscription silent": {(*redistest.Link).Silence, false, link.Deaf},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
				hearing, link := srv.Link(t)
				beating := hearing
				if !c.allLinks {
					beating = srv.Client(t)
				}
				l := listen(t, srv, hearing, beating)
				l.await(link.Live)
				c.fault(link)
				l.await(c.want)
				link.Restore()
				l.await(link.Live)
				l.hears("text")
			})
		})
	}
}

func TestNewSubscriptionIsAnnouncedAfterTheShortestGap(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		hearing, link := srv.Link(t)
		l := listen(t, srv, hearing, srv.Client(t))
		l.await(link.Live)
		link.Cut()
		link.Restore()
		l.await(link.Live)
		l.hears("text")
	})
}

func TestStartsWithRedisDown(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		client, link := srv.Link(t)
		link.Cut()
		l := listen(t, srv, client, client)
		next(t, l.Settled())
		assert.Equal(t, link.Unreachable, l.State())
		link.Restore()
		l.await(link.Live)
		l.hears("text")
	})
}

func TestLiveWithOnePrimaryOutOfReach(t *testing.T) {
	t.Parallel()
	redistest.EachReal(t, func(t *testing.T, srv *redistest.Server) {
		if srv.Kind() != redistest.Cluster {
			return // it has no other primary
		}
		for i := range srv.Addrs() {
			client, link := srv.Link(t)
			link.Node(i).Cut()
			l := listen(t, srv, client, client)
			l.await(link.Live)
			l.hears("text")
		}
	})
}

func TestDeafWithoutTheRightToPublish(t *testing.T) {
	t.Parallel()
	srv := redistest.Start(t, redistest.Single)
	client := srv.Client(t)
	srv.OnEach(t, "ACL", "SETUSER", "default", "-publish")
	l := listen(t, srv, client, client)
	l.await(link.Deaf)
	srv.OnEach(t, "ACL", "SETUSER", "default", "+publish")
	l.await(link.Live)
}
