package main

import (
	"bufio"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/examples/shop/bakery"
	"github.com/shopcache/shopcache/examples/shop/internal/backend"
	"github.com/shopcache/shopcache/internal/testkit/faultproxy"
)

// These give the child process its servers.
const (
	writerRedis = "SHOP_TEST_WRITER_REDIS"
	writerMySQL = "SHOP_TEST_WRITER_MYSQL"
)

const oldProduct, newProduct = 1, 20_000

// newShop returns a shop that is not open, so it rebuilds no filter.
func newShop(t *testing.T, url, dsn string) (*bakery.Shop, *backend.Database) {
	t.Helper()
	redis, err := backend.OpenRedis(t.Context(), url)
	require.NoError(t, err)
	t.Cleanup(redis.Close)
	client, err := redis.Connect()
	require.NoError(t, err)
	db, err := backend.OpenDatabase(t.Context(), backend.Address{MySQL: dsn})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	shop, err := bakery.New(t.Context(), client, bakery.Config{
		Name:     db.ShopName,
		Database: db.Database,
		Products: db.ProductTable(),
		Sale:     redis.Sale(db.ShopName, timeToPay),
		Logger:   slog.New(slog.DiscardHandler),
	})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, shop.Close()) })
	return shop, db
}

// writeWithoutRedis commits two changes, and waits to be killed.
func writeWithoutRedis(t *testing.T, addr, dsn string) {
	proxy, err := faultproxy.Start(addr)
	require.NoError(t, err)
	writer, _ := newShop(t, proxy.Addr(), dsn)
	proxy.Cut()
	for _, id := range []int64{oldProduct, newProduct} {
		_, err := writer.Catalog.Put(t.Context(), id, bakery.Details{Name: "Fig roll", Description: "Soft.", PriceCents: 250})
		require.ErrorIs(t, err, cache.ErrPending)
	}
	fmt.Println("committed")
	bufio.NewScanner(os.Stdin).Scan()
}

func TestTheOutboxOutlivesAKilledWriter(t *testing.T) {
	if addr := os.Getenv(writerRedis); addr != "" {
		writeWithoutRedis(t, addr, os.Getenv(writerMySQL))
		return
	}
	ctx, d := t.Context(), deploy(t)
	url, dsn := d.redis.URL(), d.mariadb.DSN()
	reader, db := newShop(t, url, dsn)
	require.NoError(t, db.Seed(ctx))
	require.NoError(t, reader.Catalog.RebuildFilter(ctx))
	require.Eventually(t, func() bool { return reader.Stats().Filter.Ready }, patience, time.Millisecond)
	read := func(id int64) string {
		product, err := reader.Catalog.Product(ctx, id)
		if err != nil {
			return err.Error()
		}
		description, err := reader.Catalog.Description(ctx, id)
		return fmt.Sprintf("%d %.5s %v", product.PriceCents, description.Text, err)
	}
	const before, after = "160 Our b <nil>", "250 Soft. <nil>"
	require.Equal(t, before, read(oldProduct))
	require.Equal(t, cache.ErrNotFound.Error(), read(newProduct))
	require.Positive(t, reader.Stats().Filter.Refused, "it is the filter that hides the new row")

	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), writerRedis+"="+d.redis.Addrs()[0], writerMySQL+"="+dsn)
	_, err := cmd.StdinPipe()
	require.NoError(t, err)
	writer := startChild(t, cmd)
	writer.awaitLine(t, "committed")
	writer.process.Kill()

	awaitRows(t, db.DB, "SELECT COUNT(*) = 0 FROM shopcache_outbox")
	assert.EventuallyWithT(t, func(t *assert.CollectT) {
		assert.Equal(t, after, read(oldProduct))
		assert.Equal(t, after, read(newProduct))
	}, 20*time.Second, 5*time.Millisecond)
	assert.Zero(t, reader.Stats().Filter.Rebuilds-1, "a rebuild would have found the row too")
}

// An instance of the first release commits a price after this release has started, and dies.
func TestRowsOfTheFirstReleasesOutboxAreDelivered(t *testing.T) {
	d := deploy(t)
	db := d.mariadb.DB(t)
	exec := func(statement string) {
		_, err := db.ExecContext(t.Context(), statement)
		require.NoError(t, err)
	}
	exec(`CREATE TABLE shopcache_demo_outbox (id VARCHAR(32) NOT NULL PRIMARY KEY, product BIGINT NOT NULL, description_too BOOLEAN NOT NULL)`)
	shop := d.serve(t)
	require.Contains(t, shop.ask(t, "GET /products/1", ""), `"price_cents":160`)

	exec(`UPDATE shopcache_demo_products SET price_cents = 7 WHERE id = 1`)
	exec(`INSERT INTO shopcache_demo_outbox VALUES ('A', 1, FALSE)`)
	awaitRows(t, db, "SELECT COUNT(*) = 0 FROM shopcache_demo_outbox")
	awaitRows(t, db, "SELECT COUNT(*) = 0 FROM shopcache_outbox")
	assert.Contains(t, shop.ask(t, "GET /products/1", ""), `"price_cents":7,`)
}
