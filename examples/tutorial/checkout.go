package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/shopcache/shopcache"
	"github.com/shopcache/shopcache/cart"
	"github.com/shopcache/shopcache/stock"
)

type bill struct {
	State stock.State
	Lines []stock.Line
	Cents int64
}

func (s *shop) checkOut(r *http.Request) (bill, error) {
	ctx, buyer, id := r.Context(), r.PathValue("buyer"), r.PathValue("id")
	// A repeated request finds its order, whatever the cart holds by now.
	receipt, err := s.stock.Lookup(ctx, buyer, id)
	if errors.Is(err, stock.ErrUnknownOrder) {
		receipt, err = s.reserveCart(ctx, buyer, id)
	}
	if err != nil {
		return bill{}, err
	}
	b := bill{State: receipt.State, Lines: receipt.Lines}
	for _, line := range receipt.Lines {
		p, err := s.products.Strict().Get(ctx, line.SKU)
		if err != nil {
			return bill{}, err
		}
		b.Cents += p.Cents * line.Units
	}
	return b, nil
}

func (s *shop) reserveCart(ctx context.Context, buyer, id string) (stock.Receipt, error) {
	current, err := s.carts.Get(ctx, buyer)
	if err != nil {
		return stock.Receipt{}, err
	}
	if len(current.Lines) == 0 {
		return stock.Receipt{}, fmt.Errorf("%w: the cart is empty", shopcache.ErrInvalid)
	}
	order := stock.Order{ID: id, Buyer: buyer}
	for _, line := range current.Lines {
		order.Lines = append(order.Lines, stock.Line{SKU: line.SKU, Units: line.Quantity})
	}
	return s.stock.Reserve(ctx, order)
}

// pay runs once the payment provider has taken the money.
func (s *shop) pay(r *http.Request) (stock.State, error) {
	ctx, buyer, id := r.Context(), r.PathValue("buyer"), r.PathValue("id")
	receipt, err := s.stock.Confirm(ctx, buyer, id)
	if err != nil {
		return "", err
	}
	var bought []cart.Line
	for _, line := range receipt.Lines {
		bought = append(bought, cart.Line{SKU: line.SKU, Quantity: line.Units})
	}
	_, err = s.carts.Update(ctx, buyer, cart.Once("paid-"+id), cart.RemoveBought(bought...))
	return receipt.State, err
}
