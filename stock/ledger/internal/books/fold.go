package books

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"maps"
	"math"
	"slices"

	"github.com/shopcache/shopcache/internal/sqldb"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/restore"
)

// foldSize is the most events in one transaction.
const foldSize = 2000

var errLateEvent = errors.New("an event was booked among those that were being compacted")

// Oldest returns the position of the oldest event that is not folded, or math.MaxInt64.
func (b *Books) Oldest(ctx context.Context) (int64, error) {
	position := int64(math.MaxInt64)
	_, err := b.row(ctx, "SELECT position FROM "+events.Name+" WHERE store = ? ORDER BY position LIMIT 1", []any{b.Name}, &position)
	return position, err
}

// Fold moves the oldest events before a position into the summaries, and returns how many.
// From then on, every event of a shard up to its last folded one counts as booked, unless
// it was set aside. So the books must lack no event before that position.
func (b *Books) Fold(ctx context.Context, before int64) (folded int, err error) {
	err = b.transact(ctx, func(ctx context.Context, tx *sql.Tx) error {
		folded = 0
		if err := b.lock(ctx, tx, stores, "shards", "store = ? AND store_id = ?", []any{b.Name, b.store.ID}, new(int)); err != nil {
			return err
		}
		query := "SELECT record FROM " + events.Name + " WHERE store = ? AND position < ? ORDER BY position, shard LIMIT " + record.Digits(foldSize)
		batch, err := b.entries(ctx, tx, query, b.Name, before)
		if err != nil || len(batch) == 0 {
			return err
		}
		folded = len(batch)
		f := &fold{Books: b, tx: tx, batch: batch, from: map[int]int64{}}
		for _, step := range []func(context.Context) error{f.read, f.summarize, f.archive, f.prune} {
			if err := step(ctx); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	return folded, nil
}

// A fold is one transaction of Fold.
type fold struct {
	*Books
	tx    *sql.Tx
	batch []record.Entry
	parts map[int]*restore.Summary // as much of each as the batch touches
	from  map[int]int64            // the position up to which each shard was folded before
}

// A share is a SKU on a shard.
type share struct {
	shard int
	sku   string
}

// read fills parts.
func (f *fold) read(ctx context.Context) (err error) {
	f.parts, err = f.emptySummaries(ctx, f.tx)
	if err != nil {
		return err
	}
	skus, counted := map[string]bool{}, map[share][]string{}
	for i := range f.batch {
		e := &f.batch[i]
		for _, line := range slices.Concat(e.Lines, e.Order.Lines) {
			skus[line.SKU] = true
		}
		for _, change := range e.Changes { // an amendment may drop a line
			skus[change.SKU] = true
		}
		for _, line := range e.Counts() {
			on := share{e.Shard, line.SKU}
			counted[on] = append(counted[on], e.Buyer)
		}
		if restore.TakesBack(e) {
			last, err := f.entries(ctx, f.tx, "SELECT record FROM "+orders.Name+" WHERE store = ? AND buyer = ? AND order_id = ?", f.Name, e.Buyer, e.OrderID)
			if err != nil {
				return err
			}
			addOrders(f.parts, last)
		}
	}

	for some := range slices.Chunk(slices.Collect(maps.Keys(skus)), listSize) {
		if err := f.readSKUs(ctx, f.tx, f.parts, " AND sku IN "+sqldb.List(len(some)), withList(some, f.Name)...); err != nil {
			return err
		}
	}
	for on, all := range counted {
		for some := range slices.Chunk(all, listSize) {
			and := " AND sku = ? AND buyer IN " + sqldb.List(len(some))
			if err := f.readBuyers(ctx, f.tx, f.parts[on.shard], and, withList(some, f.Name, on.shard, on.sku)...); err != nil {
				return err
			}
		}
	}
	return nil
}

// summarize plays the batch, and writes the SKUs and the buyers' counts.
func (f *fold) summarize(ctx context.Context) error {
	earlier := map[int]map[string]restore.SKUSummary{}
	for shard, part := range f.parts {
		earlier[shard], f.from[shard] = maps.Clone(part.SKUs), part.Position
	}
	if err := restore.Fold(f.parts, f.batch); err != nil {
		return err
	}

	var skuRows, buyerRows [][]any
	for shard, part := range f.parts {
		for name, s := range part.SKUs {
			sku := record.Unescape(name)
			if err := f.dropCounts(ctx, share{shard, sku}, earlier[shard][name], s); err != nil {
				return err
			}
			skuRows = append(skuRows, []any{f.Name, sku, shard, s.Since, []byte(s.Defined), s.Level.Available, s.Level.Held, s.Level.Sold})
			for buyer, units := range s.Bought {
				buyerRows = append(buyerRows, []any{f.Name, shard, sku, record.Unescape(buyer), units})
			}
		}
	}
	if err := f.DB.Insert(ctx, f.tx, summaries, skuRows, f.replacing(summaries, "since", "defined_by", "available", "held", "sold")); err != nil {
		return err
	}
	return f.DB.Insert(ctx, f.tx, buyers, buyerRows, f.replacing(buyers, "units"))
}

// dropCounts deletes the counts that have fallen to zero, or all of a SKU that was deleted.
func (f *fold) dropCounts(ctx context.Context, on share, before, after restore.SKUSummary) error {
	query := "DELETE FROM " + buyers.Name + " WHERE store = ? AND shard = ? AND sku = ?"
	if after.Since != before.Since {
		_, err := f.DB.Exec(ctx, f.tx, query, f.Name, on.shard, on.sku)
		return err
	}
	var gone []string
	for buyer := range before.Bought {
		if after.Bought[buyer] == 0 {
			gone = append(gone, record.Unescape(buyer))
		}
	}
	for some := range slices.Chunk(gone, listSize) {
		if _, err := f.DB.Exec(ctx, f.tx, query+" AND buyer IN "+sqldb.List(len(some)), withList(some, f.Name, on.shard, on.sku)...); err != nil {
			return err
		}
	}
	return nil
}

func (f *fold) replacing(t sqldb.Table, columns ...string) string {
	assignments := make([]string, len(columns))
	for i, column := range columns {
		assignments[i] = column + " = " + f.DB.Proposed(column)
	}
	return f.DB.Upsert(t, assignments...)
}

// archive keeps the last event of each order. The marker of a Cancel
// that found no order does not take the place of an order that Redis had forgotten.
func (f *fold) archive(ctx context.Context) error {
	orderRows, markerRows := map[string][]any{}, map[string][]any{}
	for i := range f.batch {
		e := &f.batch[i]
		switch {
		case e.OrderID == "":
		case e.Kind == record.KindBarred:
			markerRows[e.Subject] = f.orderRow(e)
		default:
			orderRows[e.Subject] = f.orderRow(e)
		}
	}
	if err := f.DB.Insert(ctx, f.tx, orders, slices.Collect(maps.Values(orderRows)), f.DB.KeepHigher(orders, "position")); err != nil {
		return err
	}
	return f.DB.Insert(ctx, f.tx, orders, slices.Collect(maps.Values(markerRows)), f.DB.KeepExisting(orders))
}

func (f *fold) orderRow(e *record.Entry) []any {
	liveUntil := e.Order.ForgetAt
	if e.Order.State == record.OrderHeld {
		liveUntil = math.MaxInt64
	}
	return []any{f.Name, e.Buyer, e.OrderID, string(record.States[e.Order.State]), liveUntil, e.Position, []byte(e.Record)}
}

// prune deletes the batch. It comes last, since it keeps the shards from being booked.
func (f *fold) prune(ctx context.Context) error {
	counts := map[int]int64{}
	for i := range f.batch {
		e := &f.batch[i]
		counts[e.Shard]++
	}
	for _, shard := range slices.Sorted(maps.Keys(counts)) {
		last := f.parts[shard].Position
		if _, err := f.DB.Exec(ctx, f.tx, "UPDATE "+shards.Name+" SET folded = ? WHERE store = ? AND shard = ?", last, f.Name, shard); err != nil {
			return err
		}
		result, err := f.DB.Exec(ctx, f.tx, "DELETE FROM "+events.Name+" WHERE store = ? AND shard = ? AND position > ? AND position <= ?", f.Name, shard, f.from[shard], last)
		if err != nil {
			return err
		}
		// An event that was handed back late may have come between those that were read.
		if deleted, err := result.RowsAffected(); err != nil || deleted != counts[shard] {
			return cmp.Or(err, errLateEvent)
		}
	}
	return nil
}
