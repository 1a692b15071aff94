package main

import (
	"context"
	"database/sql"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// start runs the shop, and returns a function that sends it a request and checks the answer.
func start(t *testing.T, redisAddress string) func(request, body string, status int, answer string) {
	t.Chdir(t.TempDir())
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- run(ctx, redisAddress, listener) }()
	t.Cleanup(func() {
		stop()
		assert.NoError(t, <-done)
	})
	return func(request, body string, status int, answer string) {
		t.Helper()
		method, path, _ := strings.Cut(request, " ")
		r, err := http.NewRequestWithContext(ctx, method, "http://"+listener.Addr().String()+path, strings.NewReader(body))
		require.NoError(t, err)
		response, err := http.DefaultClient.Do(r)
		require.NoError(t, err)
		defer response.Body.Close()
		text, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		t.Logf("%s: %d %s", request, response.StatusCode, text)
		assert.Equal(t, status, response.StatusCode, request)
		assert.Contains(t, string(text), answer, request)
	}
}

// awaitRow waits until a query of the shop's database says true.
func awaitRow(t *testing.T, query string) {
	t.Helper()
	db, err := sql.Open("sqlite", "shop.db?_pragma=busy_timeout(10000)")
	require.NoError(t, err)
	defer db.Close()
	require.Eventually(t, func() bool {
		var holds bool
		return db.QueryRowContext(t.Context(), query).Scan(&holds) == nil && holds
	}, 30*time.Second, 10*time.Millisecond, query)
}

func TestTheTutorialsRequests(t *testing.T) {
	send := start(t, miniredis.RunT(t).Addr())
	send("GET /products/cake", "", 404, "not found")
	send("PUT /products/cake", `{"Name":"Plum cake","Cents":2400,"Units":3}`, 200, "Plum cake")
	send("GET /products/cake", "", 200, `"Cents":2400`)
	send("PUT /products/cake/price", `{"Cents":1900}`, 200, "1900")
	send("GET /products/cake", "", 200, `"Cents":1900`)

	for range 2 {
		send("PUT /buyers/ada/cart/changes/1", `{"SKU":"cake","Add":2}`, 200, `"Quantity":2,`)
		send("PUT /buyers/ada/orders/1", "", 200, `{"State":"held","Lines":[{"SKU":"cake","Units":2}],"Cents":3800}`)
	}
	send("PUT /buyers/bob/cart/changes/1", `{"SKU":"cake","Add":2}`, 200, `"Quantity":2,`)
	send("PUT /buyers/bob/orders/1", "", 409, "not enough units")

	send("PUT /buyers/ada/cart/changes/2", `{"SKU":"cake","Add":1}`, 200, `"Quantity":3,`)
	for range 2 {
		send("PUT /buyers/ada/orders/1/payment", "", 200, "sold")
		send("GET /buyers/ada/cart", "", 200, `"Quantity":1,`)
	}
	awaitRow(t, "SELECT sum(sold) = 2 FROM shopcache_stock_levels")
	awaitRow(t, "SELECT group_concat(buyer || ' ' || id || ' ' || cents) = 'ada 1 3800' FROM orders")
	send("PUT /products/cake/price", `{"Cents":2000}`, 200, "2000")
	send("PUT /buyers/ada/orders/1", "", 200, `{"State":"sold","Lines":[{"SKU":"cake","Units":2}],"Cents":3800}`)

	send("PUT /buyers/eve/orders/1", "", 400, "the cart is empty")
	send("PUT /buyers/eve/orders/1/payment", "", 404, "unknown order")
	send("PUT /buyers/eve/cart/changes/1", "{", 400, "invalid")
	send("PUT /buyers/eve/cart/changes/1", `{"SKU":"cake","Add":100}`, 409, "limit")
}

func TestACheckoutWaitsForNoBookingAndOutlastsItsCart(t *testing.T) {
	send := start(t, miniredis.RunT(t).Addr())
	send("PUT /products/cake", `{"Name":"Plum cake","Cents":2400,"Units":3}`, 200, "Plum cake")
	db, err := sql.Open("sqlite", "shop.db?_pragma=busy_timeout(10000)&_txlock=immediate")
	require.NoError(t, err)
	defer db.Close()
	blocker, err := db.BeginTx(t.Context(), nil) // no event can be booked until it ends
	require.NoError(t, err)
	for _, buyer := range []string{"ada", "bob"} {
		send("PUT /buyers/"+buyer+"/cart/changes/1", `{"SKU":"cake","Add":1}`, 200, `"Quantity":1,`)
		send("PUT /buyers/"+buyer+"/orders/1", "", 200, `"held"`)
	}
	require.NoError(t, blocker.Rollback())

	send("PUT /buyers/ada/orders/1/payment", "", 200, "sold")
	awaitRow(t, "SELECT sum(sold) = 1 FROM shopcache_stock_levels")
	send("PUT /buyers/ada/orders/1", "", 200, `{"State":"sold","Lines":[{"SKU":"cake","Units":1}],"Cents":2400}`)
}

func TestABadProductChangesNothing(t *testing.T) {
	send := start(t, miniredis.RunT(t).Addr())
	send("PUT /products/pie", `{"Cents":500}`, 400, "needs a Name")
	send("PUT /products/pie", `{"Name":"Pie","Cents":500,"Unit":5}`, 400, "unknown field")
	send("PUT /products/pie", `{"Name":"Pie","Cents":500,"Units":5}`, 200, "Pie")
	for _, body := range []string{`{}`, `{"Cents":-5}`, `{"Cents":1000000001}`, `{"Price":400}`} {
		send("PUT /products/pie/price", body, 400, "invalid")
	}
	send("GET /products/pie", "", 200, `"Cents":500}`)
}

func TestProductsAreServedWithoutRedis(t *testing.T) {
	server := miniredis.RunT(t)
	send := start(t, server.Addr())
	send("PUT /products/bun", `{"Name":"Bun","Cents":90,"Units":1}`, 200, "Bun")
	server.Close()
	send("GET /products/bun", "", 200, "Bun")
	send("GET /buyers/ada/cart", "", 503, "Service Unavailable")
}

func TestTheShopStartsWithoutRedis(t *testing.T) {
	server := miniredis.RunT(t)
	address := server.Addr()
	server.Close()
	send := start(t, address)
	send("GET /products/bun", "", 404, "not found")
	send("PUT /buyers/ada/orders/1", "", 503, "Service Unavailable")
	require.NoError(t, server.Restart())
	awaitRow(t, "SELECT count(*) = 1 FROM shopcache_stock_stores")
}
