package backend

import (
	"context"
	"fmt"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/examples/shop/bakery"
	"github.com/shopcache/shopcache/internal/sqldb"
	"github.com/shopcache/shopcache/stock"
	"github.com/shopcache/shopcache/stock/ledger"
)

// The products that have stock.
const (
	FlashProduct = 500 // one for each buyer
	FlashUnits   = 500
	BulkProduct  = 501 // with no limit
	BulkUnits    = 40

	LoafProduct = 502 // these two are plentiful, for carts
	CakeProduct = 503
	PlentyUnits = 10_000

	QueuedProduct   = 504 // sold through a waiting room
	UnqueuedProduct = 505 // the same without one, for comparison
	RareUnits       = 60
)

const removeTimeout = 30 * time.Second

// Sale describes the shop's flash sale, to be kept in this Redis under name.
func (r *Redis) Sale(name string, holdTTL time.Duration) bakery.SaleConfig {
	sale := bakery.SaleConfig{
		Name:    name,
		HoldTTL: holdTTL,
		Offers: map[int64]bakery.Offer{
			FlashProduct: {Units: FlashUnits, PerBuyer: 1},
			BulkProduct:  {Units: BulkUnits},
			LoafProduct:  {Units: PlentyUnits},
			CakeProduct:  {Units: PlentyUnits},

			QueuedProduct:   {Units: RareUnits, Queued: true},
			UnqueuedProduct: {Units: RareUnits},
		},
	}
	if r.Embedded() {
		sale.RedisTimeout = 20 * time.Second // miniredis compiles a script each time it runs one
	}
	return sale
}

// RemoveSale deletes the keys and the rows of a sale that no instance is serving, and
// those of its carts and jobs. It goes on after Ctrl-C, since stock never expires.
func RemoveSale(ctx context.Context, redis *Redis, db *Database, name string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), removeTimeout)
	defer cancel()
	// The stock's keys go by prefix too: ledger.Remove would leave those that a killed run's instances could still need.
	if err := redis.remove(ctx, "stock:"+name+":", "cache:"+name+".levels:", "cart:"+name+":", "lock:"+name+":",
		"gate:"+name+":", "gate:"+name+"."+bakery.SKU(QueuedProduct)+":"); err != nil {
		return err
	}
	client, err := redis.Connect()
	if err != nil {
		return err
	}
	books := ledger.Config{Stock: stock.Config{Name: name, RedisTimeout: removeTimeout}}
	if err := ledger.Remove(ctx, client, db.DB, books, stock.RemoveOptions{}); err != nil {
		return fmt.Errorf("remove the sale's books: %w", err)
	}
	for table, column := range map[string]string{
		"demo_orders": "sale", "demo_differences": "sale", "demo_checkouts": "shop", "demo_payments": "shop", "carts": "shop", "fences": "name",
		"demo_events": "sale", "demo_ledger": "sale", "demo_carts": "shop", // of the first release
	} {
		// SQLite's tables have the name as text or as bytes, and it tells the two apart.
		_, err := db.ExecContext(ctx, db.Dialect.Bind("DELETE FROM shopcache_"+table+" WHERE "+column+" IN (?, ?)"), name, []byte(name))
		if err != nil && !sqldb.NoTable(err) {
			return fmt.Errorf("remove the sale from %s: %w", db.Label, err)
		}
	}
	return nil
}

// RemoveCatalog deletes the keys of the caches, their outbox, the filter and the counts of hot keys.
// Left alone, most of them would stay until their TTLs.
func (r *Redis) RemoveCatalog(ctx context.Context, name string) error {
	return r.remove(ctx, "cache:"+name+".prices:", "cache:"+name+".descriptions:", "cache:"+name+".listing:",
		"bloom:{"+name+".products}:", "bloom:"+name+".products:", "hotkey:{"+name+".prices}:", "hotkey:"+name+".prices:", "outbox:"+name+":")
}

// RemoveCarts makes Redis lose the carts of a sale.
func (r *Redis) RemoveCarts(ctx context.Context, name string) error {
	return r.remove(ctx, "cart:"+name+":")
}

func (r *Redis) remove(ctx context.Context, prefixes ...string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), removeTimeout)
	defer cancel()
	client, err := r.Connect()
	if err != nil {
		return err
	}
	for _, node := range client.Nodes() {
		for _, prefix := range prefixes {
			if err := removeKeys(ctx, client, node, prefix); err != nil {
				return fmt.Errorf("remove the shop's keys from %s: %w", r.Label, err)
			}
		}
	}
	return nil
}

// removeKeys lists keys on one node, which may be a replica, and deletes them
// through the client.
func removeKeys(ctx context.Context, client, node rueidis.Client, prefix string) error {
	// All are listed first: miniredis's cursor skips keys when others are deleted.
	var deletes rueidis.Commands
	scanner := rueidis.NewScanner(func(cursor uint64) (rueidis.ScanEntry, error) {
		return node.Do(ctx, node.B().Scan().Cursor(cursor).Match(prefix+"*").Count(1000).Build()).AsScanEntry()
	})
	for key := range scanner.Iter() {
		deletes = append(deletes, client.B().Unlink().Key(key).Build())
	}
	if err := scanner.Err(); err != nil {
		return err
	}
	for _, result := range client.DoMulti(ctx, deletes...) {
		if err := result.Error(); err != nil {
			return err
		}
	}
	return nil
}
