package stock_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/redis/topology"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/stock"
)

const (
	// patience bounds every wait. Only a failing test gets near it.
	patience = time.Minute
	// several is the number of shards where a test wants more than one. On the
	// Cluster, each is on a primary of its own.
	several = 3
)

// What a tap returns for a command that it kept back, and for one that it sent.
var (
	errNeverLeft = &net.OpError{Op: "dial", Err: errors.New("refused by the test")}
	errReplyLost = errors.New("reply lost by the test")
)

// shop is a store of one test's own. The embedded Store is its first instance.
type shop struct {
	*stock.Store
	t      *testing.T
	ctx    context.Context
	srv    *redistest.Server
	client rueidis.Client
	cfg    stock.Config
	names  atomic.Int64
}

// newShop fills in Name and RedisTimeout. Nothing is in Redis before the first Create.
func newShop(t *testing.T, srv *redistest.Server, cfg stock.Config) *shop {
	t.Helper()
	cfg.Name, cfg.RedisTimeout = cmp.Or(cfg.Name, redistest.Name(t)), cmp.Or(cfg.RedisTimeout, patience)
	s := &shop{t: t, ctx: t.Context(), srv: srv, client: srv.Client(t), cfg: cfg}
	s.Store = s.instance()
	return s
}

// eachShop runs a test in parallel on every kind of server. Unless cfg sets
// Shards, it does so with one shard and with several.
func eachShop(t *testing.T, cfg stock.Config, test func(t *testing.T, s *shop)) {
	t.Helper()
	shopsOn(t, redistest.Each, cfg, test)
}

// eachRealShop is eachShop without miniredis.
func eachRealShop(t *testing.T, cfg stock.Config, test func(t *testing.T, s *shop)) {
	t.Helper()
	shopsOn(t, redistest.EachReal, cfg, test)
}

func shopsOn(t *testing.T, each func(*testing.T, func(*testing.T, *redistest.Server)), cfg stock.Config, test func(*testing.T, *shop)) {
	t.Helper()
	t.Parallel()
	counts := []int{1, several}
	if cfg.Shards != 0 {
		counts = []int{cfg.Shards}
	}
	for _, shards := range counts {
		cfg := cfg
		cfg.Shards = shards
		t.Run(fmt.Sprint("shards=", shards), func(t *testing.T) {
			t.Parallel()
			each(t, func(t *testing.T, srv *redistest.Server) {
				once, _ := scriptsLoaded.LoadOrStore(srv, new(sync.Once))
				once.(*sync.Once).Do(func() { loadScripts(t, srv) })
				test(t, newShop(t, srv, cfg))
			})
		})
	}
}

var scriptsLoaded sync.Map // *sync.Once by server

// loadScripts runs the scripts on every primary, so that a tap sees each step
// once, and not a second time after NOSCRIPT.
func loadScripts(t *testing.T, srv *redistest.Server) {
	s := newShop(t, srv, stock.Config{Shards: several})
	for shard := range several {
		sku := s.nameOn(shard)
		s.create(stock.Item{SKU: sku, Units: 9, OrdersPerSecond: 100})
		require.NoError(t, s.Adjust(s.ctx, stock.Adjustment{ID: "more", SKU: sku, Delta: 1}))
		s.sell(orderOf(s.nameOn(shard), sku, 1))
		s.sell(orderOf(s.nameOn(shard+1), sku, 1))
		s.level(sku)
		require.NoError(t, s.Delete(s.ctx, sku))
	}
	require.NoError(t, s.Close())
}

// open starts a Store that is closed at the end of the test.
func (s *shop) open(client rueidis.Client, cfg stock.Config) *stock.Store {
	s.t.Helper()
	store, err := stock.New(client, cfg)
	require.NoError(s.t, err)
	s.t.Cleanup(func() { assert.NoError(s.t, store.Close()) })
	return store
}

// instance starts another Store of the same name.
func (s *shop) instance() *stock.Store { return s.open(s.client, s.cfg) }

// trip is the commands of one round trip, which are all for one primary.
type trip [][]string

// mentions reports whether one command has each of the texts in some word.
func (tr trip) mentions(texts ...string) bool {
	return slices.ContainsFunc(tr, func(words []string) bool {
		all := strings.Join(words, "\n")
		return !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(all, text) })
	})
}

// hasOrders reports whether the trip carries calls on orders.
func (tr trip) hasOrders() bool { return tr.mentions("}:o:") }

// tapped starts another Store, whose round trips go through around as in redistest.Tap.
func (s *shop) tapped(around func(tr trip, send func()) error) *stock.Store {
	return s.open(redistest.Tap(s.client, func(_ context.Context, cmds [][]string, send func()) error {
		return around(cmds, send)
	}), s.cfg)
}

// gate stops goroutines at one point until the test opens it, or ends.
type gate struct {
	t       *testing.T
	arrived chan struct{}
	opened  context.Context
	open    context.CancelFunc
}

func newGate(t *testing.T) *gate {
	g := &gate{t: t, arrived: make(chan struct{}, 1024)}
	g.opened, g.open = context.WithCancel(t.Context())
	return g
}

func (g *gate) pass() {
	if g.opened.Err() == nil {
		g.arrived <- struct{}{}
		<-g.opened.Done()
	}
}

// await returns once one more goroutine has stopped at the gate.
func (g *gate) await() {
	g.t.Helper()
	receive(g.t, g.arrived)
}

// gated starts another Store, whose calls on orders stop at a gate before they are sent.
func (s *shop) gated() (*stock.Store, *gate) {
	g := newGate(s.t)
	return s.tapped(func(tr trip, send func()) error {
		if tr.hasOrders() {
			g.pass()
		}
		send()
		return nil
	}), g
}

// shardOf gives a buyer's home or a SKU's owner.
func (s *shop) shardOf(name string) int {
	return int(xxhash.Sum64String(url.QueryEscape(name)) % uint64(s.cfg.Shards))
}

// nameOn returns a new buyer or SKU that belongs to a shard, modulo their number.
func (s *shop) nameOn(shard int) string {
	for {
		if name := fmt.Sprintf("n%dx", s.names.Add(1)); s.shardOf(name) == shard%s.cfg.Shards {
			return name
		}
	}
}

func (s *shop) prefix() string { return "stock:" + s.cfg.Name + ":" }

// key spells a key of a shard. With an empty rest it is their prefix.
func (s *shop) key(shard int, rest string) string {
	return s.prefix() + "{" + topology.Spread(s.cfg.Shards)[shard] + "}:" + rest
}

func (s *shop) keys() []string { return s.srv.Keys(s.t, s.prefix()) }

// do runs a command on one key. Redis's nil is a reply like any other.
func (s *shop) do(name, key string, args ...string) rueidis.RedisMessage {
	s.t.Helper()
	reply, err := s.client.Do(s.ctx, s.client.B().Arbitrary(name).Keys(key).Args(args...).Build()).ToMessage()
	if !rueidis.IsRedisNil(err) {
		require.NoError(s.t, err)
	}
	return reply
}

func (s *shop) get(key string) string {
	s.t.Helper()
	reply := s.do("GET", key)
	value, err := reply.ToString()
	require.NoError(s.t, err, key)
	return value
}

// scaled picks a count: miniredis runs the scripts far more slowly than Redis.
func (s *shop) scaled(onRedis, onMiniredis int) int {
	if s.srv.Kind() == redistest.Mini {
		return onMiniredis
	}
	return onRedis
}

func (s *shop) create(items ...stock.Item) {
	s.t.Helper()
	require.NoError(s.t, s.Create(s.ctx, items...))
}

// scatter creates a SKU, and leaves an even part of its units on each shard. It does so
// with a hold on each but the owner, which it cancels.
func (s *shop) scatter(item stock.Item) {
	s.t.Helper()
	s.create(item)
	for shard := range s.cfg.Shards {
		if shard != s.shardOf(item.SKU) {
			buyer := s.nameOn(shard)
			s.hold(orderOf(buyer, item.SKU, item.Units/int64(s.cfg.Shards)))
			s.ok(s.Cancel(s.ctx, buyer, "order"))
		}
	}
}

func (s *shop) sell(order stock.Order) stock.Receipt {
	s.t.Helper()
	return s.ok(s.Deduct(s.ctx, order))
}

func (s *shop) hold(order stock.Order) stock.Receipt {
	s.t.Helper()
	return s.ok(s.Reserve(s.ctx, order))
}

// ok requires that a call succeeded.
func (s *shop) ok(receipt stock.Receipt, err error) stock.Receipt {
	s.t.Helper()
	require.NoError(s.t, err)
	return receipt
}

// refusal requires that Deduct refuses the order for a reason, and returns the facts.
func (s *shop) refusal(order stock.Order, reason error) stock.RefusalError {
	s.t.Helper()
	return refusalIn(s.t, errOf(s.Deduct(s.ctx, order)), reason)
}

func (s *shop) level(sku string) stock.Level {
	s.t.Helper()
	level, err := s.Level(s.ctx, sku)
	require.NoError(s.t, err)
	return level
}

func (s *shop) assertLevel(sku string, available, held, sold int64) {
	s.t.Helper()
	assert.Equal(s.t, stock.Level{Available: available, Held: held, Sold: sold}, s.level(sku), "level of %q", sku)
}

// orderOf returns a buyer's order "order", of one line.
func orderOf(buyer, sku string, units int64) stock.Order {
	return stock.Order{ID: "order", Buyer: buyer, Lines: linesOf(sku, units)}
}

func linesOf(sku string, units int64) []stock.Line { return []stock.Line{{SKU: sku, Units: units}} }

func withID(id string, order stock.Order) stock.Order {
	order.ID = id
	return order
}

func withHold(ttl time.Duration, order stock.Order) stock.Order {
	order.HoldTTL = ttl
	return order
}

func errOf[T any](_ T, err error) error { return err }

func refusalIn(t *testing.T, err, reason error) stock.RefusalError {
	t.Helper()
	require.ErrorIs(t, err, reason)
	var refusal *stock.RefusalError
	require.ErrorAs(t, err, &refusal)
	return *refusal
}

// outcome is the result of a call on an order.
type outcome struct {
	stock.Receipt
	err error
}

func outcomeOf(receipt stock.Receipt, err error) outcome { return outcome{receipt, err} }

// startDeduct runs Deduct in the background.
func startDeduct(ctx context.Context, store *stock.Store, order stock.Order) <-chan outcome {
	done := make(chan outcome, 1)
	go func() { done <- outcomeOf(store.Deduct(ctx, order)) }()
	return done
}

// crowd makes n calls at once.
func crowd(n int, call func(i int) (stock.Receipt, error)) []outcome {
	outcomes := make([]outcome, n)
	var calls sync.WaitGroup
	for i := range n {
		calls.Go(func() { outcomes[i] = outcomeOf(call(i)) })
	}
	calls.Wait()
	return outcomes
}

// winners counts the calls that took effect. Any error must be one of those allowed.
func winners(t *testing.T, outcomes []outcome, allowed ...error) (count int) {
	t.Helper()
	for _, o := range outcomes {
		if !slices.ContainsFunc(allowed, func(err error) bool { return errors.Is(o.err, err) }) {
			require.NoError(t, o.err)
		}
		if o.err == nil && !o.Replayed {
			count++
		}
	}
	return count
}

func receive[T any](t *testing.T, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(patience):
		require.FailNow(t, "nothing arrived")
		panic("unreachable")
	}
}

// waitUntil polls on the test's own goroutine, so the condition may use require.
func waitUntil(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(25 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "gave up waiting until %s", what)
	}
}

// sleepPast returns once a time has passed on Redis's clock, which is this machine's.
func sleepPast(deadline time.Time) { time.Sleep(time.Until(deadline) + 2*time.Millisecond) }
