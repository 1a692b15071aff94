// The tutorial's shop: a cached product page, a cart and a checkout.
package main

import (
	"context"
	"errors"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/shopcache/shopcache"
	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/cart"
	"github.com/shopcache/shopcache/stock"
)

type shop struct {
	products *cache.Loader[string, product]
	carts    *cart.Store
	stock    *stock.Store
}

func run(ctx context.Context, redisAddress string, listener net.Listener) (err error) {
	client, err := shopcache.Connect(redisAddress)
	if err != nil {
		return err
	}
	defer client.Close()

	var s shop
	defer func() { err = errors.Join(err, shopcache.Close(s.products, s.carts, s.stock)) }()
	s.products, err = cache.New(client, cache.Config[string, product]{Name: "product", Load: selectProduct})
	if err != nil {
		return err
	}
	s.carts, err = cart.New(client, cart.Config{Name: "shop"})
	if err != nil {
		return err
	}
	s.stock, err = stock.New(client, stock.Config{Name: "shop"})
	if err != nil {
		return err
	}

	mux := http.NewServeMux()
	mux.Handle("GET /products/{sku}", handler(s.showProduct))
	mux.Handle("PUT /products/{sku}", handler(s.addProduct))
	mux.Handle("PUT /products/{sku}/price", handler(s.setPrice))
	mux.Handle("GET /buyers/{buyer}/cart", handler(s.showCart))
	mux.Handle("PUT /buyers/{buyer}/cart/changes/{id}", handler(s.changeCart))
	mux.Handle("PUT /buyers/{buyer}/orders/{id}", handler(s.checkOut))
	mux.Handle("PUT /buyers/{buyer}/orders/{id}/payment", handler(s.pay))
	return serve(ctx, listener, mux)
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
