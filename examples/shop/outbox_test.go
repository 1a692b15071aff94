package main

import (
	"bufio"
	"context"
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
)

// These give the child process its servers.
const (
	writerRedis = "SHOP_TEST_WRITER_REDIS"
	writerMySQL = "SHOP_TEST_WRITER_MYSQL"
)

const oldProduct, newProduct = 1, 20_000

// newShop returns a shop that is not open, so it runs no outbox worker.
func newShop(t *testing.T, url, dsn string, wrap func(bakery.ProductStore) bakery.ProductStore) (*bakery.Shop, *backend.Database) {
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
		Products: wrap(db.ProductTable()),
		Sale:     redis.Sale(db.ShopName, timeToPay),
		Logger:   slog.New(slog.DiscardHandler),
	})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, shop.Close()) })
	return shop, db
}

// stuckStore commits, and then does not return to the catalog, which would invalidate.
type stuckStore struct{ bakery.ProductStore }

func (s stuckStore) Put(ctx context.Context, id int64, details bakery.Details) (bakery.Product, error) {
	product, err := s.ProductStore.Put(ctx, id, details)
	if err == nil {
		fmt.Println("committed")
		bufio.NewScanner(os.Stdin).Scan()
	}
	return product, err
}

func TestTheOutboxOutlivesAKilledWriter(t *testing.T) {
	if url := os.Getenv(writerRedis); url != "" {
		writer, _ := newShop(t, url, os.Getenv(writerMySQL), func(s bakery.ProductStore) bakery.ProductStore { return stuckStore{s} })
		for _, id := range []int64{oldProduct, newProduct} {
			go func() {
				_, err := writer.Catalog.Put(t.Context(), id, bakery.Details{Name: "Fig roll", Description: "Soft.", PriceCents: 250})
				t.Errorf("the writer was not killed: %v", err)
			}()
		}
		bufio.NewScanner(os.Stdin).Scan() // until the parent kills this process
		return
	}
	ctx, d := t.Context(), deploy(t)
	url, dsn := d.redis.URL(), d.mariadb.DSN()
	asIs := func(s bakery.ProductStore) bakery.ProductStore { return s }
	reader, db := newShop(t, url, dsn, asIs)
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

	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), writerRedis+"="+url, writerMySQL+"="+dsn)
	_, err := cmd.StdinPipe()
	require.NoError(t, err)
	writer := startChild(t, cmd)
	writer.awaitLine(t, "committed")
	writer.awaitLine(t, "committed")
	writer.process.Kill()

	require.Equal(t, before, read(oldProduct), "nobody has told the cache")
	require.Equal(t, cache.ErrNotFound.Error(), read(newProduct))
	require.Positive(t, reader.Stats().Filter.Refused, "it is the filter that hides the new row")

	worker, _ := newShop(t, url, dsn, asIs)
	require.NoError(t, worker.Open(ctx))
	awaitRows(t, db.DB, "SELECT COUNT(*) = 0 FROM shopcache_demo_outbox")
	assert.EventuallyWithT(t, func(t *assert.CollectT) {
		assert.Equal(t, after, read(oldProduct))
		assert.Equal(t, after, read(newProduct))
	}, 20*time.Second, 5*time.Millisecond)
	assert.Zero(t, worker.Stats().Filter.Rebuilds, "a rebuild would have found the row too")
}
