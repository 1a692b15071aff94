package stock_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/stock"
)

// restricted returns a client whose user may run all commands but one.
func (s *shop) restricted(command string) rueidis.Client {
	option := s.srv.ClientOption()
	option.Username, option.Password = redistest.Name(s.t), "secret"
	s.srv.OnEach(s.t, "ACL", "SETUSER", option.Username, "on", ">secret", "~*", "&*", "+@all", "-"+command)
	client, err := rueidis.NewClient(option)
	require.NoError(s.t, err)
	s.t.Cleanup(client.Close)
	return client
}

// counted returns a client that counts its round trips.
func counted(client rueidis.Client, trips *atomic.Int64) rueidis.Client {
	return redistest.Tap(client, func(_ context.Context, _ [][]string, send func()) error {
		trips.Add(1)
		send()
		return nil
	})
}

// dump returns all that Redis has of the store.
func (s *shop) dump() map[string]string {
	values := map[string]string{}
	for _, key := range s.keys() {
		if strings.HasSuffix(key, ":roll") {
			continue
		}
		reply := s.do("DUMP", key)
		values[key], _ = reply.ToString()
	}
	return values
}

// Most of the commands are writes that come late in a script, after others that the ACL allows.
func TestACLRefusalTakesNothingAndNamesItsCause(t *testing.T) {
	t.Parallel()
	srv := redistest.Start(t, redistest.Single)
	type call func(context.Context, *stock.Store) error
	for name, c := range map[string]struct {
		refused string
		call    call
	}{
		"Deduct": {"evalsha time mget hmget xadd mset hset rpush", func(ctx context.Context, store *stock.Store) error {
			return errOf(store.Deduct(ctx, orderOf("cy", "tv", 1)))
		}},
		"Reserve": {"zadd", func(ctx context.Context, store *stock.Store) error {
			return errOf(store.Reserve(ctx, orderOf("cy", "tv", 1)))
		}},
		"Confirm": {"zrem rpush", func(ctx context.Context, store *stock.Store) error { return errOf(store.Confirm(ctx, "ann", "order")) }},
		"Cancel":  {"hdel", func(ctx context.Context, store *stock.Store) error { return errOf(store.Cancel(ctx, "ann", "order")) }},
		"Return": {"zadd hdel", func(ctx context.Context, store *stock.Store) error {
			return errOf(store.Return(ctx, stock.Return{ID: "r", Buyer: "bob", OrderID: "order", Lines: linesOf("tv", 1), Restock: true}))
		}},
		"Adjust": {"set zadd", func(ctx context.Context, store *stock.Store) error {
			return store.Adjust(ctx, stock.Adjustment{ID: "a", SKU: "tv", Delta: 1})
		}},
		"Create":         {"zadd", func(ctx context.Context, store *stock.Store) error { return store.Create(ctx, stock.Item{SKU: "lamp"}) }},
		"CloseSale":      {"zrem", func(ctx context.Context, store *stock.Store) error { return store.CloseSale(ctx, "tv") }},
		"Delete":         {"zadd unlink zrem", func(ctx context.Context, store *stock.Store) error { return store.Delete(ctx, "radio") }},
		"AddConsumer":    {"evalsha hset", func(ctx context.Context, store *stock.Store) error { return store.AddConsumer(ctx, "mail") }},
		"RemoveConsumer": {"unlink hvals", func(ctx context.Context, store *stock.Store) error { return store.RemoveConsumer(ctx, "db") }},
	} {
		for command := range strings.FieldsSeq(c.refused) {
			t.Run(name+"/"+command, func(t *testing.T) {
				t.Parallel()
				s := newShop(t, srv, stock.Config{Shards: 1, Journal: true})
				s.create(stock.Item{SKU: "tv", Units: 9, PerBuyer: 2}, stock.Item{SKU: "radio"})
				s.hold(orderOf("ann", "tv", 1))
				s.sell(orderOf("bob", "tv", 1))
				require.NoError(t, s.AddConsumer(s.ctx, "db"))
				before := s.dump()

				err := c.call(s.ctx, s.open(s.restricted(command), s.cfg))
				require.ErrorIs(t, err, stock.ErrUnavailable)
				assert.NotErrorIs(t, err, stock.ErrOutcomeUnknown)
				assert.Regexp(t, "NOPERM|ACL|can't run this command", err.Error())
				assert.Equal(t, before, s.dump())
				assert.NoError(t, c.call(s.ctx, s.Store))
			})
		}
	}
}

func TestRefusedWaitIsNamed(t *testing.T) {
	t.Parallel()
	s := newShop(t, redistest.Start(t, redistest.Single), stock.Config{})
	s.create(stock.Item{SKU: "tv", Units: 9})
	cfg := s.cfg
	cfg.MinReplicas = 1
	err := errOf(s.open(s.restricted("wait"), cfg).Deduct(s.ctx, orderOf("ann", "tv", 1)))
	assert.ErrorIs(t, err, stock.ErrOutcomeUnknown) // the order itself was allowed
	assert.ErrorContains(t, err, "NOPERM")
}

func TestBackgroundWorkLogsARefusalOnce(t *testing.T) {
	t.Parallel()
	s := newShop(t, redistest.Start(t, redistest.Single), stock.Config{Shards: 1, Journal: true})
	s.create(stock.Item{SKU: "tv"})

	var reads, sweeps, watches atomic.Int64
	store, log := s.logged(counted(s.restricted("get"), &reads))
	go func() { _ = store.Relay(s.ctx, "db", new(ledgerDB).record) }()
	log.await("events cannot be delivered", "NOPERM")
	log.await("holds are not swept", "NOPERM")

	other, otherLog := s.logged(counted(s.restricted("zrangebyscore"), &sweeps))
	require.Error(t, errOf(other.Deduct(s.ctx, orderOf("ann", "tv", 1))))
	otherLog.await("cannot be swept")

	watcher, watcherLog := s.logged(redistest.Tap(s.client, func(_ context.Context, cmds [][]string, send func()) error {
		if trip(cmds).mentions("}:t:tv") && !trip(cmds).hasOrders() {
			watches.Add(1)
			return errNeverLeft
		}
		send()
		return nil
	}))
	require.ErrorIs(t, errOf(watcher.Deduct(s.ctx, orderOf("ann", "tv", 1))), stock.ErrInsufficient)
	watcherLog.await("cannot be watched")

	// The relay and the sweeper share their reads, so those need more.
	moreReads, moreSweeps, moreWatches := reads.Load()+6, sweeps.Load()+2, watches.Load()+2
	waitUntil(t, "each has tried again", func() bool {
		return reads.Load() >= moreReads && sweeps.Load() >= moreSweeps && watches.Load() >= moreWatches
	})
	assert.Len(t, log.lines(), 2)
	assert.Len(t, otherLog.lines(), 1)
	assert.Len(t, watcherLog.lines(), 1)
}
