package ledger_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/examples/dbtest"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/stock"
	"github.com/shopcache/shopcache/stock/ledger"
)

func refund(id string, units int64) stock.Return {
	return stock.Return{ID: id, Buyer: "ann", OrderID: "1", Lines: cakes("ann", units).Lines, Restock: true}
}

func (s *shop) ok(receipt stock.Receipt, err error) stock.Receipt {
	s.t.Helper()
	require.NoError(s.t, err)
	return receipt
}

func failure(_ stock.Receipt, err error) error { return err }

// awaitOblivion waits until Redis has no order and no return.
func (s *shop) awaitOblivion() {
	s.t.Helper()
	s.await("Redis has forgotten the orders", func() bool {
		keys := strings.Join(s.redis.Keys(s.t, "stock:shop:"), " ")
		return !strings.Contains(keys, "}:o:") && !strings.Contains(keys, "}:r:")
	})
}

func (s *shop) expectLevel(l *ledger.Ledger, want stock.Level) {
	s.t.Helper()
	assert.Empty(s.t, s.reconcile(l))
	level, err := l.Store().Level(s.t.Context(), "cake")
	require.NoError(s.t, err)
	assert.Equal(s.t, want, level)
}

func TestAnOrderOfAnyAgeIsAsOnTheFirstDay(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, d dbtest.Database) {
		s, ctx := newShop(t, d), t.Context()
		s.cfg.Stock.Retention = brief
		l := s.open()
		store := l.Store()
		require.NoError(t, store.Create(ctx, stock.Item{SKU: "cake", Units: 10, PerBuyer: 3}, stock.Item{SKU: "tea", Units: 1, PerBuyer: 1}))
		s.ok(store.Deduct(ctx, cakes("bob", 2)))
		s.ok(store.Reserve(ctx, stock.Order{ID: "1", Buyer: "ann", Lines: []stock.Line{{SKU: "tea", Units: 1}}}))
		s.awaitCompaction()
		s.ok(store.Amend(ctx, stock.Amendment{ID: "a", Buyer: "ann", OrderID: "1", Lines: cakes("ann", 3).Lines}))
		s.awaitCompaction()
		s.ok(store.Confirm(ctx, "ann", "1"))
		s.awaitOblivion()

		assert.Equal(t, stock.Receipt{State: stock.Sold, Lines: cakes("ann", 3).Lines}, s.ok(store.Lookup(ctx, "ann", "1")))
		require.ErrorIs(t, failure(store.Lookup(ctx, "cy", "1")), stock.ErrUnknownOrder)
		require.ErrorIs(t, failure(store.Cancel(ctx, "cy", "1")), stock.ErrUnknownOrder)
		require.ErrorIs(t, failure(store.Cancel(ctx, "ann", "1")), stock.ErrConfirmed)
		require.ErrorIs(t, failure(store.Return(ctx, refund("r", 50))), stock.ErrReturnLimit)
		assert.False(t, s.ok(store.Cancel(ctx, "bob", "1")).Replayed)
		assert.False(t, s.ok(store.Return(ctx, refund("r", 1))).Replayed)
		s.awaitOblivion()

		s.ok(store.Return(ctx, refund("s", 1)))
		assert.True(t, s.ok(store.Return(ctx, refund("r", 1))).Replayed)
		assert.True(t, s.ok(store.Cancel(ctx, "bob", "1")).Replayed)
		require.ErrorIs(t, failure(store.Return(ctx, refund("r", 2))), stock.ErrConflict)
		require.ErrorIs(t, failure(store.Return(ctx, refund("t", 2))), stock.ErrReturnLimit)
		s.expectLevel(l, stock.Level{Available: 9, Sold: 1})

		s.awaitCompaction()
		s.wipe()
		s.await("the restore", func() bool { return l.Stats().Restores > 0 })
		s.expectLevel(l, stock.Level{Available: 9, Sold: 1})
		s.ok(store.Deduct(ctx, stock.Order{ID: "2", Buyer: "ann", Lines: append(cakes("ann", 2).Lines, stock.Line{SKU: "tea", Units: 1})}))
		require.ErrorIs(t, failure(store.Deduct(ctx, stock.Order{ID: "3", Buyer: "ann", Lines: cakes("ann", 1).Lines})), stock.ErrBuyerLimit)
	})
}

func TestAnAdjustmentCountsOnceForEver(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, d dbtest.Database) {
		s, ctx := newShop(t, d), t.Context()
		s.cfg.Stock.Retention = brief
		l := s.stock(s.open())
		store, delivery := l.Store(), stock.Adjustment{ID: "lorry", SKU: "cake", Delta: 5}
		require.NoError(t, store.Adjust(ctx, delivery))
		for _, key := range s.redis.Keys(t, "stock:shop:") {
			if strings.Contains(key, "}:a:") {
				s.redis.OnEach(t, "DEL", key) // as the sweeper does in time
			}
		}
		require.NoError(t, store.Adjust(ctx, delivery))
		require.ErrorIs(t, store.Adjust(ctx, stock.Adjustment{ID: "lorry", SKU: "cake", Delta: 6}), stock.ErrConflict)
		s.expectLevel(l, stock.Level{Available: stocked + 5})

		require.NoError(t, store.Delete(ctx, "cake"))
		require.ErrorIs(t, store.Adjust(ctx, delivery), stock.ErrUnknownSKU)
	})
}

func TestTheLedgerDoesNotGuessWhatItHasNotBooked(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, d dbtest.Database) {
		s, ctx := newShop(t, d), t.Context()
		var down atomic.Bool
		s.cfg.Stock.Retention = brief
		s.cfg.OnEvents = func(context.Context, *sql.Tx, []stock.Event) error {
			if down.Load() {
				return errors.New("down for the test")
			}
			return nil
		}
		l := s.stock(s.open())
		down.Store(true)
		s.ok(l.Store().Deduct(ctx, cakes("ann", 2)))
		s.awaitOblivion()

		impatient, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
		defer cancel()
		require.ErrorIs(t, failure(l.Store().Cancel(impatient, "ann", "1")), context.DeadlineExceeded)
		down.Store(false)
		s.ok(l.Store().Return(ctx, refund("r", 1)))
		s.expectLevel(l, stock.Level{Available: stocked - 1, Sold: 1})
	})
}

func TestWithoutItsDatabaseALedgerSellsAndDoesNotGuess(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, d dbtest.Database) {
		s, ctx, pool := newShop(t, d), t.Context(), d.Open(t)
		l := s.stock(s.openOn(s.redis.Client(t), pool))
		s.reconcile(l)
		require.NoError(t, pool.Close())
		require.ErrorIs(t, failure(l.Store().Lookup(ctx, "ann", "1")), stock.ErrUnavailable)
		require.ErrorIs(t, failure(l.Store().Cancel(ctx, "ann", "1")), stock.ErrUnavailable)
		s.ok(l.Store().Deduct(ctx, cakes("ann", 2)))
		s.ok(l.Store().Return(ctx, refund("r", 1)))
		s.open() // it books what is left, which Close would wait for
	})
}

// A refund is decided on what the books say, and stalls. Another takes the last unit
// back, and Redis forgets the order again, so that it looks as it did before.
func TestAStalledLateReturnIsDecidedAgain(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, d dbtest.Database) {
		s, ctx := newShop(t, d), t.Context()
		s.cfg.Stock.Retention = brief
		arrived, resume := make(chan struct{}), make(chan struct{})
		stall := sync.OnceFunc(func() { close(arrived); <-resume })
		slow := s.openOn(redistest.Tap(s.redis.Client(t), func(_ context.Context, cmds [][]string, send func()) error {
			if strings.Contains(fmt.Sprint(cmds), "revived=1") {
				stall()
			}
			send()
			return nil
		}), d.Open(t))
		l := s.stock(s.open())
		s.ok(l.Store().Deduct(ctx, cakes("ann", 1)))
		s.awaitOblivion()

		done := make(chan error, 1)
		go func() { done <- failure(slow.Store().Return(ctx, refund("slow", 1))) }()
		<-arrived
		s.ok(l.Store().Return(ctx, refund("quick", 1)))
		s.awaitOblivion()
		close(resume)
		require.ErrorIs(t, <-done, stock.ErrReturnLimit)
		s.expectLevel(l, stock.Level{Available: stocked})
	})
}

// The sale is past Retention but not compacted, as when another consumer lags.
func TestARestoreCountsTheSaleOfALateReturnOnce(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, d dbtest.Database) {
		s, ctx := newShop(t, d), t.Context()
		s.cfg.Stock.Retention = brief
		first := s.open()
		require.NoError(t, first.Store().AddConsumer(ctx, "slow"))
		s.ok(s.stock(first).Store().Deduct(ctx, cakes("ann", 3)))
		s.awaitOblivion()
		require.NoError(t, first.Close())

		s.cfg.Stock.Retention = time.Hour
		second := s.open()
		s.ok(second.Store().Return(ctx, refund("r", 1)))
		s.reconcile(second)
		require.NoError(t, second.Close())
		s.wipe()
		s.expectLevel(s.open(), stock.Level{Available: stocked - 2, Sold: 2})
	})
}

func TestAPinnedHoldCannotBeAmended(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, d dbtest.Database) {
		s, ctx := newShop(t, d), t.Context()
		l := s.stock(s.open())
		s.ok(l.Store().Reserve(ctx, cakes("ann", 2)))
		require.NoError(t, s.db.Transact(ctx, nil, func(tx *sql.Tx) error {
			if err := l.ConfirmTx(ctx, tx, "ann", "1"); err != nil {
				return err
			}
			_, err := l.Store().Amend(ctx, stock.Amendment{ID: "a", Buyer: "ann", OrderID: "1", Lines: cakes("ann", 5).Lines})
			assert.ErrorIs(t, err, stock.ErrConflict)
			return nil
		}))
		s.await("the sale", func() bool { return s.ok(l.Store().Lookup(ctx, "ann", "1")).State == stock.Sold })
		s.expectLevel(l, stock.Level{Available: stocked - 2, Sold: 2})
	})
}
