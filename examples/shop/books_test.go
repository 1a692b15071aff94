package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/shopcache/shopcache/examples/shop/bakery"
	"github.com/shopcache/shopcache/examples/shop/internal/backend"
	"github.com/shopcache/shopcache/internal/testkit/mariadbtest"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/stock"
	"github.com/shopcache/shopcache/stock/ledger"
)

// patience bounds waits that take seconds on a quiet machine.
const patience = 3 * time.Minute

// deployment is a Redis and a MariaDB that outlast the shop's processes.
type deployment struct {
	redis   *redistest.Server
	mariadb *mariadbtest.Server
}

// deploy makes the test parallel, since these spend their time waiting for leases and servers.
func deploy(t *testing.T) deployment {
	t.Helper()
	t.Parallel()
	return deployment{redistest.Start(t, redistest.Single), mariadbtest.Start(t)}
}

// servingShop is a process of -serve.
type servingShop struct {
	childShop
	url string
}

func (d deployment) serve(t *testing.T) servingShop {
	t.Helper()
	child := startShop(t, "-serve", "0", "-redis", d.redis.URL(), "-mysql", d.mariadb.DSN())
	_, url, _ := strings.Cut(child.awaitLine(t, "Serving"), "curl ")
	return servingShop{child, strings.TrimSuffix(url, "/products/1")}
}

// ask sends a request such as "GET /stats", and returns the answer's body.
func (s servingShop) ask(t *testing.T, line, body string) string {
	t.Helper()
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(t.Context(), method, s.url+path, strings.NewReader(body))
	require.NoError(t, err)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return string(answer)
}

func count(t *testing.T, db *sql.DB, query string) (n int) {
	t.Helper()
	require.NoError(t, db.QueryRowContext(t.Context(), query).Scan(&n))
	return n
}

// awaitRows waits until a query counts something.
func awaitRows(t *testing.T, db *sql.DB, query string) {
	t.Helper()
	for began := time.Now(); count(t, db, query) == 0; time.Sleep(20 * time.Millisecond) {
		require.Less(t, time.Since(began), patience, query)
	}
}

func TestARestartContinuesTheSale(t *testing.T) {
	const one, most = `{"product": 500, "units": 1}`, `{"product": 501, "units": 39}`
	d := deploy(t)
	shop := d.serve(t)
	restart := func(wipe bool) {
		require.Equal(t, exitOK, shop.interrupt(t))
		if wipe {
			d.redis.OnEach(t, "FLUSHALL")
		}
		shop = d.serve(t)
	}
	assert.Contains(t, shop.ask(t, "PUT /buyers/ann/orders/1", one), `"held"`)
	assert.Contains(t, shop.ask(t, "POST /buyers/ann/orders/1/pay", ""), `"sold"`)
	assert.Contains(t, shop.ask(t, "PUT /buyers/bob/orders/1", most), `"held"`)
	assert.Contains(t, shop.ask(t, "POST /buyers/bob/orders/1/pay", ""), `"sold"`)
	restart(false)
	const settled = `{"unsold":499,"sold_in_redis":1,"sold_in_database":1,"reconciled":true}`
	assert.JSONEq(t, settled, shop.ask(t, "POST /products/500/settle", ""))

	restart(true)
	assert.Contains(t, shop.ask(t, "PUT /buyers/bob/orders/1", most), `"replayed":true`)
	assert.Contains(t, shop.ask(t, "PUT /buyers/cat/orders/1", most), `"code":"sold_out","left":1`)
	assert.Contains(t, shop.ask(t, "PUT /buyers/cat/orders/2", one), `"code":"not_on_sale"`)
	assert.JSONEq(t, settled, shop.ask(t, "POST /products/500/settle", ""))
}

func TestASaleOfTheFirstReleaseGoesOn(t *testing.T) {
	d := deploy(t)
	script, err := os.ReadFile("testdata/first_release.sql")
	require.NoError(t, err)
	db := d.mariadb.DB(t)
	for statement := range strings.SplitSeq(strings.TrimSpace(string(script)), ";\n") {
		_, err := db.ExecContext(t.Context(), statement)
		require.NoError(t, err)
	}

	// Redis is empty, so all that the shop knows comes from those tables.
	shop := d.serve(t)
	assert.Contains(t, shop.ask(t, "PUT /buyers/ann/orders/2", `{"product": 500, "units": 1}`), `"code":"buyer_limit"`)
	assert.Contains(t, shop.ask(t, "PUT /carts/bob/checkouts/1", ""), `{"state":"sold","units":{"501":39}`)
	assert.Contains(t, shop.ask(t, "PUT /buyers/cat/orders/1", `{"product": 501, "units": 2}`), `"code":"sold_out","left":1`)
	assert.Contains(t, shop.ask(t, "PUT /buyers/cat/orders/2", `{"product": 501, "units": 1}`), `"held"`)
	assert.Contains(t, shop.ask(t, "POST /buyers/cat/orders/2/pay", ""), `"sold"`)

	require.Equal(t, exitOK, shop.interrupt(t))
	shop = d.serve(t) // and imports nothing twice
	assert.JSONEq(t, `{"unsold":0,"sold_in_redis":40,"sold_in_database":40,"reconciled":true}`, shop.ask(t, "POST /products/501/settle", ""))
}

// The test places the orders, and only the shop's processes relay and restore.
func TestTheBooksSurviveCrashes(t *testing.T) {
	const orders, quarter, spare = 12_000, 3000, 1000
	d := deploy(t)
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	defer cancel()
	began := time.Now()
	reached := func(step string) { t.Logf("%s after %.1f s", step, time.Since(began).Seconds()) }
	relay := d.serve(t)
	db, err := backend.OpenDatabase(ctx, backend.Address{MySQL: d.mariadb.DSN()})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	sku := bakery.SKU(backend.BulkProduct)
	store, err := stock.New(d.redis.Client(t), stock.Config{Name: db.ShopName, RedisTimeout: 30 * time.Second})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, store.Close()) })
	require.NoError(t, store.Adjust(ctx, stock.Adjustment{ID: "more", SKU: sku, Delta: orders + spare - backend.BulkUnits}))

	order := func(n int) stock.Order {
		return stock.Order{Buyer: "buyer-" + strconv.Itoa(n), ID: strconv.Itoa(n), Lines: []stock.Line{{SKU: sku, Units: 1}}}
	}
	// sell places a range of orders in the background.
	sell := func(from, to int, replayed bool) (wait func() error) {
		const buyers = 200
		var group errgroup.Group
		for first := range buyers {
			group.Go(func() error {
				for n := from + first; n < to; n += buyers {
					if receipt, err := store.Deduct(ctx, order(n)); err != nil || receipt.Replayed != replayed {
						return errors.Join(fmt.Errorf("order %d got %+v", n, receipt), err)
					}
				}
				return nil
			})
		}
		return group.Wait
	}
	exec := func(statement string) {
		_, err := db.ExecContext(ctx, statement)
		require.NoError(t, err)
	}

	// Order 0 is the only hold. The table refuses that event, and takes the confirmation.
	exec("ALTER TABLE shopcache_demo_orders ADD CONSTRAINT no_holds CHECK (state <> 'held')")
	wait := sell(1, quarter, false)
	awaitRows(t, db.DB, "SELECT COUNT(*) FROM shopcache_demo_orders")
	require.NoError(t, wait())

	// The relay dies inside a transaction, with the ledger's own tables written.
	lock, err := db.Conn(ctx)
	require.NoError(t, err)
	t.Cleanup(func() { _ = lock.Close() })
	_, err = lock.ExecContext(ctx, "LOCK TABLES shopcache_demo_orders WRITE")
	require.NoError(t, err)
	wait = sell(quarter, 2*quarter, false)
	awaitRows(t, db.DB, "SELECT COUNT(*) FROM information_schema.processlist WHERE info LIKE 'INSERT INTO shopcache_demo_orders%' AND state LIKE 'Waiting%'")
	relay.process.Kill()
	_, err = lock.ExecContext(ctx, "UNLOCK TABLES")
	require.NoError(t, errors.Join(err, lock.Close()))
	stored := count(t, db.DB, "SELECT COUNT(*) FROM shopcache_demo_orders")
	relay = d.serve(t)
	require.NoError(t, wait())
	reached("the relay was replaced")

	// MariaDB dies while the new relay is at work, and the sale goes on without it.
	wait = sell(2*quarter, 3*quarter, false)
	awaitRows(t, db.DB, fmt.Sprintf("SELECT COUNT(*) > %d FROM shopcache_demo_orders", stored))
	d.mariadb.Stop()
	require.NoError(t, wait())
	_, err = store.Reserve(ctx, order(0))
	require.NoError(t, err)
	// These come between, since a batch with both of its events would write no row for the hold.
	require.NoError(t, sell(3*quarter, orders, false)())
	_, err = store.Confirm(ctx, order(0).Buyer, order(0).ID)
	require.NoError(t, err)
	for began := time.Now(); strings.Contains(relay.ask(t, "GET /stats", ""), `"RelayErrors":0,`); time.Sleep(20 * time.Millisecond) {
		require.Less(t, time.Since(began), patience, "the relay never met the outage")
	}
	d.mariadb.Restart(t)
	reached("MariaDB was back")

	// The shop catches up by itself. The test then opens a Ledger of its own, only to mend the dead letter.
	awaitRows(t, db.DB, fmt.Sprintf("SELECT COUNT(*) = %d FROM shopcache_demo_orders", orders))
	books, err := ledger.Open(ctx, d.redis.Client(t), db.DB, ledger.Config{
		Stock:    stock.Config{Name: db.ShopName, RedisTimeout: 30 * time.Second},
		OnEvents: bakery.OrderTable{DB: db.Database, Sale: db.ShopName}.Write,
	})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, books.Close()) })
	differences, err := books.Reconcile(ctx)
	require.NoError(t, err)
	require.Len(t, differences, 1)
	assert.Len(t, differences[0].DeadLetters, 1)
	assert.Equal(t, stock.Level{Available: spare + 1, Held: -1, Sold: orders}, differences[0].Database)
	exec("ALTER TABLE shopcache_demo_orders DROP CONSTRAINT no_holds")
	_, err = books.ReplayDeadLetters(ctx)
	require.NoError(t, errors.Join(err, books.Close()))

	requireEqualBooks := func() {
		level, err := store.Level(ctx, sku)
		require.NoError(t, err)
		require.Equal(t, stock.Level{Available: spare, Sold: orders}, level)
		var booked stock.Level
		const sums = "SELECT SUM(available), SUM(held), SUM(sold) FROM shopcache_stock_levels WHERE sku = ?"
		require.NoError(t, db.QueryRowContext(ctx, sums, sku).Scan(&booked.Available, &booked.Held, &booked.Sold))
		require.Equal(t, level, booked)
		require.Equal(t, orders, count(t, db.DB, "SELECT COUNT(*) FROM shopcache_demo_orders WHERE state = 'sold' AND units = 1"))
		require.Equal(t, orders, count(t, db.DB, "SELECT COUNT(*) FROM shopcache_stock_events WHERE kind IN ('sold', 'confirmed')"))
	}
	requireEqualBooks()
	reached("the books were equal")

	// The running shop notices the loss by itself.
	d.redis.OnEach(t, "FLUSHALL")
	require.Eventually(t, func() bool {
		_, err := store.Level(ctx, sku)
		return err == nil
	}, patience, 100*time.Millisecond)
	reached("Redis was restored")
	require.NoError(t, sell(0, orders, true)())
	requireEqualBooks()
	reached("every order was sent again")
	assert.JSONEq(t, `{"unsold":1000,"sold_in_redis":12000,"sold_in_database":12000,"reconciled":true}`,
		relay.ask(t, "POST /products/501/settle", ""))
}
