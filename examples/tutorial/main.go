// The tutorial's shop: a cached product page, a cart and a checkout.
package main

import (
	"context"
	"database/sql"
	"errors"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	_ "modernc.org/sqlite"

	"github.com/shopcache/shopcache"
	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/cache/outbox"
	"github.com/shopcache/shopcache/cart"
	"github.com/shopcache/shopcache/stock"
	"github.com/shopcache/shopcache/stock/ledger"
)

const tables = `
	CREATE TABLE IF NOT EXISTS products (sku TEXT PRIMARY KEY, name TEXT, cents INT);
	CREATE TABLE IF NOT EXISTS orders (buyer TEXT, id TEXT, cents INT, UNIQUE (buyer, id))`

type shop struct {
	db       *sql.DB
	products *cache.Loader[string, product]
	changes  *outbox.Outbox
	carts    *cart.Store
	books    *ledger.Ledger
}

func run(ctx context.Context, redisAddress string, listener net.Listener) (err error) {
	client, err := shopcache.Connect(redisAddress)
	if err != nil {
		return err
	}
	defer client.Close()
	db, err := sql.Open("sqlite", "shop.db?_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)")
	if err != nil {
		return err
	}
	defer db.Close()
	if _, err := db.ExecContext(ctx, tables); err != nil {
		return err
	}

	s := &shop{db: db}
	defer func() { err = errors.Join(err, shopcache.Close(s.changes, s.products, s.carts, s.books)) }()
	s.products, err = cache.New(client, cache.Config[string, product]{Name: "product", Load: s.selectProduct})
	if err != nil {
		return err
	}
	s.changes, err = outbox.Open(ctx, client, db, outbox.Config{})
	if err != nil {
		return err
	}
	s.carts, err = cart.New(client, cart.Config{Name: "shop"})
	if err != nil {
		return err
	}
	s.books, err = ledger.Open(ctx, client, db, ledger.Config{Stock: stock.Config{Name: "shop"}})
	if err != nil {
		return err
	}
	return serve(ctx, listener, s.routes())
}

func (s *shop) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /products/{sku}", handler(s.showProduct))
	mux.Handle("PUT /products/{sku}", handler(s.addProduct))
	mux.Handle("PUT /products/{sku}/price", handler(s.setPrice))
	mux.Handle("GET /buyers/{buyer}/cart", handler(s.showCart))
	mux.Handle("PUT /buyers/{buyer}/cart/changes/{id}", handler(s.changeCart))
	mux.Handle("PUT /buyers/{buyer}/orders/{id}", handler(s.checkOut))
	mux.Handle("PUT /buyers/{buyer}/orders/{id}/payment", handler(s.pay))
	return mux
}

// serve answers requests until ctx ends, and then lets the running ones finish.
func serve(ctx context.Context, listener net.Listener, routes http.Handler) error {
	server := &http.Server{Handler: routes, ReadTimeout: 10 * time.Second}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		grace, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		defer cancel()
		return server.Shutdown(grace)
	}
}

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: go run . REDIS_ADDRESS HTTP_ADDRESS")
	}
	listener, err := net.Listen("tcp", os.Args[2])
	if err != nil {
		log.Fatal(err)
	}
	log.Print("listening on ", listener.Addr())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err = run(ctx, os.Args[1], listener)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}
