package books

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/shopcache/shopcache/internal/sqldb"
	"github.com/shopcache/shopcache/stock"
	"github.com/shopcache/shopcache/stock/internal/record"
)

var errFolded = errors.New("events were compacted while they were being read")

// Level adds up a SKU's booked changes.
func (b *Books) Level(ctx context.Context, sku string) (level stock.Level, err error) {
	query := "SELECT SUM(available), SUM(held), SUM(sold) FROM " + levels.Name + " WHERE store = ? AND sku = ? GROUP BY sku"
	_, err = b.row(ctx, query, []any{b.Name, sku}, &level.Available, &level.Held, &level.Sold)
	return level, err
}

// Booked returns the highest position that is booked of a store's shard, or 0. It needs no Load.
func (b *Books) Booked(ctx context.Context, storeID string, shard int) (position int64, err error) {
	query := "SELECT booked FROM " + shards.Name + " WHERE store = ? AND shard = ? AND store_id = ?"
	_, err = b.row(ctx, query, []any{b.Name, shard, storeID}, &position)
	return position, err
}

// Totals is stock.Books.Totals. It takes the few events since the position off the levels.
func (b *Books) Totals(ctx context.Context, shard int, position int64, skus []string) (totals map[string]stock.Level, err error) {
	err = b.snapshot(ctx, func(ctx context.Context, tx *sql.Tx) error {
		totals = map[string]stock.Level{}
		query := "SELECT sku, available, held, sold FROM " + levels.Name + " WHERE store = ? AND shard = ? AND sku IN " + sqldb.List(len(skus))
		err := b.DB.Each(ctx, tx, query, withList(skus, b.Name, shard), func(row *sql.Rows) error {
			var sku string
			var level stock.Level
			err := row.Scan(&sku, &level.Available, &level.Held, &level.Sold)
			totals[sku] = level
			return err
		})
		if err != nil {
			return err
		}
		later, err := b.bookedAfter(ctx, tx, shard, position)
		for i := range later {
			for _, c := range later[i].Changes {
				t := totals[c.SKU]
				totals[c.SKU] = stock.Level{Available: t.Available - c.Available, Held: t.Held - c.Held, Sold: t.Sold - c.Sold}
			}
		}
		return err
	})
	return totals, err
}

func (b *Books) bookedAfter(ctx context.Context, tx *sql.Tx, shard int, position int64) ([]record.Entry, error) {
	var highest, folded int64
	found, err := b.DB.Row(ctx, tx, "SELECT booked, folded FROM "+shards.Name+" WHERE store = ? AND shard = ?", []any{b.Name, shard}, &highest, &folded)
	switch {
	case err != nil:
		return nil, err
	case !found:
		return nil, errRemoved
	case folded > position:
		return nil, errFolded
	case highest <= position:
		return nil, nil
	}
	query := "SELECT record FROM " + events.Name + " e WHERE store = ? AND shard = ? AND position > ? AND NOT EXISTS " +
		"(SELECT 1 FROM " + deadLetters.Name + " d WHERE d.store = e.store AND d.shard = e.shard AND d.position = e.position)"
	return b.entries(ctx, tx, query, b.Name, shard, position)
}

// ClaimReconciliation reports true to one caller in each period, by the database's clock.
func (b *Books) ClaimReconciliation(ctx context.Context, period time.Duration) (bool, error) {
	now := b.DB.NowMillis()
	result, err := b.exec(ctx, "UPDATE "+stores.Name+" SET reconciled_at = "+now+" WHERE store = ? AND ABS("+now+" - reconciled_at) >= ?", b.Name, period.Milliseconds())
	if err != nil {
		return false, err
	}
	claimed, err := result.RowsAffected()
	return claimed > 0, err
}

// SetDifferences stores the number of SKUs that differed in a reconciliation.
func (b *Books) SetDifferences(ctx context.Context, count int) error {
	_, err := b.exec(ctx, "UPDATE "+stores.Name+" SET differences = ? WHERE store = ?", count, b.Name)
	return err
}

// Differences returns what any instance last gave SetDifferences.
func (b *Books) Differences(ctx context.Context) (count int64, err error) {
	_, err = b.row(ctx, "SELECT differences FROM "+stores.Name+" WHERE store = ?", []any{b.Name}, &count)
	return count, err
}
