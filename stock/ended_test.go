package stock_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/stock"
)

func TestEndedContextIsNoOutage(t *testing.T) {
	eachRealShop(t, stock.Config{Journal: true}, func(t *testing.T, s *shop) {
		s.create(stock.Item{SKU: "tv", Units: 9})
		ctx, cancel := context.WithDeadline(s.ctx, time.Now())
		defer cancel()
		var db ledgerDB
		for _, store := range []*stock.Store{s.Store, s.instance()} {
			for i, err := range []error{
				errOf(store.Deduct(ctx, orderOf("ann", "tv", 1))), errOf(store.Cancel(ctx, "ann", "order")),
				errOf(store.Lookup(ctx, "ann", "order")), errOf(store.Level(ctx, "tv")), errOf(store.Rules(ctx, "tv")),
				store.Create(ctx, stock.Item{SKU: "lamp"}), store.Adjust(ctx, stock.Adjustment{ID: "a", SKU: "tv", Delta: 1}),
				store.CloseSale(ctx, "tv"), store.Delete(ctx, "tv"), errOf(store.Settle(ctx, "tv", 0)),
				store.AddConsumer(ctx, "db"), errOf(store.Consumers(ctx)), store.Relay(ctx, "db", db.record),
				errOf(store.Reconcile(ctx, db.books())), errOf(store.Restore(ctx, db.records)),
			} {
				assert.ErrorIs(t, err, context.DeadlineExceeded, "call %d", i)
				assert.NotErrorIs(t, err, stock.ErrUnavailable, "call %d", i)
				assert.NotErrorIs(t, err, stock.ErrOutcomeUnknown, "call %d", i)
			}
		}
		s.assertLevel("tv", 9, 0, 0)
	})
}

func TestCloseDuringALongCallIsErrClosed(t *testing.T) {
	t.Parallel()
	srv := redistest.Start(t, redistest.Single)
	stuckBooks := func(gate *gate) stock.Books {
		return stock.Books{Consumer: "db", Totals: func(ctx context.Context, _ int, _ int64, _ []string) (map[string]stock.Level, error) {
			gate.arrived <- struct{}{}
			<-ctx.Done()
			return nil, ctx.Err()
		}}
	}
	// Each call stops at a gate: in a round trip that mentions the text, or else in the books.
	for name, c := range map[string]struct {
		text string
		call func(*shop, *stock.Store, *gate) error
	}{
		"Reconcile, for the consumer": {"HGETALL\n", func(s *shop, store *stock.Store, _ *gate) error {
			return errOf(store.Reconcile(s.ctx, new(ledgerDB).books()))
		}},
		"Reconcile, for the books": {"nothing", func(s *shop, store *stock.Store, gate *gate) error {
			go func() { _ = s.Relay(s.ctx, "db", new(ledgerDB).record) }()
			return errOf(store.Reconcile(s.ctx, stuckBooks(gate)))
		}},
		"Settle": {"MGET\n", func(s *shop, store *stock.Store, _ *gate) error { return errOf(store.Settle(s.ctx, "tv", 0)) }},
		"ReplayDeadLetters": {"}:dead:db", func(s *shop, store *stock.Store, _ *gate) error {
			return errOf(store.ReplayDeadLetters(s.ctx, "db", new(ledgerDB).record))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			s, gate := newShop(t, srv, stock.Config{Shards: 1, Journal: true}), newGate(t)
			s.create(stock.Item{SKU: "tv", Units: 9})
			store := s.tapped(func(tr trip, send func()) error {
				if tr.mentions(c.text) {
					gate.pass()
				}
				send()
				return nil
			})
			done, closed := make(chan error, 1), make(chan error, 1)
			go func() { done <- c.call(s, store, gate) }()
			gate.await()
			go func() { closed <- store.Close() }()
			err := receive(t, done)
			gate.open()
			assert.ErrorIs(t, err, stock.ErrClosed)
			assert.NotErrorIs(t, err, stock.ErrUnavailable)
			assert.NoError(t, receive(t, closed))
		})
	}
}

func TestCloseEndsAListing(t *testing.T) {
	eachRealShop(t, stock.Config{Shards: 1}, func(t *testing.T, s *shop) {
		s.create(stock.Item{SKU: "tv"}, stock.Item{SKU: "lamp"})
		var last error
		for _, last = range s.SKUs(s.ctx) {
			require.NoError(t, s.Close())
		}
		assert.ErrorIs(t, last, stock.ErrClosed)
	})
}
