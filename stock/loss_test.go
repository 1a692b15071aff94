package stock_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/stock"
)

// lossScene is a shop whose Redis is about to suffer a fault. Its first instance is the witness.
type lossScene struct {
	*ledgerShop
	scene *redistest.Scene
	log   *logbook
}

// stage starts a Redis behind one address, and a store with default settings but for
// cfg, its log, and a timeout that suits a busy machine.
//
// Its tests are not parallel. A scene's proxy runs in this process, where the crowds and
// miniredis's scripts of the parallel tests can keep a goroutine waiting for longer than a roll call lasts.
func stage(t *testing.T, fault redistest.Fault, cfg stock.Config, args ...string) *lossScene {
	t.Helper()
	scene, log := redistest.StartScene(t, redistest.OneAddress, fault, args...), &logbook{t: t}
	cfg.Name, cfg.Logger = "shop", slog.New(slog.NewTextHandler(log, nil))
	cfg.RedisTimeout = ledgerPatience / 4
	ctx, cancel := context.WithTimeout(t.Context(), 2*ledgerPatience)
	t.Cleanup(cancel)
	s := &ledgerShop{t: t, ctx: ctx, srv: scene.Server, client: scene.Client(t), cfg: cfg, db: &ledgerDB{}}
	s.Store = s.instance(s.client)
	return &lossScene{s, scene, log}
}

func (s *lossScene) newcomer() *stock.Store { return s.instance(s.scene.Client(s.t)) }

// answer repeats a call for as long as Redis cannot be reached, or is being checked.
func (s *lossScene) answer(call func() error) (err error) {
	s.t.Helper()
	s.await("there is an answer", func() bool {
		err = call()
		return !errors.Is(err, stock.ErrUnavailable) && !errors.Is(err, stock.ErrOutcomeUnknown)
	})
	return err
}

func (s *lossScene) buy(store *stock.Store, order stock.Order) error {
	s.t.Helper()
	return s.answer(func() error { return errOf(store.Deduct(s.ctx, order)) })
}

func (s *lossScene) restoreWith(store *stock.Store) (restored bool) {
	s.t.Helper()
	require.NoError(s.t, s.answer(func() (err error) {
		restored, err = store.Restore(s.ctx, s.db.records)
		return err
	}))
	return restored
}

func (s *lossScene) reopen() {
	s.t.Helper()
	require.NoError(s.t, s.answer(func() error { return s.Reopen(s.ctx) }))
}

// Each of these waits for a roll call, so they run side by side.
func TestLostWrites(t *testing.T) {
	ledgerTogether(t, map[string]func(*testing.T){
		"a cut-off replica":                    lossClosesTheShard(redistest.CutOffReplica),
		"an old snapshot":                      lossClosesTheShard(redistest.OldSnapshot),
		"a clean failover":                     lossOfNothing(redistest.CleanFailover),
		"a planned failover":                   lossOfNothing(redistest.PlannedFailover),
		"a clean restart":                      lossOfNothing(redistest.CleanRestart),
		"a flush":                              lossOfEverything(redistest.Flush),
		"an empty restart":                     lossOfEverything(redistest.EmptyRestart),
		"a newcomer from before the flush":     lossJustBeforeCreate,
		"only the touched shard closes":        lossOnOneShard,
		"housekeeping closes nothing":          lossOfHousekeeping,
		"a forgotten transfer":                 lossOfATransfer,
		"a relay is a witness":                 lossSeenByARelay,
		"the database is a witness":            lossSeenByTheDatabase,
		"what survived is restored":            lossKeepsTheJournal,
		"a SKU that is created after a Reopen": lossAcceptedThenRestored,
	})
}

func lossClosesTheShard(fault redistest.Fault) func(*testing.T) {
	return func(t *testing.T) {
		s := stage(t, fault, stock.Config{})
		s.create("cake", 100)
		s.sellCakes(20)
		s.scene.Mark(t)
		s.sellCakes(80)
		s.scene.Strike(t)

		// The witness gets no call until the newcomer has had its answers.
		newcomer := s.newcomer()
		err := s.buy(newcomer, s.next("cake", 1))
		require.ErrorIs(t, err, stock.ErrLost)
		assert.ErrorContains(t, err, "Reopen")
		require.ErrorIs(t, newcomer.Create(s.ctx, stock.Item{SKU: "cake", Units: 100}), stock.ErrLost)
		require.ErrorIs(t, errOf(newcomer.Level(s.ctx, "cake")), stock.ErrLost)

		assert.ErrorContains(t, s.buy(s.Store, s.next("cake", 1)), "80 batches")
		assert.Len(t, s.log.lines("level=ERROR", "batches=80", "shards=[0]", "Reopen"), 1)
		s.await("Stats tells of the loss", func() bool { return s.Stats().LostShards == 1 })
		assert.EqualValues(t, 1, s.Stats().LostWrites)
		assert.ErrorContains(t, errOf(s.Restore(s.ctx, s.db.records)), "without a journal")

		s.reopen()
		assert.True(t, s.ok(newcomer.Deduct(s.ctx, ledgerOrder("buyer1", "1", "cake", 1))).Replayed)
		assert.EqualValues(t, 80, s.sellOut("cake"))
	}
}

func lossOfNothing(fault redistest.Fault) func(*testing.T) {
	return func(t *testing.T) {
		s := stage(t, fault, stock.Config{Journal: true})
		s.prepare()
		s.scene.Strike(t)
		require.NoError(t, s.buy(s.newcomer(), s.next("cake", 8)))
		require.NoError(t, s.buy(s.Store, s.next("cake", 10)))
		assert.False(t, s.restoreWith(s.Store))
		assert.Empty(t, s.keys(":doubts"))
		assert.EqualValues(t, 70, s.sellOut("cake"))
		assert.Empty(t, s.log.lines("shards are closed"))
	}
}

// The instance that sold has gone, and the one that is left has only read.
func lossOfEverything(fault redistest.Fault) func(*testing.T) {
	return func(t *testing.T) {
		s := stage(t, fault, stock.Config{})
		seller, cake := s.newcomer(), stock.Item{SKU: "cake", Units: 100}
		require.NoError(t, seller.Create(s.ctx, cake))
		require.NoError(t, s.buy(seller, s.next("cake", 60)))
		assert.Zero(t, seller.Stats().RollCalls, "a first start has no wait")
		require.NoError(t, seller.Close())
		require.NoError(t, errOf(s.Level(s.ctx, "cake")))
		s.scene.Strike(t)

		newcomer := s.newcomer()
		require.ErrorIs(t, s.answer(func() error { return newcomer.Create(s.ctx, cake) }), stock.ErrLost)
		require.NoError(t, newcomer.Reopen(s.ctx))
		require.ErrorIs(t, s.buy(s.Store, s.next("cake", 1)), stock.ErrUnknownSKU)
		require.NoError(t, newcomer.Create(s.ctx, stock.Item{SKU: "cake", Units: 40}))
		assert.EqualValues(t, 40, s.sellOut("cake"))
	}
}

// The newcomer is on the roll already, and has no reason to distrust an empty Redis.
func lossJustBeforeCreate(t *testing.T) {
	s := stage(t, redistest.Flush, stock.Config{})
	firstRead := newGate(t)
	newcomer := s.instance(redistest.Tap(s.scene.Client(t), func(_ context.Context, _ [][]string, send func()) error {
		firstRead.pass()
		send()
		return nil
	}))
	firstRead.await()
	seller := s.newcomer()
	require.NoError(t, seller.Create(s.ctx, stock.Item{SKU: "cake", Units: 100}))
	require.NoError(t, seller.Close())
	require.NoError(t, errOf(s.Level(s.ctx, "cake")))
	s.scene.Strike(t)
	firstRead.open()
	require.ErrorIs(t, s.answer(func() error { return newcomer.Create(s.ctx, stock.Item{SKU: "cake", Units: 100}) }), stock.ErrLost)
}

// stockEveryShard leaves each of three shards with some of 90 units, of which 3 are sold.
func (s *lossScene) stockEveryShard(sku string) {
	s.create(sku, 90)
	for shard := range 3 {
		require.NoError(s.t, s.buy(s.Store, ledgerOrder(ledgerNameOn(shard), "first", sku, 1)))
	}
}

func lossOnOneShard(t *testing.T) {
	s := stage(t, redistest.OldSnapshot, stock.Config{Shards: 3})
	sku := ledgerNameOn(0)
	s.stockEveryShard(sku)
	s.scene.Mark(t)
	require.NoError(t, s.buy(s.Store, ledgerOrder(ledgerNameOn(0), "lost", sku, 1)))
	s.scene.Strike(t)

	newcomer := s.newcomer()
	require.ErrorIs(t, s.buy(newcomer, ledgerOrder(ledgerNameOn(0), "next", sku, 1)), stock.ErrLost)
	for shard := 1; shard < 3; shard++ {
		require.NoError(t, s.buy(newcomer, ledgerOrder(ledgerNameOn(shard), "first", sku, 1)))
		require.ErrorIs(t, errOf(newcomer.Cancel(s.ctx, ledgerNameOn(shard), "other")), stock.ErrUnknownOrder)
	}
	s.reopen()
	assert.EqualValues(t, 87, s.sellOut(sku))
}

// Replays, refusals, reads and a relay's leases are all counted as writes.
func lossOfHousekeeping(t *testing.T) {
	s := stage(t, redistest.OldSnapshot, stock.Config{Journal: true})
	s.create("cake", 100)
	s.sellCakes(12)
	s.scene.Mark(t)
	s.feed()
	s.create("cake", 100)
	assert.True(t, s.ok(s.Deduct(s.ctx, ledgerOrder("buyer1", "1", "cake", 1))).Replayed)
	require.ErrorIs(t, s.buy(s.Store, s.next("cake", 89)), stock.ErrInsufficient)
	s.agree("cake", stock.Level{Available: 88, Sold: 12})
	s.scene.Strike(t)

	require.NoError(t, s.buy(s.newcomer(), ledgerOrder("buyer1", "1", "cake", 1)))
	require.NoError(t, s.buy(s.Store, ledgerOrder("buyer1", "1", "cake", 1)))
	assert.EqualValues(t, 1, s.Stats().LostWrites)
	s.finish()
}

// A donor forgets nothing but that it gave its units to a shard on another primary, which sold them.
func lossOfATransfer(t *testing.T) {
	srv := redistest.Start(t, redistest.Cluster)
	srv.AddReplicas(t, 0)
	s := &lossScene{ledgerShop: ledgerOpen(t, srv, stock.Config{MinReplicas: -1})}
	sku := ledgerNameOn(0)
	s.create(sku, 90)
	srv.PauseReplicas(t, 0)
	s.ok(s.Deduct(s.ctx, ledgerOrder(ledgerNameOn(1), "most", sku, 80)))
	srv.Failover(t, 0)

	require.ErrorIs(t, s.buy(s.instance(srv.Client(t)), ledgerOrder(ledgerNameOn(0), "twice", sku, 11)), stock.ErrLost)
	s.reopen()
	require.ErrorIs(t, s.buy(s.Store, ledgerOrder(ledgerNameOn(0), "twice", sku, 11)), stock.ErrInsufficient)
	assert.EqualValues(t, 10, s.sellOut(sku))
}

// sellAndLeave has an instance sell cakes, and stop.
func (s *lossScene) sellAndLeave(units int64) {
	seller := s.newcomer()
	require.NoError(s.t, s.buy(seller, s.next("cake", units)))
	require.NoError(s.t, seller.Close())
}

func lossSeenByARelay(t *testing.T) {
	s := stage(t, redistest.OldSnapshot, stock.Config{Journal: true})
	s.prepare()
	s.scene.Mark(t)
	s.sellAndLeave(80)
	s.agree("cake", stock.Level{Available: 8, Sold: 92})
	s.scene.Strike(t)

	require.ErrorIs(t, s.buy(s.newcomer(), s.next("cake", 9)), stock.ErrLost)
	assert.True(t, s.restoreWith(s.Store))
	assert.EqualValues(t, 8, s.sellOut("cake"))
}

func lossSeenByTheDatabase(t *testing.T) {
	s := stage(t, redistest.OldSnapshot, stock.Config{Journal: true})
	s.prepare()
	s.scene.Mark(t)
	s.sellCakes(80)
	s.agree("cake", stock.Level{Available: 8, Sold: 92})
	require.NoError(t, s.Close())
	s.scene.Strike(t)

	s.Store = s.newcomer()
	require.NoError(t, s.buy(s.Store, s.next("cake", 1)), "with no proof, selling goes on")
	assert.True(t, s.restoreWith(s.Store))
	s.feed()
	s.agree("cake", stock.Level{Available: 7, Sold: 93})
}

// One sale is a dead letter, another is still in the journal, and the instances that sold have gone.
func lossKeepsTheJournal(t *testing.T) {
	s := stage(t, redistest.OldSnapshot, stock.Config{Journal: true})
	s.create("cake", 100)
	s.sellAndLeave(3)
	stop := s.relay(s.Store, "db", func(ctx context.Context, events []stock.Event) error {
		if last := events[len(events)-1]; last.Kind == stock.KindSold {
			return stock.BadEvent(last, errLedgerDown)
		}
		return s.db.record(ctx, events)
	})
	s.await("there is a dead letter", func() bool { return s.Stats().DeadLettered == 1 })
	require.ErrorIs(t, stop(), context.Canceled)
	s.sellAndLeave(5)
	s.scene.Mark(t)
	require.NoError(t, s.SetRules(s.ctx, "cake", stock.Rules{}))
	s.scene.Strike(t)

	assert.True(t, s.restoreWith(s.Store))
	s.feed()
	s.agree("cake", stock.Level{Available: 92, Sold: 8})
	assert.Empty(t, s.keys(":events"))
}

func lossAcceptedThenRestored(t *testing.T) {
	s := stage(t, redistest.Flush, stock.Config{Journal: true})
	require.ErrorIs(t, s.prepare()(), context.Canceled)
	s.scene.Strike(t)
	s.reopen()
	s.create("cake", 50)
	s.sellCakes(2)
	s.relayAll(stock.KindSold, 14)
	require.NoError(t, s.Close())
	s.scene.Strike(t)

	s.Store = s.newcomer()
	assert.True(t, s.restoreWith(s.Store))
	assert.EqualValues(t, 48, s.sellOut("cake"))
}

func TestEvictingRedisIsRefused(t *testing.T) {
	s := stage(t, redistest.Flush, stock.Config{}, "--maxmemory", "64mb", "--maxmemory-policy", "allkeys-lru")
	for _, err := range []error{s.Create(s.ctx, stock.Item{SKU: "cake", Units: 1}), errOf(s.Deduct(s.ctx, s.next("cake", 1)))} {
		require.ErrorIs(t, err, stock.ErrUnavailable)
		assert.ErrorContains(t, err, "allkeys-lru")
	}
	assert.Empty(t, s.keys(":meta"))

	for i, policy := range []string{"volatile-lru", "allkeys-lfu"} {
		s.srv.OnEach(t, "CONFIG", "SET", "maxmemory-policy", policy)
		s.await(fmt.Sprint("the store has noticed ", policy), func() bool {
			return (s.Create(s.ctx, stock.Item{SKU: "cake", Units: 1}) == nil) == (i == 0)
		})
	}
	assert.ErrorContains(t, errOf(s.Deduct(s.ctx, s.next("cake", 1))), "allkeys-lfu")
}
