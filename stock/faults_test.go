package stock_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/stock"
)

// Redis goes away at each step of each call in turn. ErrUnavailable must mean
// that nothing changed, and the same call again must end as if nothing had failed.
func TestErrorAtAnyStepTellsTheTruth(t *testing.T) {
	t.Parallel()
	for name, call := range map[string]func(ctx context.Context, store *stock.Store, sku string) error{
		"Deduct": func(ctx context.Context, store *stock.Store, sku string) error {
			return errOf(store.Deduct(ctx, withID(sku, orderOf("bob", sku, 8))))
		},
		"Cancel": func(ctx context.Context, store *stock.Store, sku string) error {
			return errOf(store.Cancel(ctx, "ann", sku))
		},
		"Adjust": func(ctx context.Context, store *stock.Store, sku string) error {
			return store.Adjust(ctx, stock.Adjustment{ID: "a", SKU: sku, Delta: -8})
		},
		"SetRules": func(ctx context.Context, store *stock.Store, sku string) error {
			return store.SetRules(ctx, sku, stock.Rules{PerBuyer: 1})
		},
		"Delete": func(ctx context.Context, store *stock.Store, sku string) error { return store.Delete(ctx, sku) },
	} {
		t.Run(name, func(t *testing.T) {
			eachRealShop(t, stock.Config{Shards: 2}, func(t *testing.T, s *shop) {
				state := func(sku string) string {
					level, err := s.Level(s.ctx, sku)
					rules, _ := s.Rules(s.ctx, sku)
					return fmt.Sprint(level, rules, err == nil)
				}
				prepare := func() string {
					sku := s.nameOn(0)
					s.create(stock.Item{SKU: sku, Units: 9})
					s.sell(withID(sku, orderOf("ann", sku, 1)))
					return sku
				}
				sku := prepare()
				before := state(sku)
				require.NoError(t, call(s.ctx, s.Store, sku))
				after := state(sku)

				for fault := 0; ; fault++ {
					sku, steps, failAt, sent := prepare(), new(atomic.Int64), int64(fault/2+1), fault%2 == 1
					store := s.tapped(func(tr trip, send func()) error {
						step := int64(0)
						if tr.mentions(sku) {
							step = steps.Add(1)
						}
						if step > failAt || step == failAt && !sent {
							return errNeverLeft
						}
						if send(); step == failAt {
							return errReplyLost
						}
						return nil
					})
					err := call(s.ctx, store, sku)
					require.NoError(t, store.Close())
					if err == nil {
						require.Equal(t, after, state(sku))
						return
					}
					if !errors.Is(err, stock.ErrOutcomeUnknown) {
						require.ErrorIs(t, err, stock.ErrUnavailable)
						require.Equal(t, before, state(sku), "step %d: %v", failAt, err)
					}
					require.NoError(t, call(s.ctx, s.Store, sku))
					require.Equal(t, after, state(sku))
				}
			})
		})
	}
}

func TestCreateReportsAnUnknownOutcomeAmongOtherErrors(t *testing.T) {
	eachRealShop(t, stock.Config{Shards: 2}, func(t *testing.T, s *shop) {
		if s.srv.Kind() != redistest.Cluster {
			t.Skip("on one server the two travel together")
		}
		refused, lost, gate := s.nameOn(0), s.nameOn(1), newGate(t)
		store := s.tapped(func(tr trip, send func()) error {
			if tr.mentions("}:t:"+refused, " open ") {
				<-gate.arrived
				defer gate.open()
				return errNeverLeft
			}
			if send(); tr.mentions("}:t:"+lost, " open ") {
				gate.pass()
				time.Sleep(20 * time.Millisecond) // the answer is the same in either order; this is the harder one
				return errReplyLost
			}
			return nil
		})
		assert.ErrorIs(t, store.Create(s.ctx, stock.Item{SKU: refused}, stock.Item{SKU: lost, Units: 4}), stock.ErrOutcomeUnknown)
		s.sell(orderOf(s.nameOn(0), lost, 4)) // its buyer's shard has yet to hear of it
	})
}

func TestLostReplyIsSettledByResending(t *testing.T) {
	eachShop(t, stock.Config{}, func(t *testing.T, s *shop) {
		s.create(stock.Item{SKU: "tv", Units: 9})
		store := s.tapped(func(tr trip, send func()) error {
			if send(); tr.hasOrders() {
				return errReplyLost
			}
			return nil
		})
		err := errOf(store.Deduct(s.ctx, orderOf("ann", "tv", 1)))
		assert.ErrorIs(t, err, stock.ErrOutcomeUnknown)
		assert.NotErrorIs(t, err, stock.ErrUnavailable)
		assert.True(t, s.sell(orderOf("ann", "tv", 1)).Replayed)

		ctx, cancel := context.WithCancel(s.ctx)
		cancel()
		err = errOf(store.Deduct(ctx, orderOf("bob", "tv", 1)))
		assert.NotErrorIs(t, err, stock.ErrUnavailable)
		assert.ErrorIs(t, err, context.Canceled)
		assert.ErrorIs(t, errOf(store.Deduct(s.ctx, orderOf("", "tv", 1))), stock.ErrInvalid)
		assert.Equal(t, stock.Stats{Unknown: 1, Failed: 2, Batches: 1, Shards: int64(s.cfg.Shards)}, store.Stats())
		s.assertLevel("tv", 8, 0, 1)
	})
}

func TestFullQueueRefusesWithoutWaiting(t *testing.T) {
	eachRealShop(t, stock.Config{Shards: 1}, func(t *testing.T, s *shop) {
		s.create(stock.Item{SKU: "tv"})
		var lines []stock.Line // enough to fill a batch
		for i := range 300 {
			lines = append(lines, stock.Line{SKU: fmt.Sprintf("%03d", i), Units: 1})
		}
		store, _ := s.gated()
		ctx, leave := context.WithCancel(s.ctx)
		const orders = 300
		errs := make(chan error, orders)
		for i := range orders {
			go func() { errs <- errOf(store.Deduct(ctx, stock.Order{ID: "1", Buyer: fmt.Sprint(i), Lines: lines})) }()
		}
		err := receive(t, errs)
		assert.ErrorIs(t, err, stock.ErrUnavailable)
		assert.ErrorContains(t, err, "too many calls")
		leave()
		for range orders - 1 {
			assert.Error(t, receive(t, errs))
		}
	})
}

func TestFullRedisTakesNothing(t *testing.T) {
	t.Parallel()
	s := newShop(t, redistest.Start(t, redistest.Single), stock.Config{Shards: several, Journal: true})
	s.create(stock.Item{SKU: "tv", Units: 9})
	s.hold(orderOf("ann", "tv", 1))
	s.srv.OnEach(t, "CONFIG", "SET", "maxmemory", "1")
	for _, err := range []error{
		errOf(s.Deduct(s.ctx, orderOf("bob", "tv", 1))), errOf(s.Deduct(s.ctx, orderOf("bob", "tv", 8))),
		errOf(s.Confirm(s.ctx, "ann", "order")), errOf(s.Cancel(s.ctx, "ann", "order")),
		s.Adjust(s.ctx, stock.Adjustment{ID: "a", SKU: "tv", Delta: 1}), s.Create(s.ctx, stock.Item{SKU: "radio"}),
		s.CloseSale(s.ctx, "tv"),
	} {
		assert.ErrorIs(t, err, stock.ErrUnavailable)
	}
	assert.True(t, s.hold(orderOf("ann", "tv", 1)).Replayed)
	s.assertLevel("tv", 8, 1, 0)
	s.srv.OnEach(t, "CONFIG", "SET", "maxmemory", "0")
	assert.False(t, s.sell(orderOf("bob", "tv", 8)).Replayed)
}

func TestCloseFinishesRunningCallsAndRefusesLaterOnes(t *testing.T) {
	eachRealShop(t, stock.Config{Shards: 1}, func(t *testing.T, s *shop) {
		s.create(stock.Item{SKU: "tv", Units: 9})
		store, gate := s.gated()
		done := startDeduct(s.ctx, store, orderOf("ann", "tv", 1))
		gate.await()
		closed := make(chan error, 1)
		go func() { closed <- store.Close() }()
		waitUntil(t, "Close has begun", func() bool { return errors.Is(errOf(store.Level(s.ctx, "tv")), stock.ErrClosed) })
		gate.open()
		assert.NoError(t, receive(t, done).err)
		assert.NoError(t, receive(t, closed))

		errs := []error{
			errOf(store.Reserve(s.ctx, orderOf("bob", "tv", 1))), errOf(store.Cancel(s.ctx, "ann", "order")),
			store.Create(s.ctx, stock.Item{SKU: "radio"}), store.Delete(s.ctx, "tv"), store.CloseSale(s.ctx, "tv"),
		}
		for _, err := range store.SKUs(s.ctx) {
			errs = append(errs, err)
		}
		for _, err := range errs {
			assert.ErrorIs(t, err, stock.ErrClosed)
		}
		s.assertLevel("tv", 8, 0, 1)
	})
}
