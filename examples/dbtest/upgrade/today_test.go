package upgrade_test

import (
	"context"
	"database/sql"
	"errors"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache"
	"github.com/shopcache/shopcache/bloom"
	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/cache/outbox"
	"github.com/shopcache/shopcache/cart"
	"github.com/shopcache/shopcache/cart/sqlcart"
	"github.com/shopcache/shopcache/lock"
)

// tile is built on a product's cached price, and tagged for the discount.
type tile struct{ Cents, Discount int }

// today is an instance that uses what the first release lacks.
type today struct {
	filter   *bloom.Filter
	products *cache.Loader[int, int]
	tiles    *cache.Loader[int, tile]
	changes  *outbox.Outbox
	carts    *cart.Store
	locks    *lock.Locker
}

func openToday(t *testing.T, client rueidis.Client, db *sql.DB) *today {
	var (
		n   today
		err error
	)
	n.filter, err = bloom.New(client, bloom.Config{Name: "product", Capacity: 100_000, RedisTimeout: patience})
	require.NoError(t, err)
	n.products, err = cache.New(client, cache.Config[int, int]{
		Name: "product", Filter: n.filter, TTL: time.Hour, LocalTTL: time.Hour, RedisTimeout: patience,
		Tags: func(int, int) []string { return []string{"bakery"} },
		Load: func(ctx context.Context, id int) (cents int, err error) {
			err = db.QueryRowContext(ctx, "SELECT cents FROM products WHERE id = ?", id).Scan(&cents)
			if errors.Is(err, sql.ErrNoRows) {
				err = cache.ErrNotFound
			}
			return cents, err
		},
	})
	require.NoError(t, err)
	n.tiles, err = cache.New(client, cache.Config[int, tile]{
		Name: "tile", TTL: time.Hour, LocalTTL: time.Hour, RedisTimeout: patience,
		Tags: func(int, tile) []string { return []string{"discounted"} },
		Load: func(ctx context.Context, id int) (built tile, err error) {
			if built.Cents, err = n.products.Get(ctx, id); err != nil {
				return built, err
			}
			err = db.QueryRowContext(ctx, "SELECT cents FROM discount").Scan(&built.Discount)
			return built, err
		},
	})
	require.NoError(t, err)
	n.changes, err = outbox.Open(t.Context(), client, db, outbox.Config{RedisTimeout: patience})
	require.NoError(t, err)
	table, err := sqlcart.Open(t.Context(), db, "shop")
	require.NoError(t, err)
	n.carts, err = cart.New(client, cart.Config{Name: "shop", Database: table, MaxQuantity: 1_000_000, RedisTimeout: patience})
	require.NoError(t, err)
	n.locks, err = lock.New(client, lock.Config{Name: "jobs", RedisTimeout: patience})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, n.close()) })
	return &n
}

func (n *today) close() error {
	return shopcache.Close(n.changes, n.tiles, n.products, n.filter, n.carts, n.locks)
}

// change runs a statement, and invalidates through the outbox.
func (n *today) change(ctx context.Context, ref cache.Ref, statement string, args ...any) error {
	return n.changes.Transact(ctx, func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, statement, args...); err != nil {
			return err
		}
		return n.changes.Add(ctx, tx, ref)
	})
}
