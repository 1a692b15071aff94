package stock

import (
	"context"

	"github.com/shopcache/shopcache/stock/internal/journal"
	"github.com/shopcache/shopcache/stock/internal/record"
)

// The inner packages cannot import this one, so they have twins of its types. Each
// conversion copies its slices, which is also why a caller, or a handler that fails
// and gets its batch again, is free to change what it was given.

// convert maps a slice. It keeps nil as nil.
func convert[From, To any](all []From, one func(From) To) []To {
	if all == nil {
		return nil
	}
	converted := make([]To, len(all))
	for i := range all {
		converted[i] = one(all[i])
	}
	return converted
}

func innerLines(lines []Line) []record.Line {
	return convert(lines, func(l Line) record.Line { return record.Line(l) })
}

func publicLines(lines []record.Line) []Line {
	return convert(lines, func(l record.Line) Line { return Line(l) })
}

func convertLevels[To, From Level | record.Level](levels map[string]From) map[string]To {
	converted := make(map[string]To, len(levels))
	for sku, level := range levels {
		converted[sku] = To(level)
	}
	return converted
}

func publicReceipt(r record.Receipt, err error) (Receipt, error) {
	return Receipt{
		State: State(r.State), Lines: publicLines(r.Lines), Returned: publicLines(r.Returned),
		ExpiresAt: r.ExpiresAt, Replayed: r.Replayed, Payload: r.Payload, Backordered: publicLines(r.Backordered),
	}, publicError(err)
}

func publicEvent(e record.Event) Event {
	return Event{
		ID: e.ID, Kind: Kind(e.Kind), At: e.At, Buyer: e.Buyer, OrderID: e.OrderID,
		Lines: publicLines(e.Lines), Changes: convert(e.Changes, publicChange),
		ExpiresAt: e.ExpiresAt, RequestID: e.RequestID, Payload: e.Payload,
		Shard: e.Shard, Position: e.Position, Record: e.Record,
	}
}

func publicChange(c record.Change) Change { return Change{SKU: c.SKU, Level: Level(c.Level)} }

// innerHandler keeps nil as nil, for the journal to refuse.
func innerHandler(handle func(context.Context, []Event) error) journal.Handler {
	if handle == nil {
		return nil
	}
	return func(ctx context.Context, events []record.Event) error {
		return handle(ctx, convert(events, publicEvent))
	}
}

func innerBooks(books Books) journal.Books {
	inner := journal.Books{Consumer: books.Consumer}
	if books.Totals != nil {
		inner.Totals = func(ctx context.Context, shard int, position int64, skus []string) (map[string]record.Level, error) {
			levels, err := books.Totals(ctx, shard, position, skus)
			return convertLevels[record.Level](levels), err
		}
	}
	return inner
}

func publicDifference(d journal.Difference) Difference {
	return Difference{SKU: d.SKU, Redis: Level(d.Redis), Database: Level(d.Database), DeadLetters: d.DeadLetters, fixes: d.Fixes}
}

// innerDifference leaves out the levels, which are only for people to read.
func innerDifference(d Difference) journal.Difference {
	return journal.Difference{SKU: d.SKU, DeadLetters: d.DeadLetters, Fixes: d.fixes}
}
