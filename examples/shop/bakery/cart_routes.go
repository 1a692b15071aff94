package bakery

import (
	"context"
	"log/slog"
	"net/http"
)

// maxRequestID leaves room for the prefixes that the shop puts before an ID.
const maxRequestID = 128

// Cart is the answer of the routes that read or change a cart.
type Cart struct {
	Lines []CartLine `json:"lines"`
	Cut   []CartLine `json:"cut,omitempty"` // what a login had no room for
}

// Login is the body of POST /carts/{owner}/login.
type Login struct {
	Guest string `json:"guest"`
}

// addCartRoutes adds the routes of carts, all of them safe to repeat. A real
// shop takes the owner and the guest from the session, never from the request.
func addCartRoutes(mux *http.ServeMux, carts *Carts, logger *slog.Logger) {
	h := cartHandlers{carts}
	mux.Handle("GET /carts/{owner}", route(logger, h.get))
	mux.Handle("DELETE /carts/{owner}", route(logger, h.delete))
	mux.Handle("PUT /carts/{owner}/changes/{id}", route(logger, h.change))
	mux.Handle("POST /carts/{owner}/login", route(logger, h.logIn))
	mux.Handle("PUT /carts/{owner}/checkouts/{id}", carts.sale.Limit(route(logger, onCheckout(carts.Checkout))))
	mux.Handle("POST /carts/{owner}/checkouts/{id}/pay", route(logger, onCheckout(carts.Pay)))
	mux.Handle("POST /carts/{owner}/checkouts/{id}/cancel", route(logger, onCheckout(carts.Cancel)))
}

type cartHandlers struct {
	carts *Carts
}

func (h cartHandlers) get(r *http.Request) (Cart, error) {
	current, err := h.carts.store.Get(r.Context(), r.PathValue("owner"))
	return Cart{Lines: cartLines(current.Lines)}, err
}

func (h cartHandlers) delete(r *http.Request) (Cart, error) {
	return Cart{Lines: []CartLine{}}, h.carts.store.Delete(r.Context(), r.PathValue("owner"))
}

func (h cartHandlers) change(r *http.Request) (Cart, error) {
	id, err := requestID(r)
	if err != nil {
		return Cart{}, err
	}
	change, err := readJSON[CartChange](r, `{"product": 502, "add": 1}`)
	if err != nil {
		return Cart{}, err
	}
	if change.Product < 1 {
		return Cart{}, badRequest("product must be a positive ID")
	}
	if change.PriceCents != 0 {
		if err := checkPrice(change.Product, change.PriceCents); err != nil {
			return Cart{}, err
		}
	}
	changed, err := h.carts.Change(r.Context(), r.PathValue("owner"), id, change)
	return Cart{Lines: cartLines(changed.Lines)}, err
}

func (h cartHandlers) logIn(r *http.Request) (Cart, error) {
	login, err := readJSON[Login](r, `{"guest": "guest-7"}`)
	if err != nil {
		return Cart{}, err
	}
	merged, err := h.carts.LogIn(r.Context(), login.Guest, r.PathValue("owner"))
	return Cart{Lines: cartLines(merged.Cart.Lines), Cut: cartLines(merged.Cut)}, err
}

func onCheckout[T any](act func(ctx context.Context, buyer, checkoutID string) (T, error)) func(*http.Request) (T, error) {
	return func(r *http.Request) (answer T, err error) {
		id, err := requestID(r)
		if err != nil {
			return answer, err
		}
		return act(r.Context(), r.PathValue("owner"), id)
	}
}

func requestID(r *http.Request) (string, error) {
	id := r.PathValue("id")
	if len(id) > maxRequestID {
		return "", badRequest("the ID is over %d bytes", maxRequestID)
	}
	return id, nil
}
