package ledger

import (
	"context"
	"database/sql"
	"fmt"
	"iter"
	"strings"

	"github.com/shopcache/shopcache/stock"
	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/ledger/internal/books"
)

// importBatch is the most events in one transaction.
const importBatch = 1000

// Import starts the books of the store with this name from what a Relay of your own has
// stored. Stop that Relay, call Import, and then [Open]. If its consumer had another name than
// [Consumer], remove that once Open has returned, or it holds the journal up.
//
// records is as for [stock.Store.Restore]. If db has one connection, it must not hold that
// while it yields. OnEvents does not get these events.
//
// Any number of instances may call Import at every start. One that was cut short goes on.
// If the Relay has stored more since, Open returns stock.ErrInvalid, and the next Import brings
// the rest. Once an Open has succeeded, Import reads only the first record. With no records it
// imports nothing. Records of another store than the books' are stock.ErrConflict.
func Import(ctx context.Context, db *sql.DB, name string, records iter.Seq2[string, error]) error {
	if records == nil {
		return fault.Invalid("the records are nil")
	}
	b, err := openBooks(ctx, db, name)
	if err != nil {
		return err
	}
	im := importer{books: b, batches: map[int][]stock.Event{}, reached: map[int]int64{}}
	for raw, err := range records {
		if err != nil {
			return fmt.Errorf("stock: reading the records to import: %w", err)
		}
		e, err := record.ParseEntry(strings.Clone(raw)) // the caller may read its next row into the same buffer
		if err != nil {
			return err
		}
		if im.store.ID == "" {
			if complete, err := im.begin(ctx, e.Store); err != nil || complete {
				return err
			}
		}
		if err := im.add(ctx, &e); err != nil {
			return err
		}
	}
	return im.finish(ctx)
}

type importer struct {
	books   *books.Books
	store   record.Identity
	batches map[int][]stock.Event // by shard
	reached map[int]int64
}

func (im *importer) begin(ctx context.Context, store record.Identity) (complete bool, err error) {
	im.store = store
	known, stage, err := im.books.Load(ctx)
	if err != nil || known == store {
		return stage == books.Complete, err
	}
	return false, im.books.Bind(ctx, store, books.Importing)
}

func (im *importer) add(ctx context.Context, e *record.Entry) error {
	if e.Store != im.store {
		return fmt.Errorf("%w: event %s is from another store than the first, %s", stock.ErrConflict, e.ID, im.store.ID)
	}
	if e.Position <= im.reached[e.Shard] {
		return fault.Invalid("event %s is out of order; sort the records by Position", e.ID)
	}
	im.reached[e.Shard] = e.Position

	event := stock.Event{Kind: stock.Kind(e.Kind), Buyer: e.Buyer, OrderID: e.OrderID, Shard: e.Shard, Position: e.Position, Record: e.Record}
	event.RequestID = e.RequestID
	for _, line := range e.Lines {
		event.Lines = append(event.Lines, stock.Line(line))
	}
	for _, c := range e.Changes {
		event.Changes = append(event.Changes, stock.Change{SKU: c.SKU, Level: stock.Level(c.Level)})
	}
	im.batches[e.Shard] = append(im.batches[e.Shard], event)
	if len(im.batches[e.Shard]) < importBatch {
		return nil
	}
	return im.flush(ctx, e.Shard)
}

func (im *importer) flush(ctx context.Context, shard int) error {
	_, err := im.books.Book(ctx, im.batches[shard], nil)
	delete(im.batches, shard)
	return books.Label(ctx, err)
}

func (im *importer) finish(ctx context.Context) error {
	if im.store.ID == "" {
		return nil
	}
	for shard := range im.batches {
		if err := im.flush(ctx, shard); err != nil {
			return err
		}
	}
	return im.books.Advance(ctx, books.Importing, books.Imported)
}
