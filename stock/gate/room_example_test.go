package gate_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/shopcache/shopcache"
	"github.com/shopcache/shopcache/internal/testkit/miniserver"
	"github.com/shopcache/shopcache/stock"
	"github.com/shopcache/shopcache/stock/gate"
)

func ExampleRoom() {
	must := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	server, err := miniserver.Start() // stands in for Redis
	must(err)
	defer server.Close()
	client, err := shopcache.Connect(server.Addr())
	must(err)
	defer client.Close()
	store, err := stock.New(client, stock.Config{Name: "sale"})
	must(err)
	defer func() { must(store.Close()) }()
	must(store.Create(context.Background(), stock.Item{SKU: "lamp", Units: 1}))
	account := func(r *http.Request) string { return r.FormValue("as") } // stands in for a session
	showForm := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "One lamp?") })
	mux := http.NewServeMux()

	room, err := gate.NewRoom(client, gate.RoomConfig{Name: "sale", Store: store, SKU: "lamp"})
	must(err)
	defer func() { must(room.Close()) }()

	mux.Handle("GET /checkout", room.Middleware(account)(showForm))

	checkout := func(ctx context.Context, order stock.Order) error {
		if err := room.Verify(ctx, order.Buyer); err != nil {
			return err // gate.ErrNotAdmitted: send them to the line
		}
		if _, err := store.Reserve(ctx, order); err != nil {
			return err
		}
		_ = room.Leave(ctx, order.Buyer) // if this fails, Stay frees the place
		return nil
	}

	for _, visitor := range []string{"ann", "bob"} {
		w := httptest.NewRecorder()
		mux.ServeHTTP(w, httptest.NewRequestWithContext(context.Background(), http.MethodGet, "/checkout?as="+visitor, nil))
		fmt.Print(w.Code, " ", w.Body)
	}
	for _, visitor := range []string{"bob", "ann"} {
		fmt.Println(checkout(context.Background(), stock.Order{ID: "1", Buyer: visitor, Lines: []stock.Line{{SKU: "lamp", Units: 1}}}))
	}
	// Output:
	// 200 One lamp?
	// 429 You are in line, with 0 ahead of you.
	// gate: not admitted
	// <nil>
}
