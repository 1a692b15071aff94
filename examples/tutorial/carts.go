package main

import (
	"net/http"

	"github.com/shopcache/shopcache/cart"
)

func (s *shop) showCart(r *http.Request) (cart.Cart, error) {
	return s.carts.Get(r.Context(), r.PathValue("buyer"))
}

func (s *shop) changeCart(r *http.Request) (cart.Cart, error) {
	body, err := decode[struct {
		SKU string
		Add int64 // negative to take units out
	}](r)
	if err != nil {
		return cart.Cart{}, err
	}
	if _, err := s.products.Get(r.Context(), body.SKU); err != nil {
		return cart.Cart{}, err
	}
	once := cart.Once("change-" + r.PathValue("id"))
	return s.carts.Update(r.Context(), r.PathValue("buyer"), once, cart.Add(body.SKU, body.Add))
}
