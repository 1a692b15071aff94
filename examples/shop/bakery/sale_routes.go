package bakery

import (
	"context"
	"crypto/rand"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/shopcache/shopcache/stock"
)

// Checkout is the answer to POST /products/{id}/checkout, and to an admitted POST /buyers/{buyer}/lines/{id}.
type Checkout struct {
	OrderID string `json:"order_id"`
}

// Purchase is the body of PUT /buyers/{buyer}/orders/{order}.
type Purchase struct {
	Product int64 `json:"product"`
	Units   int64 `json:"units"`
}

// Order is the answer of the routes under /buyers.
type Order struct {
	State    stock.State      `json:"state"`
	Units    map[string]int64 `json:"units"` // by product
	PayBy    time.Time        `json:"pay_by,omitzero"`
	Replayed bool             `json:"replayed,omitzero"` // an earlier request had already done it
}

// AddSaleRoutes adds the routes of the flash sale, all of them safe to repeat. limit is [Sale.Limit].
// A real shop takes the buyer from the login, never from the URL.
func AddSaleRoutes(mux *http.ServeMux, sale *Sale, limit func(http.Handler) http.Handler, logger *slog.Logger) {
	const order = "/buyers/{buyer}/orders/{order}"
	h := saleHandlers{sale}
	mux.Handle("POST /products/{id}/checkout", route(logger, h.checkout))
	mux.Handle("POST /products/{id}/settle", route(logger, h.settle))
	for sku, room := range sale.door.rooms {
		// The middleware answers those who must wait, so only the admitted get an order ID.
		admitted := route(logger, func(*http.Request) (Checkout, error) { return Checkout{rand.Text()}, nil })
		mux.Handle("POST /buyers/{buyer}/lines/"+sku, limit(room.Middleware(buyerOf)(admitted)))
	}
	mux.Handle("PUT "+order, limit(route(logger, h.reserve)))
	mux.Handle("GET "+order, route(logger, onOrder(sale.Order)))
	mux.Handle("POST "+order+"/pay", route(logger, onOrder(sale.Pay)))
	mux.Handle("POST "+order+"/cancel", route(logger, onOrder(sale.Cancel)))
}

type saleHandlers struct {
	sale *Sale
}

func (h saleHandlers) checkout(r *http.Request) (Checkout, error) {
	id, err := parseID(r.PathValue("id"))
	if err != nil {
		return Checkout{}, err
	}
	orderID, err := h.sale.Checkout(id)
	return Checkout{orderID}, err
}

func (h saleHandlers) settle(r *http.Request) (Settlement, error) {
	id, err := parseID(r.PathValue("id"))
	if err != nil {
		return Settlement{}, err
	}
	// A hold can outlast a request. The caller is then told to send it again.
	ctx, cancel := context.WithTimeout(r.Context(), 20*time.Second)
	defer cancel()
	return h.sale.Settle(ctx, id)
}

func (h saleHandlers) reserve(r *http.Request) (Order, error) {
	purchase, err := readJSON[Purchase](r, `{"product": 500, "units": 1}`)
	if err != nil {
		return Order{}, err
	}
	if purchase.Product < 1 {
		return Order{}, badRequest("product must be a positive ID")
	}
	if strings.HasPrefix(r.PathValue("order"), cartOrderPrefix) {
		return Order{}, badRequest("order IDs that start with %q are kept for carts", cartOrderPrefix)
	}
	receipt, err := h.sale.Reserve(r.Context(), r.PathValue("buyer"), r.PathValue("order"), purchase.Product, purchase.Units)
	return newOrder(receipt), err
}

func onOrder(act func(ctx context.Context, buyer, orderID string) (stock.Receipt, error)) func(*http.Request) (Order, error) {
	return func(r *http.Request) (Order, error) {
		receipt, err := act(r.Context(), r.PathValue("buyer"), r.PathValue("order"))
		return newOrder(receipt), err
	}
}

func newOrder(receipt stock.Receipt) Order {
	order := Order{State: receipt.State, Units: map[string]int64{}, PayBy: receipt.ExpiresAt.UTC(), Replayed: receipt.Replayed}
	for _, line := range receipt.Lines {
		order.Units[line.SKU] += line.Units
	}
	return order
}
