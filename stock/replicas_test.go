package stock_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/stock"
)

func TestReplicas(t *testing.T) {
	t.Parallel()
	ledgerTogether(t, map[string]func(*testing.T){
		"too few fail every call":           ledgerLacksReplicas,
		"only replicated events go out":     ledgerRelaysReplicatedEvents,
		"a forgotten sale is repaired":      ledgerForgetsARelayedSale,
		"a failover loses nothing":          ledgerFailsOverInMidSale,
		"a forgetful donor is debited anew": ledgerDebitsAgain,
	})
}

func ledgerLacksReplicas(t *testing.T) {
	s := ledgerOpen(t, redistest.Start(t, redistest.Single), stock.Config{})
	s.feed()
	held := func(order stock.Order) stock.Order { s.ok(s.Reserve(s.ctx, order)); return order }
	sold := func(order stock.Order) stock.Order { s.ok(s.Deduct(s.ctx, order)); return order }
	failure := func(_ stock.Receipt, err error) error { return err }
	s.create("cake", 90)
	for _, sku := range []string{"ruled", "closed", "deleted", "settled"} {
		s.create(sku, 9)
	}
	a, b, c, d := held(s.next("cake", 1)), held(s.next("cake", 1)), held(s.next("cake", 1)), sold(s.next("cake", 1))

	s.cfg.MinReplicas, s.cfg.RedisTimeout = 1, 2*time.Second
	tests := map[string]func(*testing.T){}
	for name, call := range map[string]func(*stock.Store) error{
		"Deduct":  func(st *stock.Store) error { return failure(st.Deduct(s.ctx, s.next("cake", 1))) },
		"replay":  func(st *stock.Store) error { return failure(st.Deduct(s.ctx, d)) },
		"Reserve": func(st *stock.Store) error { return failure(st.Reserve(s.ctx, s.next("cake", 1))) },
		"Confirm": func(st *stock.Store) error { return failure(st.Confirm(s.ctx, a.Buyer, a.ID)) },
		"Cancel":  func(st *stock.Store) error { return failure(st.Cancel(s.ctx, b.Buyer, b.ID)) },
		"Extend":  func(st *stock.Store) error { return failure(st.Extend(s.ctx, c.Buyer, c.ID, time.Hour)) },
		"Lookup":  func(st *stock.Store) error { return failure(st.Lookup(s.ctx, c.Buyer, c.ID)) },
		"Return": func(st *stock.Store) error {
			return failure(st.Return(s.ctx, stock.Return{ID: "r", Buyer: d.Buyer, OrderID: d.ID, Lines: d.Lines}))
		},
		"Create":       func(st *stock.Store) error { return st.Create(s.ctx, stock.Item{SKU: "new", Units: 1}) },
		"Create again": func(st *stock.Store) error { return st.Create(s.ctx, stock.Item{SKU: "cake", Units: 90}) },
		"Adjust":       func(st *stock.Store) error { return st.Adjust(s.ctx, stock.Adjustment{ID: "a", SKU: "cake", Delta: 1}) },
		"SetRules":     func(st *stock.Store) error { return st.SetRules(s.ctx, "ruled", stock.Rules{PerBuyer: 1}) },
		"CloseSale":    func(st *stock.Store) error { return st.CloseSale(s.ctx, "closed") },
		"Delete":       func(st *stock.Store) error { return st.Delete(s.ctx, "deleted") },
		"Settle":       func(st *stock.Store) error { _, err := st.Settle(s.ctx, "settled", 0); return err },
	} {
		store := s.instance(s.client)
		tests[name] = func(t *testing.T) {
			// On a busy machine an attempt can time out before it gets to WAIT.
			for {
				err := call(store)
				require.True(t, errors.Is(err, stock.ErrOutcomeUnknown) || errors.Is(err, stock.ErrUnavailable), err)
				if strings.Contains(err.Error(), "0 of the 1 required replicas") {
					return
				}
				require.NoError(t, s.ctx.Err(), "the error never named the cause: %v", err)
			}
		}
	}
	ledgerTogether(t, tests)
}

func ledgerRelaysReplicatedEvents(t *testing.T) {
	srv := redistest.Start(t, redistest.Single)
	srv.AddReplicas(t)
	s := ledgerOpen(t, srv, stock.Config{Shards: 1, MinReplicas: -1})
	s.create("cake", 9)
	srv.PauseReplicas(t, 0)
	s.sellCakes(1)

	s.cfg.MinReplicas, s.cfg.RedisTimeout = 1, 2*time.Second
	careful := s.instance(s.client)
	s.relay(careful, "db", s.db.record)
	s.await("the relay has tried", func() bool { return careful.Stats().RelayErrors+careful.Stats().Relayed > 0 })
	assert.Empty(t, s.db.all(stock.KindSold))
	srv.ResumeReplicas(t, 0)
	s.agree("cake", stock.Level{Available: 8, Sold: 1})
}

func ledgerFailsOverInMidSale(t *testing.T) {
	const units = 5000
	srv := redistest.Start(t, redistest.Cluster)
	srv.AddReplicas(t)
	s := ledgerOpen(t, srv, stock.Config{MinReplicas: 1, RedisTimeout: 10 * time.Second})
	s.create("cake", units)
	s.feed()

	var (
		mu      sync.Mutex
		told    = map[string]stock.State{} // by buyer
		unknown []string
	)
	note := func(order stock.Order, receipt stock.Receipt, err error) bool {
		mu.Lock()
		defer mu.Unlock()
		if err == nil {
			told[order.Buyer] = receipt.State
		} else {
			unknown = append(unknown, order.Buyer)
		}
		return err == nil
	}
	stop := s.crowd(func() {
		// Giving up early keeps the crowd coming while one primary waits for its replica.
		ctx, cancel := context.WithTimeout(s.ctx, 200*time.Millisecond)
		defer cancel()
		order := s.next("cake", 1)
		if receipt, err := s.Reserve(ctx, order); note(order, receipt, err) {
			receipt, err = s.Confirm(ctx, order.Buyer, order.ID)
			note(order, receipt, err)
		}
	})
	visits := func(more int64) {
		until := s.serial.Load() + more
		s.await("more buyers have come", func() bool { return s.serial.Load() >= until })
	}
	s.await("the sale is under way", func() bool { return s.Stats().Confirmed > 20 })
	srv.PauseReplicas(t, 0) // so that the failover is sure to lose writes
	visits(30)
	srv.Failover(t, 0)
	srv.AddReplicas(t, 0)
	visits(30)
	stop()

	s.await("the client has found the new primary", func() bool { _, err := s.Level(s.ctx, "cake"); return err == nil })
	require.NotEmpty(t, unknown)
	for buyer, state := range told {
		receipt := s.ok(s.Lookup(s.ctx, buyer, "1"))
		if state == stock.Sold {
			assert.Equal(t, stock.Sold, receipt.State, buyer)
		}
	}
	for _, buyer := range unknown {
		if _, err := s.Cancel(s.ctx, buyer, "1"); !errors.Is(err, stock.ErrConfirmed) && !errors.Is(err, stock.ErrUnknownOrder) {
			require.NoError(t, err)
		}
	}
	s.sellOut("cake")
	s.agree("cake", stock.Level{Sold: units})
}

// A donor can forget a transfer that its receiver has sold, with no instance left to say so.
func ledgerDebitsAgain(t *testing.T) {
	srv := redistest.Start(t, redistest.Cluster)
	srv.AddReplicas(t, 0)
	s := ledgerOpen(t, srv, stock.Config{MinReplicas: -1})
	sku, buyer := ledgerNameOn(0), ledgerNameOn(1)
	s.create(sku, 90)
	srv.PauseReplicas(t, 0)
	s.ok(s.Deduct(s.ctx, ledgerOrder(buyer, "all", sku, 90)))
	require.NoError(t, s.Close())
	srv.Failover(t, 0)

	s.Store = s.instance(srv.Client(t))
	_, err := s.Deduct(s.ctx, ledgerOrder(buyer, "more", sku, 1))
	require.ErrorIs(t, err, stock.ErrInsufficient)
	assert.Zero(t, s.sellOut(sku))
}

// A failover can forget a sale that the database has, with no instance left to say so.
// The next one must not get its ID.
func ledgerForgetsARelayedSale(t *testing.T) {
	srv := redistest.Start(t, redistest.Single)
	srv.AddReplicas(t)
	s := ledgerOpen(t, srv, stock.Config{Shards: 1, MinReplicas: -1})
	s.create("cake", 9)
	stop := s.feed()
	s.agree("cake", stock.Level{Available: 9})
	srv.PauseReplicas(t, 0)
	s.sellCakes(1)
	s.agree("cake", stock.Level{Available: 8, Sold: 1})
	require.ErrorIs(t, stop(), context.Canceled)
	require.NoError(t, s.Close())
	srv.Failover(t, 0)

	s.Store = s.instance(srv.Client(t))
	s.feed()
	s.sellCakes(1)
	differences := s.reconcile()
	require.Len(t, differences, 1)
	require.NoError(t, s.Repair(s.ctx, differences[0]))
	s.agree("cake", stock.Level{Available: 7, Sold: 2})
}
