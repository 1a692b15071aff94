package cache_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

// patience bounds every wait. Only a failing test uses it up.
const patience = 15 * time.Second

var errSource = errors.New("the source failed")

type (
	loader  = cache.Loader[int, string]
	config  = cache.Config[int, string]
	option  = func(*config)
	getFunc = func(context.Context, int) (string, error)
)

func noLocal(c *config)      { c.LocalSize = -1 }
func revalidate(c *config)   { c.StaleWhileRevalidate = time.Hour }
func staleIfError(c *config) { c.StaleIfError = time.Hour }
func onePlace(c *config)     { c.MaxLoads = 1 }
func impatient(c *config)    { c.RedisTimeout = 300 * time.Millisecond }

// fixture is one cache Name on one server, with the table behind it. Row 1
// starts as "v1".
type fixture struct {
	*testing.T
	srv    *redistest.Server
	client rueidis.Client
	name   string
	db     *table
	shared bool // the server is, so all its primaries work
}

func newFixture(t *testing.T, srv *redistest.Server) *fixture {
	return &fixture{T: t, srv: srv, client: srv.Client(t), name: redistest.Name(t), db: newTable(t)}
}

func onShared(test func(f *fixture)) func(*testing.T, *redistest.Server) {
	return func(t *testing.T, srv *redistest.Server) {
		f := newFixture(t, srv)
		f.shared = true
		test(f)
	}
}

// everywhere runs a parallel test on each kind of shared server.
func everywhere(t *testing.T, test func(f *fixture)) {
	t.Parallel()
	redistest.Each(t, onShared(test))
}

// onRealServers is everywhere for a test of a hundred keys or more. Under the race detector,
// miniredis takes longer over so many scripts than a lease lasts, and holds up all other tests.
func onRealServers(t *testing.T, test func(f *fixture)) {
	t.Parallel()
	redistest.EachReal(t, onShared(test))
}

// instance returns a Loader that is subscribed already.
func (f *fixture) instance(options ...option) *loader { return f.instanceOn(f.client, options...) }

func (f *fixture) instanceOn(client rueidis.Client, options ...option) *loader {
	f.Helper()
	l := f.start(client, options...)
	f.awaitSubscribed(l, true)
	f.await("its place on every roll", func() bool { return !f.shared || cache.Enrolled(l) })
	return l
}

// start returns a Loader whose timeouts and expiries are all beyond patience.
func (f *fixture) start(client rueidis.Client, options ...option) *loader {
	f.Helper()
	cfg := config{Name: f.name, Load: f.db.load, RedisTimeout: time.Minute, LoadTimeout: time.Minute}
	for _, apply := range options {
		apply(&cfg)
	}
	l, err := cache.New(client, cfg)
	require.NoError(f, err)
	f.Cleanup(func() { _ = l.Close() })
	return l
}

// linked returns an instance with a network of its own.
func (f *fixture) linked(options ...option) (*loader, *redistest.Link) {
	f.Helper()
	client, link := f.srv.Link(f)
	l := f.instanceOn(client, options...)
	f.Cleanup(link.Restore) // or Close would wait for Redis
	return l, link
}

func (f *fixture) batched(c *config) { c.Load, c.LoadMany = nil, f.db.loadMany }

func (f *fixture) id(key int) string { return "cache:" + f.name + ":" + strconv.Itoa(key) }

// redis runs a command on a key's entry.
func (f *fixture) redis(command string, key int, args ...string) rueidis.RedisResult {
	return f.client.Do(f.Context(), f.client.B().Arbitrary(command).Keys(f.id(key)).Args(args...).Build())
}

// entry returns what Redis holds for a key, or "".
func (f *fixture) entry(key int) string {
	f.Helper()
	raw, err := f.redis("GET", key).ToString()
	if !rueidis.IsRedisNil(err) {
		require.NoError(f, err)
	}
	return raw
}

// entryKeys returns the keys with a prefix, but for logs and rolls.
func entryKeys(tb testing.TB, srv *redistest.Server, prefix string) []string {
	return slices.DeleteFunc(srv.Keys(tb, prefix), func(key string) bool {
		return strings.HasSuffix(key, "}:roll") || strings.HasSuffix(key, "}:log") || strings.HasSuffix(key, "}:read")
	})
}

// inRedis reports whether Redis has an entry that counts.
func (f *fixture) inRedis(l *loader, key int) bool {
	f.Helper()
	seen, err := l.Inspect(f.Context(), key)
	require.NoError(f, err)
	return seen.InRedis
}

// evict removes an entry and tells nobody.
func (f *fixture) evict(key int) { require.NoError(f, f.redis("DEL", key).Error()) }

// leaveStale caches row 1 so that it is past its TTL, and stays in Redis.
func (f *fixture) leaveStale() {
	f.Helper()
	l := f.instance(staleIfError, func(c *config) { c.TTL = time.Millisecond })
	f.expect(l.Get, 1, "v1")
	require.NoError(f, l.Close())
	time.Sleep(20 * time.Millisecond)
}

// change commits a new value for row 1, and invalidates it.
func (f *fixture) change(l *loader, value string) {
	f.Helper()
	f.db.set(1, value)
	require.NoError(f, l.Invalidate(f.Context(), 1))
}

// commit returns a commit function that sets row 1.
func (f *fixture) commit(value string) func(context.Context) (string, error) {
	return func(context.Context) (string, error) {
		f.db.set(1, value)
		return value, nil
	}
}

func (f *fixture) expect(get getFunc, key int, want string) {
	f.Helper()
	require.Equal(f, want, f.get(get, key).value())
}

func (f *fixture) await(what string, holds func() bool) {
	f.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		require.True(f, time.Now().Before(deadline), "still waiting for %s", what)
	}
}

func (f *fixture) awaitValue(l *loader, key int, want string) {
	f.Helper()
	f.await("the value "+want, func() bool {
		got, _ := f.get(l.Get, key).result()
		return got == want
	})
}

func (f *fixture) awaitSubscribed(l *loader, want bool) {
	f.Helper()
	f.await("Subscribed to be "+strconv.FormatBool(want), func() bool { return l.Stats().Subscribed == want })
}

// awaitWaiter returns once some instance waits for the present lease on row 1.
func (f *fixture) awaitWaiter() {
	f.Helper()
	f.await("a waiter", func() bool {
		fields := strings.Fields(f.entry(1))
		return len(fields) > 3 && fields[3] == "w"
	})
}

func (f *fixture) awaitDelivery(l *loader) {
	f.Helper()
	f.await("pending invalidations", func() bool {
		stats := l.Stats()
		return stats.PendingInvalidations == 0 && !stats.PendingClear
	})
}

// call is a function running on a goroutine of its own.
type call[T any] struct {
	t      *testing.T
	cancel context.CancelFunc
	done   chan struct{}
	got    T
	err    error
}

// watchedContext tells when a call first gets ready to block.
type watchedContext struct {
	context.Context
	blocking func()
}

func (c watchedContext) Done() <-chan struct{} {
	c.blocking()
	return c.Context.Done()
}

type callerKey struct{}

// begin starts fn, and returns once it has ended or asked for its ctx's Done
// channel. By then a Get has sent its read, or joined another caller's.
func begin[T any](f *fixture, fn func(context.Context) (T, error)) *call[T] {
	ctx, cancel := context.WithCancel(context.WithValue(f.Context(), callerKey{}, f.name))
	c := &call[T]{t: f.T, cancel: cancel, done: make(chan struct{})}
	underWay := make(chan struct{})
	watched := watchedContext{ctx, sync.OnceFunc(func() { close(underWay) })}
	go func() {
		defer watched.blocking()
		defer close(c.done)
		c.got, c.err = fn(watched)
	}()
	receive(f.T, underWay)
	return c
}

func (f *fixture) get(get getFunc, key int) *call[string] {
	return begin(f, func(ctx context.Context) (string, error) { return get(ctx, key) })
}

func (f *fixture) getMany(l *loader, keys ...int) *call[map[int]string] {
	return begin(f, func(ctx context.Context) (map[int]string, error) { return l.GetMany(ctx, keys) })
}

func (c *call[T]) result() (T, error) {
	c.t.Helper()
	receive(c.t, c.done)
	return c.got, c.err
}

func (c *call[T]) value() T {
	c.t.Helper()
	got, err := c.result()
	require.NoError(c.t, err)
	return got
}

func (c *call[T]) failure() error {
	c.t.Helper()
	_, err := c.result()
	return err
}

func receive(t *testing.T, done <-chan struct{}) {
	t.Helper()
	select {
	case <-done:
	case <-time.After(patience):
		require.FailNow(t, "still blocked")
	}
}
