package upgrade_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/stock"
	"github.com/shopcache/shopcache/stock/ledger"
)

// sale is what the buyers have been told.
type sale struct {
	refusals atomic.Int64 // by old instances

	mu     sync.Mutex
	orders map[string]stock.State // by buyer, each of whom has one order
	levels map[string]stock.Level
}

func (s *sale) note(buyer string, state stock.State, sku string, change stock.Level) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if buyer != "" {
		s.orders[buyer] = state
	}
	level := s.levels[sku]
	s.levels[sku] = stock.Level{Available: level.Available + change.Available, Held: level.Held + change.Held, Sold: level.Sold + change.Sold}
}

func orderOf(buyer, sku string, units int64) stock.Order {
	return stock.Order{Buyer: buyer, ID: "1", Lines: []stock.Line{{SKU: sku, Units: units}}}
}

// send repeats a call on any instance until one gives an answer. Only an old one may find the store unreadable.
func send[Args any](s *story, method string, args Args) string {
	for giveUp := time.Now().Add(patience); ; time.Sleep(time.Millisecond) {
		in := s.pick()
		answer := ask[string](in, "Sale."+method, args)
		switch {
		case answer == "ErrUnreadable" && in.old:
			s.sale.refusals.Add(1)
		case answer != "ErrUnavailable" && answer != "ErrOutcomeUnknown":
			return answer
		}
		if s.t.Failed() || time.Now().After(giveUp) {
			return answer
		}
	}
}

// expect sends a call twice at once, as an impatient buyer would.
func expect[Args any](s *story, want, method string, args Args) {
	together(2, func(int) { assert.Equal(s.t, want, send(s, method, args), "%s(%v)", method, args) })
}

// rush has eight buyers compete for five units, which the shards must fetch from each other.
func (s *story) rush(n int) {
	sku := fmt.Sprint("cake-", n)
	expect(s, "created", "Create", stock.Item{SKU: sku, Units: 4})
	expect(s, "adjusted", "Adjust", stock.Adjustment{ID: "delivery", SKU: sku, Delta: 1})
	s.sale.note("", "", sku, stock.Level{Available: 5})
	var sold atomic.Int64
	together(8, func(i int) {
		order := orderOf(fmt.Sprint(sku, "-buyer-", i), sku, 1)
		if answer := send(s, "Deduct", order); answer != "sold" {
			assert.Equal(s.t, "ErrInsufficient", answer)
			return
		}
		sold.Add(1)
		s.sale.note(order.Buyer, stock.Sold, sku, stock.Level{Available: -1, Sold: 1})
		assert.Equal(s.t, "sold", send(s, "Deduct", order))
	})
	assert.EqualValues(s.t, 5, sold.Load(), sku)
	expect(s, fmt.Sprint(stock.Level{Sold: 5}), "Level", sku)
}

// checkOut holds two loaves, which is the limit, and ends the hold in one of four ways.
func (s *story) checkOut(n int) {
	order := orderOf(fmt.Sprint("buyer-", n), "bread", 2)
	expect(s, "held", "Reserve", order)
	expect(s, "ErrBuyerLimit", "Deduct", stock.Order{Buyer: order.Buyer, ID: "2", Lines: order.Lines})
	switch n % 4 {
	case 0:
		s.sale.note(order.Buyer, stock.Held, "bread", stock.Level{Available: -2, Held: 2})
	case 1:
		expect(s, "cancelled", "Cancel", order)
		expect(s, "ErrCancelled", "Reserve", order)
		s.sale.note(order.Buyer, stock.Cancelled, "bread", stock.Level{})
	case 2:
		expect(s, "sold", "Confirm", order)
		s.sale.note(order.Buyer, stock.Sold, "bread", stock.Level{Available: -2, Sold: 2})
	case 3:
		expect(s, "sold", "Confirm", order)
		expect(s, "sold", "Return", refundOf(order.Buyer))
		s.sale.note(order.Buyer, stock.Sold, "bread", stock.Level{Available: -1, Sold: 1})
	}
}

func refundOf(buyer string) stock.Return {
	return stock.Return{ID: "stale", Buyer: buyer, OrderID: "1", Lines: []stock.Line{{SKU: "bread", Units: 1}}, Restock: true}
}

// resendFirstCalls repeats calls that the first release has answered, and pays for one of its holds.
func (s *story) resendFirstCalls() {
	expect(s, "adjusted", "Adjust", stock.Adjustment{ID: "delivery", SKU: "cake-1", Delta: 1})
	expect(s, "sold", "Reserve", orderOf("buyer-2", "bread", 2))
	expect(s, "sold", "Return", refundOf("buyer-3"))
	expect(s, "sold", "Confirm", orderOf("buyer-4", "bread", 2))
	s.sale.note("buyer-4", stock.Sold, "bread", stock.Level{Held: -2, Sold: 2})
}

func (s *story) importEvents() {
	require.NoError(s.t, ledger.Import(s.t.Context(), s.db, "shop", func(yield func(string, error) bool) {
		rows, err := s.db.QueryContext(s.t.Context(), "SELECT record FROM events ORDER BY position, id")
		require.NoError(s.t, err)
		defer func() { _ = rows.Close() }()
		for rows.Next() {
			var record string
			if err := rows.Scan(&record); !yield(record, err) {
				return
			}
		}
		require.NoError(s.t, rows.Err())
	}))
}

var ledgerConfig = ledger.Config{Stock: stock.Config{Name: "shop", RedisTimeout: patience}}

func (s *story) openLedger() *ledger.Ledger {
	books, err := ledger.Open(s.t.Context(), s.client, s.db, ledgerConfig)
	require.NoError(s.t, err)
	s.t.Cleanup(func() { assert.NoError(s.t, books.Close()) })
	return books
}

// checkBooks compares Redis and the database with what the buyers were told. Nothing may be selling.
func (s *story) checkBooks(books *ledger.Ledger) {
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	differences, err := books.Reconcile(ctx)
	require.NoError(s.t, err)
	require.Empty(s.t, differences)
	for sku, want := range s.sale.levels {
		inRedis, err := books.Store().Level(ctx, sku)
		require.NoError(s.t, err)
		booked, err := books.Level(ctx, sku)
		require.NoError(s.t, err)
		require.Equal(s.t, []stock.Level{want, want}, []stock.Level{inRedis, booked}, sku)
	}
	for buyer, want := range s.sale.orders {
		receipt, err := books.Store().Lookup(ctx, buyer, "1")
		require.NoError(s.t, err, buyer)
		require.Equal(s.t, want, receipt.State, buyer)
	}
}
