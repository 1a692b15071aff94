package cache_test

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

// gate stops a goroutine at a chosen point, until it is opened or the test ends.
type gate struct {
	t               *testing.T
	reached, opened chan struct{}
}

func newGate(t *testing.T) *gate {
	return &gate{t: t, reached: make(chan struct{}), opened: make(chan struct{})}
}

func (g *gate) pass() {
	close(g.reached)
	select {
	case <-g.opened:
	case <-g.t.Context().Done():
	}
}

func (g *gate) await() {
	g.t.Helper()
	receive(g.t, g.reached)
}

func (g *gate) open() { close(g.opened) }

// table is a source that counts its reads, and can pause or fail them.
type table struct {
	t     *testing.T
	mu    sync.Mutex
	rows  map[int]string
	reads map[int]int
	gates []*gate
	err   error
}

func newTable(t *testing.T) *table {
	return &table{t: t, rows: map[int]string{1: "v1"}, reads: map[int]int{}}
}

func (d *table) set(key int, value string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.rows[key] = value
}

// fill sets the rows 1 to n, and returns their keys and a copy of them.
func (d *table) fill(n int, prefix string) ([]int, map[int]string) {
	rows := map[int]string{}
	for key := 1; key <= n; key++ {
		rows[key] = prefix + strconv.Itoa(key)
		d.set(key, rows[key])
	}
	return slices.Sorted(maps.Keys(rows)), rows
}

func (d *table) remove(key int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.rows, key)
}

// fail makes the loads that begin from now on return err.
func (d *table) fail(err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.err = err
}

// pause stops the next load after it has read its rows.
func (d *table) pause() *gate {
	d.mu.Lock()
	defer d.mu.Unlock()
	g := newGate(d.t)
	d.gates = append(d.gates, g)
	return g
}

func (d *table) loads(key int) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.reads[key]
}

func (d *table) loadMany(ctx context.Context, keys []int) (map[int]string, error) {
	d.mu.Lock()
	rows, err := map[int]string{}, d.err
	for _, key := range keys {
		d.reads[key]++
		if value, ok := d.rows[key]; ok {
			rows[key] = value
		}
	}
	var g *gate
	if len(d.gates) > 0 {
		g, d.gates = d.gates[0], d.gates[1:]
	}
	d.mu.Unlock()

	if g != nil {
		g.pass()
	}
	if err == nil {
		err = ctx.Err()
	}
	return rows, err
}

func (d *table) load(ctx context.Context, key int) (string, error) {
	rows, err := d.loadMany(ctx, []int{key})
	value, found := rows[key]
	if err == nil && !found {
		err = cache.ErrNotFound
	}
	return value, err
}

// pausedGet starts a Get whose load has read the row, and waits at the gate.
func (f *fixture) pausedGet(get getFunc, key int) (*call[string], *gate) {
	f.Helper()
	g := f.db.pause()
	c := f.get(get, key)
	g.await()
	return c, g
}

func mentions(cmds [][]string, text string) bool {
	return slices.ContainsFunc(slices.Concat(cmds...), func(word string) bool { return strings.Contains(word, text) })
}

// delayReply returns a client on which the first command for row 1 runs, and
// its reply waits at the gate.
func (f *fixture) delayReply(client rueidis.Client) (rueidis.Client, *gate) {
	g := newGate(f.T)
	var used atomic.Bool
	return redistest.Tap(client, func(_ context.Context, cmds [][]string, send func()) error {
		send()
		if mentions(cmds, f.id(1)) && !used.Swap(true) {
			g.pass()
		}
		return nil
	}), g
}

// refusing returns a client that answers commands which hold the text with an
// error reply, until allow is called. The rest of Redis works.
func (f *fixture) refusing(text string) (client rueidis.Client, allow func()) {
	refusal := f.redis("INCRBY", 0, "no number").Error()
	var allowed atomic.Bool
	return redistest.Tap(f.client, func(_ context.Context, cmds [][]string, send func()) error {
		if !allowed.Load() && f.Context().Err() == nil && mentions(cmds, text) {
			return refusal
		}
		send()
		return nil
	}), func() { allowed.Store(true) }
}

// filteredClient delivers only the pub/sub messages that pass.
type filteredClient struct {
	rueidis.Client
	pass func(rueidis.PubSubMessage) bool
}

type filteredConn struct {
	rueidis.DedicatedClient
	pass func(rueidis.PubSubMessage) bool
}

func (c filteredClient) Dedicate() (rueidis.DedicatedClient, func()) {
	conn, release := c.Client.Dedicate()
	return filteredConn{conn, c.pass}, release
}

func (c filteredClient) Nodes() map[string]rueidis.Client {
	nodes := map[string]rueidis.Client{}
	for addr, node := range c.Client.Nodes() {
		nodes[addr] = filteredClient{node, c.pass}
	}
	return nodes
}

func (c filteredConn) SetPubSubHooks(hooks rueidis.PubSubHooks) <-chan error {
	deliver := hooks.OnMessage
	hooks.OnMessage = func(m rueidis.PubSubMessage) {
		if c.pass(m) {
			deliver(m)
		}
	}
	return c.DedicatedClient.SetPubSubHooks(hooks)
}

// lagging returns a client that gets its heartbeats and no other message. It
// stretches the moment in which an invalidation is still on its way.
func (f *fixture) lagging() rueidis.Client {
	return filteredClient{f.client, func(m rueidis.PubSubMessage) bool { return !strings.HasSuffix(m.Channel, ":events") }}
}
