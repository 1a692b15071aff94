package stock_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/stock"
)

// request lends strings over buffers that it reuses when it ends, as Fiber does.
type request struct{ buffers [][]byte }

func (r *request) lend(text string) string {
	buffer := []byte(text)
	r.buffers = append(r.buffers, buffer)
	return unsafe.String(&buffer[0], len(buffer))
}

func (r *request) end() {
	for _, buffer := range r.buffers {
		for i := range buffer {
			buffer[i] = 'z'
		}
	}
}

func TestResultsShareNoMemoryWithArguments(t *testing.T) {
	eachShop(t, stock.Config{}, func(t *testing.T, s *shop) {
		var r request
		beforeCreate := errOf(s.Deduct(s.ctx, orderOf("ann", r.lend("radio"), 1)))
		s.create(stock.Item{SKU: "tv", Units: 2}, stock.Item{SKU: "lamp"})
		receipt := s.sell(orderOf(r.lend("ann"), r.lend("tv"), 2))
		levels, err := s.Levels(s.ctx, []string{r.lend("tv")})
		require.NoError(t, err)
		unknown := []error{
			beforeCreate, errOf(s.Level(s.ctx, r.lend("radio"))), errOf(s.Rules(s.ctx, r.lend("radio"))),
			errOf(s.Deduct(s.ctx, orderOf("bob", r.lend("radio"), 1))),
		}
		short := []error{
			errOf(s.Deduct(s.ctx, orderOf("bob", r.lend("tv"), 1))),
			s.Adjust(s.ctx, stock.Adjustment{ID: "a", SKU: r.lend("tv"), Delta: -1}),
		}
		require.ErrorIs(t, s.Adjust(s.ctx, stock.Adjustment{ID: "a", SKU: r.lend("lamp"), Delta: -1}), stock.ErrInsufficient)
		r.end()

		assert.Equal(t, linesOf("tv", 2), receipt.Lines)
		assert.Equal(t, []string{"tv"}, slices.Collect(maps.Keys(levels)))
		for _, err := range unknown {
			assert.Equal(t, "radio", refusalIn(t, err, stock.ErrUnknownSKU).SKU)
		}
		for _, err := range short {
			assert.Equal(t, "tv", refusalIn(t, err, stock.ErrInsufficient).SKU)
		}
		waitUntil(t, "both are remembered as sold out", func() bool { return s.SoldOut("tv") && s.SoldOut("lamp") })
	})
}

func TestCommandThatOutlivesItsCallerKeepsItsArguments(t *testing.T) {
	eachRealShop(t, stock.Config{Shards: 1, Journal: true}, func(t *testing.T, s *shop) {
		s.create(stock.Item{SKU: "tv", Units: 9})
		abandon := func(word string, call func(context.Context, *stock.Store, *request) error) {
			gate := newGate(t)
			store := s.tapped(func(tr trip, send func()) error {
				if tr.mentions(word) {
					gate.pass()
				}
				send()
				return nil
			})
			var r request
			ctx, leave := context.WithCancel(s.ctx)
			done := make(chan error, 1)
			go func() { done <- call(ctx, store, &r) }()
			gate.await()
			leave()
			require.ErrorIs(t, receive(t, done), stock.ErrOutcomeUnknown)
			r.end()
			gate.open()
		}
		require.NoError(t, s.AddConsumer(s.ctx, "db")) // so that Redis has the script
		abandon("mail", func(ctx context.Context, store *stock.Store, r *request) error {
			return store.AddConsumer(ctx, r.lend("mail"))
		})
		abandon("delivery", func(ctx context.Context, store *stock.Store, r *request) error {
			return store.Adjust(ctx, stock.Adjustment{ID: r.lend("delivery"), SKU: r.lend("tv"), Delta: 1})
		})

		var consumers []stock.Consumer
		waitUntil(t, "both commands have arrived", func() bool {
			consumers, _ = s.Consumers(s.ctx)
			return len(consumers) == 2 && s.level("tv").Available == 10
		})
		assert.Equal(t, "mail", consumers[1].Name)
		var db ledgerDB
		go func() { _ = s.Relay(s.ctx, "db", db.record) }()
		waitUntil(t, "the adjustment is relayed", func() bool { return len(db.all(stock.KindAdjusted)) == 1 })
		adjusted := db.all(stock.KindAdjusted)[0]
		assert.Equal(t, "delivery", adjusted.RequestID)
		assert.Equal(t, linesOf("tv", 1), adjusted.Lines)
	})
}

func TestStoreKeepsItsOwnName(t *testing.T) {
	eachRealShop(t, stock.Config{Shards: 1}, func(_ *testing.T, s *shop) {
		var r request
		cfg := s.cfg
		cfg.Name = r.lend(cfg.Name)
		store := s.open(s.client, cfg)
		r.end()
		s.create(stock.Item{SKU: "tv", Units: 1})
		s.ok(store.Deduct(s.ctx, orderOf("ann", "tv", 1)))
	})
}

func TestReconcileKeepsNothingOfItsCaller(t *testing.T) {
	t.Parallel()
	s := ledgerOpen(t, redistest.Start(t, redistest.Single), stock.Config{Shards: several})
	s.create("cake", 90)
	s.sellCakes(10)
	s.feed()
	books, reused := s.db.books(), map[string]stock.Level{}
	books.Totals = func(ctx context.Context, shard int, position int64, skus []string) (map[string]stock.Level, error) {
		totals, err := s.db.books().Totals(ctx, shard, position, skus)
		clear(reused)
		maps.Copy(reused, totals)
		return reused, err
	}
	spare := []string{"mine"}
	differences, err := s.Reconcile(s.ctx, books, spare[:0]...)
	require.NoError(t, err)
	assert.Empty(t, differences)
	assert.Equal(t, []string{"mine"}, spare)

	var r request
	books.Totals = func(context.Context, int, int64, []string) (map[string]stock.Level, error) {
		return map[string]stock.Level{}, nil
	}
	differences, err = s.Reconcile(s.ctx, books, r.lend("cake"))
	r.end()
	require.NoError(t, err)
	require.Len(t, differences, 1)
	assert.Equal(t, "cake", differences[0].SKU)
}

func TestRestoreReadsRecordsFromAReusedBuffer(t *testing.T) {
	t.Parallel()
	s := ledgerOpen(t, redistest.Start(t, redistest.Single), stock.Config{Shards: 1})
	s.create("cake", 9)
	s.sellCakes(2)
	stop := s.feed()
	s.agree("cake", stock.Level{Available: 7, Sold: 2})
	require.ErrorIs(t, stop(), context.Canceled)
	s.srv.OnEach(t, "FLUSHALL")
	_, err := s.Restore(s.ctx, func(yield func(string, error) bool) {
		for record, err := range s.db.records {
			var row request
			more := yield(row.lend(record), err)
			row.end()
			if !more {
				return
			}
		}
	})
	require.NoError(t, err)
	assert.EqualValues(t, 7, s.sellOut("cake"))
}

func TestHandlerCannotChangeTheNextDelivery(t *testing.T) {
	t.Parallel()
	s := ledgerOpen(t, redistest.Start(t, redistest.Single), stock.Config{Shards: 1})
	s.create("cake", 9)
	s.sellCakes(1)
	var spoiled atomic.Bool
	s.relay(s.Store, "db", func(ctx context.Context, events []stock.Event) error {
		if spoiled.Swap(true) {
			return s.db.record(ctx, events)
		}
		events[0].Lines[0].Units, events[0].Changes[0].Available = 0, 0
		return stock.BadEvent(events[1], errors.New("refused by the test"))
	})
	s.await("the rest of the batch", func() bool { return len(s.db.all()) == 1 })
	assert.Equal(t, linesOf("cake", 9), s.db.all()[0].Lines)
	assert.Equal(t, stock.Level{Available: 9}, s.db.level("cake"))
}
