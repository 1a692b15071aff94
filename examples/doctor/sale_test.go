package main

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/cache/outbox"
	"github.com/shopcache/shopcache/examples/dbtest"
	"github.com/shopcache/shopcache/internal/redis/rights"
	"github.com/shopcache/shopcache/internal/sqldb"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/stock"
	"github.com/shopcache/shopcache/stock/ledger"
)

const patience = 30 * time.Second

func TestEndsWithAVerdictAndItsStatus(t *testing.T) {
	t.Parallel()
	srv := redistest.Start(t, redistest.Single, "--appendonly", "yes")
	with := func(args ...string) outcome { return doctor(t.Context(), append(args, "-redis", srv.URL())...) }
	out := with()
	assert.Equal(t, exitOK, out.status)
	assert.Contains(t, out.stdout, "is NOT safe for a sale. Change this first:\n  - Give each primary a replica")
	assert.True(t, strings.HasSuffix(out.stdout, "With -sale it would be 1.\n"), out.stdout)
	assert.Equal(t, exitSerious, with("-sale").status)
	assert.Equal(t, exitOK, with("-sale", "-caches-only").status)
	assert.Contains(t, with("-format", "html").stdout, "<li>Give each primary a replica")
	assert.Contains(t, with("-format", "json").stdout, `"answer": "unsafe"`)

	srv.AddReplicas(t)
	out = with("-sale")
	assert.Equal(t, exitOK, out.status)
	assert.Contains(t, out.stdout, "This deployment is safe for a sale.\n")
	out = with("-sale", "-app-user", "nobody")
	assert.Equal(t, exitIncomplete, out.status)
	assert.Contains(t, out.stdout, "cannot tell")
}

// logIn returns the client of the user shop, who has the least ACL for stock and caches.
func logIn(t *testing.T, srv *redistest.Server) rueidis.Client {
	rules := strings.Fields(rights.Rules[rights.Shared] + " " + rights.Rules["stock"] + " " + rights.Rules["cache"] + " ~outbox:*")
	srv.OnEach(t, append([]string{"ACL", "SETUSER", "shop", "on", ">password"}, rules...)...)
	option := srv.ClientOption()
	option.Username, option.Password, option.ClientSetInfo = "shop", "password", rueidis.DisableClientSetInfo
	client, err := rueidis.NewClient(option)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

// invalidateOne sends a key through the outbox, and stops it.
func invalidateOne(t *testing.T, client rueidis.Client, db *sql.DB) {
	rows, err := cache.New(client, cache.Config[int, int]{Name: "rows", Load: func(context.Context, int) (int, error) { return 0, nil }})
	require.NoError(t, err)
	box, err := outbox.Open(t.Context(), client, db, outbox.Config{RedisTimeout: patience})
	require.NoError(t, err)
	ref := rows.Ref(1)
	require.NoError(t, rows.Close()) // so that the outbox goes to Redis by itself
	tx, err := db.BeginTx(t.Context(), nil)
	require.NoError(t, err)
	require.NoError(t, errors.Join(box.Add(t.Context(), tx, ref), tx.Commit()))
	require.Eventually(t, func() bool { return box.Stats().Delivered > 0 }, patience, 10*time.Millisecond)
	require.NoError(t, box.Close())
}

// sellOne books an order, and stops the ledger.
func sellOne(t *testing.T, client rueidis.Client, db *sql.DB, buyer string) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	books, err := ledger.Open(ctx, client, db, ledger.Config{Stock: stock.Config{Name: "sale", Shards: 1, RedisTimeout: patience}})
	require.NoError(t, err)
	require.NoError(t, books.Store().CreateAbsent(ctx, stock.Item{SKU: "cake", Units: 9}))
	_, err = books.Store().Reserve(ctx, stock.Order{ID: "1", Buyer: buyer, Lines: []stock.Line{{SKU: "cake", Units: 1}}})
	require.NoError(t, err)
	tx, err := db.BeginTx(ctx, nil)
	require.NoError(t, err)
	require.NoError(t, errors.Join(books.ConfirmTx(ctx, tx, buyer, "1"), tx.Commit()))
	require.Eventually(t, func() bool {
		level, err := books.Level(ctx, "cake")
		consumers, unread := books.Store().Consumers(ctx)
		receipt, unknown := books.Store().Lookup(ctx, buyer, "1")
		return errors.Join(err, unread, unknown) == nil && receipt.State == stock.Sold && level.Held == 0 && consumers[0].Lag == 0
	}, patience, 10*time.Millisecond)
	require.NoError(t, books.Close())
}

func TestChecksTheLedgerAndTheOutbox(t *testing.T) {
	dbtest.On(t, []sqldb.Kind{sqldb.PostgreSQL, sqldb.MySQL}, func(t *testing.T, database dbtest.Database) {
		srv, db := redistest.Start(t, redistest.Single, "--appendonly", "yes"), database.Open(t)
		srv.AddReplicas(t)
		client := logIn(t, srv)
		expect := func(status int, text string) {
			t.Helper()
			out := doctor(t.Context(), "-sale", "-app-user", "shop", "-timeout", "30s", "-redis", srv.URL(), "-"+string(database.Kind), database.DSN)
			assert.Equal(t, status, out.status, out.stdout+out.stderr)
			assert.Regexp(t, text, out.stdout)
		}
		expect(exitIncomplete, "neither a ledger nor an outbox")

		invalidateOne(t, client, db)
		sellOne(t, client, db, "ada")
		expect(exitOK, `Backlogs\n  outbox +0 waiting\n  stock:sale consumer ledger +0 waiting`)

		database.Exec(t, "INSERT INTO shopcache_outbox VALUES (1, 'default', 0, 0, "+database.Kind.NowMillis()+" - 600000, 0, 'rows', '', 0, 0, '', 0)")
		expect(exitSerious, "outbox default: Invalidations have waited for up to 10 min")
		database.Exec(t, "UPDATE shopcache_outbox SET sent = 1", "UPDATE shopcache_stock_stores SET differences = 2")
		expect(exitSerious, "Change this first:\n  - stock:sale: The last reconciliation")
		database.Exec(t, "UPDATE shopcache_stock_stores SET differences = 0")

		keys := srv.Keys(t, "stock:sale:")
		var shard string
		for _, key := range keys {
			if strings.HasSuffix(key, ":shard") {
				shard = key
			}
		}
		old, err := srv.OnEach(t, "GET", shard)[0].ToString()
		require.NoError(t, err)
		sellOne(t, client, db, "bob")
		srv.OnEach(t, "SET", shard, old)
		expect(exitSerious, "orders that Redis has forgotten")

		srv.OnEach(t, "FLUSHALL")
		expect(exitIncomplete, "WARNING missing-store")
		sellOne(t, client, db, "cy")
		expect(exitOK, "is safe for a sale")

		refused, err := srv.OnEach(t, "ACL", "LOG")[0].ToArray()
		require.NoError(t, err)
		assert.Empty(t, refused, "the least ACL does for a ledger and an outbox")
	})
}
