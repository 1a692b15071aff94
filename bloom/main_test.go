package bloom_test

import (
	"context"
	"errors"
	"flag"
	"iter"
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

	"github.com/shopcache/shopcache/bloom"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func TestMain(m *testing.M) {
	// Most tests wait, but miniredis runs one script at a time, and more of them would hold up its leases.
	check(flag.Set("test.parallel", "6"))
	redistest.Main(m)
}

// patience bounds waits that are short on a quiet machine.
const patience = 30 * time.Second

var errBroken = errors.New("broken on purpose")

// fleet is the instances of one filter.
type fleet struct {
	t      *testing.T
	srv    *redistest.Server
	client rueidis.Client
	cfg    bloom.Config
	log    *logBuffer
}

func newFleet(t *testing.T, srv *redistest.Server) *fleet {
	log := &logBuffer{}
	return &fleet{t, srv, srv.Client(t), bloom.Config{
		Name: redistest.Name(t), Capacity: 10_000, RedisTimeout: patience, Logger: slog.New(slog.NewTextHandler(log, nil)),
	}, log}
}

// each runs a test with a fleet on every kind of server.
func each(t *testing.T, test func(*testing.T, *fleet)) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) { test(t, newFleet(t, srv)) })
}

func (f *fleet) instance() *bloom.Filter { return f.on(f.client) }

func (f *fleet) on(client rueidis.Client) *bloom.Filter {
	filter, err := bloom.New(client, f.cfg)
	require.NoError(f.t, err)
	f.t.Cleanup(func() { assert.NoError(f.t, filter.Close()) })
	return filter
}

// built returns an instance that has built the filter of "old".
func (f *fleet) built() *bloom.Filter {
	filter := f.instance()
	require.NoError(f.t, filter.Rebuild(f.t.Context(), keys("old")))
	return f.ready(filter)
}

func (f *fleet) ready(filter *bloom.Filter) *bloom.Filter {
	f.t.Helper()
	eventually(f.t, "the filter is ready", filter.Ready)
	return filter
}

func (f *fleet) key(suffix string) string { return "bloom:{" + f.cfg.Name + "}:" + suffix }
func (f *fleet) chunks() []string         { return f.srv.Keys(f.t, f.key("bits:")) }

func (f *fleet) do(command, key string, args ...string) rueidis.RedisMessage {
	f.t.Helper()
	reply, err := f.client.Do(f.t.Context(), f.client.B().Arbitrary(command).Keys(key).Args(args...).Build()).ToMessage()
	require.NoError(f.t, err)
	return reply
}

func (f *fleet) text(command, key string, args ...string) string {
	f.t.Helper()
	reply := f.do(command, key, args...)
	text, err := reply.ToString()
	require.NoError(f.t, err)
	return text
}

// knows waits until a filter tells the present keys from "unknown".
func (f *fleet) knows(filter *bloom.Filter, present ...string) {
	f.t.Helper()
	eventually(f.t, "the filter knows its keys", func() bool {
		downloads := filter.Stats().Downloads
		return denies(filter, "unknown") && denied(filter, present) == "" && denies(filter, "unknown") && filter.Stats().Downloads == downloads
	})
}

func (f *fleet) forgets(filter *bloom.Filter, key string) {
	f.t.Helper()
	eventually(f.t, key+" is absent", func() bool { return denies(filter, key) })
}

// failing returns a client whose commands with that argument fail while the flag is set.
func (f *fleet) failing(argument func(string) bool) (rueidis.Client, *atomic.Bool) {
	broken := new(atomic.Bool)
	return redistest.Tap(f.client, func(_ context.Context, cmds [][]string, send func()) error {
		if broken.Load() && mentions(cmds, argument) {
			return errBroken
		}
		send()
		return nil
	}), broken
}

func mentions(cmds [][]string, argument func(string) bool) bool {
	for _, cmd := range cmds {
		for _, arg := range cmd {
			if argument(arg) {
				return true
			}
		}
	}
	return false
}

// isChannel tells the scripts that publish: an add, a switch and a discard.
func isChannel(arg string) bool { return strings.HasSuffix(arg, ":events") }

// lossyClient delivers only the filter's messages that pass. Heartbeats all do.
type lossyClient struct {
	rueidis.Client
	pass func(message string) bool
}

type lossyConn struct {
	rueidis.DedicatedClient
	pass func(message string) bool
}

func (c lossyClient) Nodes() map[string]rueidis.Client {
	nodes := map[string]rueidis.Client{}
	for addr, node := range c.Client.Nodes() {
		nodes[addr] = lossyClient{node, c.pass}
	}
	return nodes
}

func (c lossyClient) Dedicate() (rueidis.DedicatedClient, func()) {
	conn, release := c.Client.Dedicate()
	return lossyConn{conn, c.pass}, release
}

func (c lossyConn) SetPubSubHooks(hooks rueidis.PubSubHooks) <-chan error {
	deliver := hooks.OnMessage
	hooks.OnMessage = func(m rueidis.PubSubMessage) {
		if !isChannel(m.Channel) || c.pass(m.Message) {
			deliver(m)
		}
	}
	return c.DedicatedClient.SetPubSubHooks(hooks)
}

func (f *fleet) deaf(client rueidis.Client) *bloom.Filter {
	return f.on(lossyClient{client, func(string) bool { return false }})
}

func denies(filter *bloom.Filter, key string) bool {
	return !filter.MayContain(context.Background(), key)
}

// denied returns the first of the keys that the filter calls absent, or "".
func denied(filter *bloom.Filter, keys []string) string {
	for _, key := range keys {
		if denies(filter, key) {
			return key
		}
	}
	return ""
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		require.False(t, time.Now().After(deadline), "gave up waiting until %s", what)
	}
}

func numbered(prefix string, n int) []string {
	list := make([]string, n)
	for i := range list {
		list[i] = prefix + strconv.Itoa(i)
	}
	return list
}

func keys(list ...string) iter.Seq2[string, error] { return keysAfter(func() {}, list...) }

// keysAfter is a query during which something else happens.
func keysAfter(meanwhile func(), list ...string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		meanwhile()
		for _, key := range list {
			if !yield(key, nil) {
				return
			}
		}
	}
}

// gate holds a goroutine at one point, the first time that it comes there.
type gate struct {
	reached, opened chan struct{}
	passed          atomic.Bool
	open            func()
}

func newGate(t *testing.T) *gate {
	g := &gate{reached: make(chan struct{}), opened: make(chan struct{})}
	g.open = sync.OnceFunc(func() { close(g.opened) })
	context.AfterFunc(t.Context(), g.open)
	return g
}

func (g *gate) hold() {
	if !g.passed.Swap(true) {
		close(g.reached)
		<-g.opened
	}
}

func start(work func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- work() }()
	return result
}

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logBuffer) count(words string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Count(l.text.String(), words)
}
