package guides_test

import (
	"context"
	"database/sql"
	"testing"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cart"
	"github.com/shopcache/shopcache/cart/sqlcart"
	"github.com/shopcache/shopcache/examples/dbtest"
	"github.com/shopcache/shopcache/internal/sqldb"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/lock"
	"github.com/shopcache/shopcache/lock/fence"
)

func openSavedCarts(ctx context.Context, client rueidis.Client, db *sql.DB) (*cart.Store, error) {
	table, err := sqlcart.Open(ctx, db, "shop")
	if err != nil {
		return nil, err
	}
	return cart.New(client, cart.Config{Name: "shop", Database: table})
}

func TestCartsAreSavedToTheTable(t *testing.T) {
	db := dbtest.New(t, sqldb.SQLite).Open(t)
	carts, err := openSavedCarts(t.Context(), redistest.Start(t, redistest.Mini).Client(t), db)
	require.NoError(t, err)
	_, err = carts.Update(t.Context(), "ada", cart.Add("cake", 1))
	require.NoError(t, err)
	require.NoError(t, carts.Close())
	var data string
	require.NoError(t, db.QueryRow("SELECT data FROM shopcache_carts WHERE owner = 'ada'").Scan(&data))
	assert.Contains(t, data, "cake")
}

func TestAFencedJobWrites(t *testing.T) {
	ctx, db := t.Context(), dbtest.New(t, sqldb.SQLite).Open(t)
	locks, err := lock.New(redistest.Start(t, redistest.Mini).Client(t), lock.Config{Name: "jobs"})
	require.NoError(t, err)
	defer func() { assert.NoError(t, locks.Close()) }()
	_, err = db.Exec("CREATE TABLE products AS SELECT 100 AS cents")
	require.NoError(t, err)

	guard, err := fence.Open(ctx, db, "jobs")
	require.NoError(t, err)
	err = locks.Do(ctx, "reprice", func(ctx context.Context) error {
		tx, err := db.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }()
		if err := guard.Check(ctx, tx, "reprice", locks.Token(ctx, "reprice")); err != nil {
			return err // fence.ErrStale if a later holder has written
		}
		if _, err := tx.ExecContext(ctx, "UPDATE products SET cents = cents + 10"); err != nil {
			return err
		}
		return tx.Commit()
	})
	require.NoError(t, err)
	var cents int
	require.NoError(t, db.QueryRow("SELECT cents FROM products").Scan(&cents))
	assert.Equal(t, 110, cents)
}
