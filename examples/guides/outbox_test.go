package guides_test

import (
	"context"
	"database/sql"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/cache/outbox"
	"github.com/shopcache/shopcache/examples/dbtest"
	"github.com/shopcache/shopcache/internal/sqldb"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func TestTheOutboxInvalidatesWithTheCommit(t *testing.T) {
	ctx, db := t.Context(), dbtest.New(t, sqldb.SQLite).Open(t)
	client := redistest.Start(t, redistest.Mini).Client(t)
	check := func(err error) { require.NoError(t, err) }
	_, err := db.Exec("CREATE TABLE prices AS SELECT 7 AS id, 450 AS cents")
	check(err)
	prices, err := cache.New(client, cache.Config[int, int]{Name: "price", Load: func(ctx context.Context, id int) (cents int, err error) {
		err = db.QueryRowContext(ctx, "SELECT cents FROM prices WHERE id = ?", id).Scan(&cents)
		return cents, err
	}})
	check(err)
	defer prices.Close()
	cents, err := prices.Get(ctx, 7)
	check(err)
	require.Equal(t, 450, cents)

	changes, err := outbox.Open(ctx, client, db, outbox.Config{})
	check(err)
	defer changes.Close()

	err = changes.Transact(ctx, func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, "UPDATE prices SET cents = 390 WHERE id = 7"); err != nil {
			return err
		}
		return changes.Add(ctx, tx, prices.Ref(7), prices.TagRef("offers"))
	})
	if errors.Is(err, cache.ErrPending) {
		err = nil // committed; Redis has not answered, and the outbox keeps trying
	}
	check(err)

	cents, err = prices.Get(ctx, 7)
	check(err)
	assert.Equal(t, 390, cents)
}
