package restore

import (
	"context"
	"iter"

	"github.com/shopcache/shopcache/stock/internal/order"
	"github.com/shopcache/shopcache/stock/internal/record"
)

// Books is the database from which a store is restored.
type Books interface {
	// Identity names the store that it knows. It is zero if there is none.
	Identity(ctx context.Context) (record.Identity, error)
	// Read returns the past, as of a Redis time in milliseconds. Of the shards that are not
	// listed, it may leave out the buyers' counts, the orders and the dead letters.
	Read(ctx context.Context, shards []int, now int64) (Past, error)
}

// Past is what a database has of a store.
type Past struct {
	// Summaries stand for each shard's older events, by its index.
	Summaries map[int]*Summary
	// Records are the later events, by position.
	Records iter.Seq2[string, error]
	// DeadLetters are among those events or the older ones, and must be delivered again.
	DeadLetters []record.Event
	// Sales are the committed verdicts of ConfirmTx, whose events may be missing. They
	// must have been read before the events, since one is deleted once its event is booked.
	Sales []order.Verdict
}

// Records is the Books of a database that keeps every event.
type Records iter.Seq2[string, error]

// Identity reads the first record.
func (records Records) Identity(context.Context) (record.Identity, error) {
	for raw, err := range records {
		e, err := parseRecord(raw, err)
		return e.Store, err
	}
	return record.Identity{}, nil
}

// Read returns all the records.
func (records Records) Read(context.Context, []int, int64) (Past, error) {
	return Past{Records: iter.Seq2[string, error](records)}, nil
}
