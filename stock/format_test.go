package stock_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/stock"
)

// formatOdd is a SKU, a buyer, and the ID of an order, a return and an adjustment.
const formatOdd = "é {a}:b,c*%+\x00\xff\n"

var formatLevels = map[string]stock.Level{
	"bun":     {Available: 32, Held: 2, Sold: 2},
	"tart":    {Available: 8, Held: 1}, // seven are in transit
	"again":   {Available: 4},          // deleted, and created again
	"closed":  {Available: 3},
	"later":   {Available: 3},
	formatOdd: {Available: 999_999_999_983, Sold: 7},
}

// formatLoad writes testdata/format_v1.txt to Redis under a new name, and opens it.
func formatLoad(t *testing.T, srv *redistest.Server) *stock.Store {
	t.Helper()
	dump, err := os.ReadFile("testdata/format_v1.txt")
	require.NoError(t, err)
	client, name := srv.Client(t), redistest.Name(t)
	var head []string // the command, the key, and perhaps "expires"
	for line := range strings.Lines(string(dump)) {
		if !strings.HasPrefix(line, "\t") {
			head = strings.Fields(line)
			continue
		}
		var args []string
		for rest := strings.NewReader(strings.TrimSpace(line)); rest.Len() > 0; {
			var arg string
			_, err := fmt.Fscanf(rest, "%q", &arg)
			require.NoError(t, err, line)
			args = append(args, arg)
			_, _ = rest.ReadByte() // the space between two
		}
		if len(head) == 3 {
			args = append(args, "EX", "3600")
		}
		key := strings.Replace(head[1], "pinned", name, 1)
		require.NoError(t, client.Do(t.Context(), client.B().Arbitrary(head[0]).Keys(key).Args(args...).Build()).Error(), line)
	}
	s, err := stock.New(client, stock.Config{Name: name, RedisTimeout: time.Minute})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, s.Close()) })
	return s
}

func formatLine(sku string, units int64) []stock.Line { return []stock.Line{{SKU: sku, Units: units}} }

func formatPair(sku string, units int64, other string, otherUnits int64) []stock.Line {
	return append(formatLine(sku, units), formatLine(other, otherUnits)...)
}

// formatAssertLevels checks every SKU. Those not in changed must be as they were stored.
func formatAssertLevels(t *testing.T, s *stock.Store, changed map[string]stock.Level) {
	t.Helper()
	var skus []string
	for sku, err := range s.SKUs(t.Context()) {
		require.NoError(t, err)
		skus = append(skus, sku)
	}
	assert.Len(t, skus, len(formatLevels))
	levels, err := s.Levels(t.Context(), append(skus, "gone"))
	require.NoError(t, err)
	assert.Len(t, levels, len(formatLevels))
	for sku, want := range formatLevels {
		if level, ok := changed[sku]; ok {
			want = level
		}
		assert.Equal(t, want, levels[sku], "SKU %q", sku)
	}
}

func TestFormatV1Replays(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		s, ctx := formatLoad(t, srv), t.Context()
		for _, c := range []struct {
			buyer, id string
			want      stock.Receipt
			err       error
		}{
			{"ann", "sold", stock.Receipt{
				State: stock.Sold, Lines: formatPair("bun", 3, formatOdd, 2), Returned: formatPair("bun", 1, formatOdd, 1),
			}, nil},
			{"bob", "held", stock.Receipt{State: stock.Held, Lines: formatPair("bun", 2, "tart", 1), ExpiresAt: time.UnixMilli(11262635400676)}, nil},
			{formatOdd, formatOdd, stock.Receipt{State: stock.Sold, Lines: formatLine(formatOdd, 5)}, nil},
			{"ed", "orphan", stock.Receipt{State: stock.Sold, Lines: formatPair("again", 2, "gone", 1)}, nil},
			{"cy", "cancelled", stock.Receipt{State: stock.Cancelled, Lines: formatLine("bun", 4)}, stock.ErrCancelled},
			{"cy", "undone", stock.Receipt{State: stock.Cancelled, Lines: formatLine("bun", 1)}, stock.ErrCancelled},
			{"di", "marker", stock.Receipt{State: stock.Cancelled}, stock.ErrCancelled},
			{"di", "expired", stock.Receipt{State: stock.Expired, Lines: formatLine("bun", 1), ExpiresAt: time.UnixMilli(1798231800685)}, stock.ErrExpired},
		} {
			order := stock.Order{Buyer: c.buyer, ID: c.id, Lines: c.want.Lines}
			if order.Lines == nil {
				order.Lines = formatLine("bun", 1)
			}
			got, err := s.Reserve(ctx, order)
			c.want.Replayed = true
			assert.ErrorIs(t, err, c.err, "order %q", c.id)
			assert.Equal(t, c.want, got, "order %q", c.id)
		}
		_, err := s.Cancel(ctx, formatOdd, formatOdd)
		assert.ErrorIs(t, err, stock.ErrConfirmed)

		for _, request := range []stock.Return{
			{ID: "restocked", Buyer: "ann", OrderID: "sold", Lines: formatLine("bun", 1), Restock: true},
			{ID: formatOdd, Buyer: "ann", OrderID: "sold", Lines: formatLine(formatOdd, 1)},
		} {
			got, err := s.Return(ctx, request)
			assert.NoError(t, err)
			assert.True(t, got.Replayed)
		}
		assert.NoError(t, s.Adjust(ctx, stock.Adjustment{ID: "delivery", SKU: "bun", Delta: 6}))
		assert.NoError(t, s.Adjust(ctx, stock.Adjustment{ID: formatOdd, SKU: formatOdd, Delta: -10}))
		assert.NoError(t, s.Create(ctx, stock.Item{SKU: "bun", Units: 30, PerBuyer: 5}))
		assert.ErrorIs(t, s.Create(ctx, stock.Item{SKU: "again", Units: 6}), stock.ErrConflict)
		formatAssertLevels(t, s, nil)
	})
}

func TestFormatV1KeepsItsRules(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		s, ctx := formatLoad(t, srv), t.Context()
		rules, err := s.Rules(ctx, "later")
		require.NoError(t, err)
		year := func(y int) time.Time { return time.Date(y, 1, 1, 0, 0, 0, 0, time.UTC).Local() }
		assert.Equal(t, stock.Rules{PerBuyer: 1, Opens: year(2300), Closes: year(2301), OrdersPerSecond: 50}, rules)

		for sku, want := range map[string]error{"later": stock.ErrNotOnSale, "closed": stock.ErrNotOnSale, "gone": stock.ErrUnknownSKU} {
			_, err := s.Deduct(ctx, stock.Order{Buyer: "ann", ID: "new", Lines: formatLine(sku, 1)})
			assert.ErrorIs(t, err, want, sku)
		}
		for buyer, left := range map[string]int64{"ann": 2, "bob": 2, "cy": 4, "di": 4} {
			_, err := s.Deduct(ctx, stock.Order{Buyer: buyer, ID: "new", Lines: formatLine("bun", 5)})
			assert.Equal(t, &stock.RefusalError{Reason: stock.ErrBuyerLimit, SKU: "bun", Requested: 5, Left: left, Limit: 4}, err, buyer)
		}
		_, err = s.Return(ctx, stock.Return{ID: "new", Buyer: "ann", OrderID: "sold", Lines: formatLine("bun", 3)})
		assert.ErrorIs(t, err, stock.ErrReturnLimit)
		assert.ErrorIs(t, s.Delete(ctx, "tart"), stock.ErrHeld)
		formatAssertLevels(t, s, nil)
	})
}

func TestFormatV1SellsWhatIsLeft(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		s, ctx := formatLoad(t, srv), t.Context()
		_, err := s.Confirm(ctx, "bob", "held")
		require.NoError(t, err)
		_, err = s.Cancel(ctx, "ed", "orphan") // its SKUs were deleted, so no units come back
		require.NoError(t, err)

		soldOut := map[string]stock.Level{}
		for sku, level := range formatLevels {
			require.NoError(t, s.SetRules(ctx, sku, stock.Rules{}))
			_, err := s.Deduct(ctx, stock.Order{Buyer: "ann", ID: "all " + sku, Lines: formatLine(sku, level.Available)})
			assert.NoError(t, err, "SKU %q", sku)
			_, err = s.Deduct(ctx, stock.Order{Buyer: "di", ID: "more", Lines: formatLine(sku, 1)})
			assert.ErrorIs(t, err, stock.ErrInsufficient, "SKU %q", sku)
			soldOut[sku] = stock.Level{Sold: level.Available + level.Held + level.Sold}
		}
		formatAssertLevels(t, s, soldOut)

		require.NoError(t, s.Recreate(ctx, stock.Item{SKU: "gone", Units: 9}))
		_, err = s.Deduct(ctx, stock.Order{Buyer: "ann", ID: "anew", Lines: formatLine("gone", 9)})
		assert.NoError(t, err)
	})
}

func TestFormatV1JournalAddsUpToTheLevels(t *testing.T) {
	t.Parallel()
	const stored = 37 // events in the fixture
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		s := formatLoad(t, srv)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		batches, done := make(chan []stock.Event), make(chan error, 1)
		go func() {
			done <- s.Relay(ctx, "books", func(ctx context.Context, events []stock.Event) error {
				select {
				case batches <- events:
				case <-ctx.Done():
				}
				return ctx.Err()
			})
		}()
		events := map[string]stock.Event{}
		for len(events) < stored {
			select {
			case batch := <-batches:
				for _, event := range batch {
					events[event.ID] = event
				}
			case err := <-done:
				t.Fatalf("Relay ended after %d events: %v", len(events), err)
			}
		}
		cancel()
		assert.ErrorIs(t, <-done, context.Canceled)

		sums := map[string]stock.Level{}
		for _, event := range events {
			for _, c := range event.Changes {
				sum := sums[c.SKU]
				sums[c.SKU] = stock.Level{Available: sum.Available + c.Available, Held: sum.Held + c.Held, Sold: sum.Sold + c.Sold}
			}
		}
		assert.Zero(t, sums["gone"])
		delete(sums, "gone")
		assert.Equal(t, formatLevels, sums)
		assert.Equal(t, "v1 KOIOLG5KRZEVDD5G1 3 1 1 1798231800692615 1798231800692 bun adjusted 6 delivery",
			events["KOIOLG5KRZEVDD5G1-1-1798231800692615"].Record)
	})
}
