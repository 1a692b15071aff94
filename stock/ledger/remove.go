package ledger

import (
	"context"
	"database/sql"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/stock"
)

// Remove is [stock.Remove], and then deletes the store's books too. The rows that OnEvents
// wrote stay. If it fails, call it again before anything opens that Name.
//
// After stock.Remove alone, the next [Open] takes the store for lost, and restores it.
func Remove(ctx context.Context, client rueidis.Client, db *sql.DB, cfg Config, opts stock.RemoveOptions) error {
	if err := cfg.complete(); err != nil {
		return err
	}
	b, err := openBooks(ctx, db, cfg.Stock.Name)
	if err != nil {
		return err
	}
	if err := stock.Remove(ctx, client, cfg.Stock, opts); err != nil {
		return err
	}
	return b.Remove(ctx, schema.Tables)
}
