package stock_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/stock"
)

// ledgerPatience bounds every wait. Only a failing test uses it up.
const ledgerPatience = time.Minute

var errLedgerDown = errors.New("down for the test")

// ledgerDB is a database in memory, idempotent by event ID.
type ledgerDB struct {
	mu     sync.Mutex
	events []stock.Event // in order of arrival
	byID   map[string]string
}

func (db *ledgerDB) record(ctx context.Context, events []stock.Event) error {
	db.mu.Lock()
	defer db.mu.Unlock()
	if err := ctx.Err(); err != nil {
		return err
	}
	if db.byID == nil {
		db.byID = map[string]string{}
	}
	for _, e := range events {
		if earlier, seen := db.byID[e.ID]; !seen {
			db.byID[e.ID], db.events = e.Record, append(db.events, e)
		} else if earlier != e.Record {
			return fmt.Errorf("two events have the ID %s", e.ID) // the relay stalls, and the test fails
		}
	}
	return nil
}

// all returns the events of the given kinds, or of any.
func (db *ledgerDB) all(kinds ...stock.Kind) []stock.Event {
	db.mu.Lock()
	defer db.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(db.events), func(e stock.Event) bool {
		return len(kinds) > 0 && !slices.Contains(kinds, e.Kind)
	})
}

func (db *ledgerDB) records(yield func(string, error) bool) {
	events := db.all()
	slices.SortFunc(events, func(a, b stock.Event) int { return cmp.Compare(a.Position, b.Position) })
	for _, e := range events {
		if !yield(e.Record, nil) {
			return
		}
	}
}

func (db *ledgerDB) sum(counts func(stock.Event) bool) map[string]stock.Level {
	db.mu.Lock()
	defer db.mu.Unlock()
	sums := map[string]stock.Level{}
	for _, e := range db.events {
		for _, c := range e.Changes {
			if l := sums[c.SKU]; counts(e) {
				sums[c.SKU] = stock.Level{Available: l.Available + c.Available, Held: l.Held + c.Held, Sold: l.Sold + c.Sold}
			}
		}
	}
	return sums
}

func (db *ledgerDB) level(sku string) stock.Level {
	return db.sum(func(stock.Event) bool { return true })[sku]
}

func (db *ledgerDB) books() stock.Books {
	return stock.Books{Consumer: "db", Totals: func(_ context.Context, shard int, position int64, _ []string) (map[string]stock.Level, error) {
		return db.sum(func(e stock.Event) bool { return e.Shard == shard && e.Position <= position }), nil
	}}
}

// ledgerShop is a store with a journal, its first instance and its database.
type ledgerShop struct {
	*stock.Store
	t      *testing.T
	ctx    context.Context
	srv    *redistest.Server
	client rueidis.Client
	cfg    stock.Config
	db     *ledgerDB
	serial atomic.Int64
}

func ledgerOpen(t *testing.T, srv *redistest.Server, cfg stock.Config) *ledgerShop {
	t.Helper()
	cfg.Name, cfg.Journal = redistest.Name(t), true
	cfg.Shards, cfg.RedisTimeout = cmp.Or(cfg.Shards, 3), cmp.Or(cfg.RedisTimeout, ledgerPatience/2)
	ctx, cancel := context.WithTimeout(t.Context(), 2*ledgerPatience)
	t.Cleanup(cancel)
	s := &ledgerShop{t: t, ctx: ctx, srv: srv, client: srv.Client(t), cfg: cfg, db: &ledgerDB{}}
	s.Store = s.instance(s.client)
	return s
}

func ledgerEach(t *testing.T, cfg stock.Config, test func(t *testing.T, s *ledgerShop)) {
	t.Helper()
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) { test(t, ledgerOpen(t, srv, cfg)) })
}

// ledgerTogether runs subtests all at once, whatever -parallel says. They spend
// their time waiting for leases.
func ledgerTogether(t *testing.T, tests map[string]func(*testing.T)) {
	t.Helper()
	var running sync.WaitGroup
	for name, test := range tests {
		running.Go(func() { t.Run(name, test) })
	}
	running.Wait()
}

func (s *ledgerShop) instance(client rueidis.Client) *stock.Store {
	store, err := stock.New(client, s.cfg)
	require.NoError(s.t, err)
	s.t.Cleanup(func() { assert.NoError(s.t, store.Close()) })
	return store
}

// relay runs a Relay until stop, which returns its error.
func (s *ledgerShop) relay(store *stock.Store, consumer string, handle func(context.Context, []stock.Event) error) (stop func() error) {
	ctx, cancel := context.WithCancel(s.ctx)
	ended := make(chan error, 1)
	go func() { ended <- store.Relay(ctx, consumer, handle) }()
	stop = sync.OnceValue(func() error { cancel(); return <-ended })
	s.t.Cleanup(func() { _ = stop() })
	return stop
}

func (s *ledgerShop) feed() (stop func() error) { return s.relay(s.Store, "db", s.db.record) }

func (s *ledgerShop) await(what string, done func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(ledgerPatience); !done(); time.Sleep(10 * time.Millisecond) {
		require.True(s.t, time.Now().Before(deadline), "waited in vain until %s", what)
	}
}

func (s *ledgerShop) create(sku string, units int64) {
	s.t.Helper()
	require.NoError(s.t, s.Create(s.ctx, stock.Item{SKU: sku, Units: units}))
}

func ledgerOrder(buyer, id, sku string, units int64) stock.Order {
	return stock.Order{ID: id, Buyer: buyer, Lines: []stock.Line{{SKU: sku, Units: units}}}
}

// next returns an order from a new buyer.
func (s *ledgerShop) next(sku string, units int64) stock.Order {
	return ledgerOrder(fmt.Sprint("buyer", s.serial.Add(1)), "1", sku, units)
}

func (s *ledgerShop) ok(receipt stock.Receipt, err error) stock.Receipt {
	s.t.Helper()
	require.NoError(s.t, err)
	return receipt
}

func (s *ledgerShop) sellCakes(orders int) {
	s.t.Helper()
	for range orders {
		s.ok(s.Deduct(s.ctx, s.next("cake", 1)))
	}
}

// sellOut buys all that is said to be left, then whatever any of the three shards
// will still sell, and counts it.
func (s *ledgerShop) sellOut(sku string) (units int64) {
	s.t.Helper()
	_, err := s.Deduct(s.ctx, s.next(sku, 1_000_000_000))
	refusal, refused := errors.AsType[*stock.RefusalError](err)
	require.True(s.t, refused, err)
	if units = refusal.Left; units > 0 {
		s.ok(s.Deduct(s.ctx, s.next(sku, units)))
	}
	for shard := 0; shard < 3; {
		if _, err := s.Deduct(s.ctx, ledgerOrder(ledgerNameOn(shard), fmt.Sprint("last", s.serial.Add(1)), sku, 1)); err == nil {
			units++
		} else {
			require.ErrorIs(s.t, err, stock.ErrInsufficient)
			shard++
		}
	}
	return units
}

// crowd calls visit from several goroutines until stop.
func (s *ledgerShop) crowd(visit func()) (stop func()) {
	var (
		visitors sync.WaitGroup
		stopped  atomic.Bool
	)
	for range 4 {
		visitors.Go(func() {
			for ; !stopped.Load(); time.Sleep(5 * time.Millisecond) {
				visit()
			}
		})
	}
	stop = func() { stopped.Store(true); visitors.Wait() }
	s.t.Cleanup(stop)
	return stop
}

func (s *ledgerShop) reconcile() []stock.Difference {
	s.t.Helper()
	differences, err := s.Reconcile(s.ctx, s.db.books())
	require.NoError(s.t, err)
	return differences
}

// agree waits for the relay, and checks that Redis and the database have the level.
func (s *ledgerShop) agree(sku string, want stock.Level) {
	s.t.Helper()
	require.Empty(s.t, s.reconcile())
	level, err := s.Level(s.ctx, sku)
	require.NoError(s.t, err)
	require.Equal(s.t, want, level, "Redis")
	require.Equal(s.t, want, s.db.level(sku), "the database")
}

// keys returns the store's keys that end so.
func (s *ledgerShop) keys(suffix string) []string {
	return slices.DeleteFunc(s.srv.Keys(s.t, "stock:"+s.cfg.Name+":"), func(key string) bool { return !strings.HasSuffix(key, suffix) })
}

func (s *ledgerShop) do(name, key string, args ...string) rueidis.RedisMessage {
	s.t.Helper()
	reply, err := s.client.Do(s.ctx, s.client.B().Arbitrary(name).Keys(key).Args(args...).Build()).ToMessage()
	require.NoError(s.t, err)
	return reply
}

// edit adds to the numbers at some places of a stored line, which must be at rest.
func (s *ledgerShop) edit(key string, changes map[int]int64) {
	s.t.Helper()
	reply := s.do("GET", key)
	line, err := reply.ToString()
	require.NoError(s.t, err)
	words := strings.Fields(line)
	for place, change := range changes {
		var n int64
		_, err := fmt.Sscan(words[place], &n)
		require.NoError(s.t, err)
		words[place] = fmt.Sprint(n + change)
	}
	s.do("SET", key, strings.Join(words, " "))
}

// wipe deletes the store's keys on the numbered primaries, or on all. A shard's
// state goes first, so to the Store each is lost at one stroke. The rolls stay, so no
// instance hands anything back, as if those that wrote had died with Redis.
func (s *ledgerShop) wipe(primaries ...int) {
	s.t.Helper()
	for _, pattern := range []string{":*:shard", ":*"} {
		for i, reply := range s.srv.OnEach(s.t, "KEYS", "stock:"+s.cfg.Name+pattern) {
			keys, err := reply.AsStrSlice()
			require.NoError(s.t, err)
			for _, key := range keys {
				if (len(primaries) == 0 || slices.Contains(primaries, i)) && !strings.HasSuffix(key, ":roll") {
					s.do("DEL", key)
				}
			}
		}
	}
}

// ledgerMentions reports whether an argument, other than a script's source, holds the text.
func ledgerMentions(cmds [][]string, text string) bool {
	return slices.ContainsFunc(cmds, func(cmd []string) bool {
		return slices.ContainsFunc(cmd[min(2, len(cmd)):], func(arg string) bool { return strings.Contains(arg, text) })
	})
}
