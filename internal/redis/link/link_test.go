package link_test

import (
	"flag"
	"log/slog"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/redis/link"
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
	link     *link.Link
	svc      *service.Service
	t        *testing.T
	srv      *redistest.Server
	channel  string
	states   chan link.State
	messages chan string
}

// split subscribes through one client, and sends everything else through another.
type split struct {
	rueidis.Client
	hearing rueidis.Client
}

func (s split) Dedicate() (rueidis.DedicatedClient, func()) {
	conn, release := s.Client.Dedicate()
	return &splitConn{DedicatedClient: conn, hearing: s.hearing}, release
}

func (s split) Nodes() map[string]rueidis.Client {
	nodes := s.Client.Nodes()
	for addr, hearing := range s.hearing.Nodes() {
		nodes[addr] = split{nodes[addr], hearing}
	}
	return nodes
}

type splitConn struct {
	rueidis.DedicatedClient
	hearing rueidis.Client
}

func (c *splitConn) SetPubSubHooks(hooks rueidis.PubSubHooks) <-chan error {
	c.Close()
	c.DedicatedClient, _ = c.hearing.Dedicate()
	return c.DedicatedClient.SetPubSubHooks(hooks)
}

func listen(t *testing.T, srv *redistest.Server, hearing, beating rueidis.Client) *listener {
	return listenOn(t, srv, split{beating, hearing}, redistest.Name(t))
}

func listenOn(t *testing.T, srv *redistest.Server, client rueidis.Client, channel string) *listener {
	l := &listener{
		t: t, srv: srv, channel: channel, svc: service.New(),
		states: make(chan link.State, 1000), messages: make(chan string),
	}
	t.Cleanup(l.stop)
	l.link = link.Open(l.svc, client)
	l.Subscriber = l.link.Subscribe(l.svc, link.Listener{
		Channel: channel, Prefix: channel, Logger: slog.New(slog.DiscardHandler),
		OnState: func(state link.State) { l.states <- state },
		OnMessage: func(text string) {
			select {
			case l.messages <- text:
			case <-l.svc.Stopping.Done():
			}
		},
	})
	return l
}

func (l *listener) stop() { _ = l.svc.Close(service.Shutdown{}) }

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
		assert.InDelta(t, now.UnixMilli(), l.link.RedisTime(now), 5)

		l.stop()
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
				hearing, network := srv.Link(t)
				beating := hearing
				if !c.allLinks {
					beating = srv.Client(t)
				}
				l := listen(t, srv, hearing, beating)
				l.await(link.Live)
				c.fault(network)
				l.await(c.want)
				network.Restore()
				l.await(link.Live)
				l.hears("text")
			})
		})
	}
}

func TestNewSubscriptionIsAnnouncedAfterTheShortestGap(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		hearing, network := srv.Link(t)
		l := listen(t, srv, hearing, srv.Client(t))
		l.await(link.Live)
		network.Cut()
		network.Restore()
		l.await(link.Live)
		l.hears("text")
	})
}

func TestStartsWithRedisDown(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		client, network := srv.Link(t)
		network.Cut()
		l := listen(t, srv, client, client)
		next(t, l.Settled())
		assert.Equal(t, link.Unreachable, l.State())
		network.Restore()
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
			client, network := srv.Link(t)
			network.Node(i).Cut()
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

func TestAllOnOneClientShareOneSubscriptionUntilTheLastStops(t *testing.T) {
	t.Parallel()
	srv := redistest.Start(t, redistest.Single)
	client := srv.Client(t)
	subscriptions := func() int {
		list, _ := srv.OnEach(t, "CLIENT", "LIST", "TYPE", "pubsub")[0].ToString()
		return strings.Count(list, "\n")
	}
	var all []*listener
	for i := range 1100 { // past the 1,024 dedicated connections that a client allows
		all = append(all, listenOn(t, srv, client, "channel"+strconv.Itoa(i%1099)))
	}
	for _, l := range all {
		next(t, l.Settled())
		if l.State() != link.Live {
			l.await(link.Live)
		}
	}
	assert.Equal(t, 1, subscriptions())

	last := all[1099]
	for _, l := range all[:1099] {
		l.stop()
	}
	last.hears("text")
	last.stop()
	require.Eventually(t, func() bool { return subscriptions() == 0 }, patience, 5*time.Millisecond)
}

func TestASlowSubscriberHoldsUpNoOtherAndIsTold(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		client := srv.Client(t)
		slow, quick := listenOn(t, srv, client, redistest.Name(t)), listenOn(t, srv, client, redistest.Name(t))
		slow.await(link.Live)
		quick.await(link.Live)
		for range 30 {
			srv.OnEach(t, "PUBLISH", slow.channel, "text")
		}
		quick.hears("text 1")
		slow.await(link.Deaf)
		quick.hears("text 2")

		for range 30 * len(srv.Addrs()) {
			next(t, slow.messages)
		}
		slow.await(link.Live)
	})
}

func TestAnACLThatRefusesOneChannelLeavesTheOthersLive(t *testing.T) {
	t.Parallel()
	srv := redistest.Start(t, redistest.Single)
	srv.OnEach(t, "ACL", "SETUSER", "default", "resetchannels", "resetkeys", "&allowed*", "~allowed*")
	client := srv.Client(t)
	refused := listenOn(t, srv, client, "refused")
	refused.await(link.Deaf)
	allowed := listenOn(t, srv, client, "allowed")
	allowed.await(link.Live)
	allowed.hears("text")
	assert.Equal(t, link.Deaf, refused.State())

	srv.OnEach(t, "ACL", "SETUSER", "default", "&refused*", "~refused*")
	refused.await(link.Live)
	refused.hears("text")
}

func TestAClientThatCannotBeComparedGetsALinkOfItsOwn(t *testing.T) {
	t.Parallel()
	srv := redistest.Start(t, redistest.Mini)
	l := listenOn(t, srv, struct {
		rueidis.Client
		hook func()
	}{Client: srv.Client(t)}, "channel")
	l.await(link.Live)
}
