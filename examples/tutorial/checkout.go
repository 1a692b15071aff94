package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/shopcache/shopcache"
	"github.com/shopcache/shopcache/cart"
	"github.com/shopcache/shopcache/stock"
)

var errEmptyCart = fmt.Errorf("%w: the cart is empty", shopcache.ErrInvalid)

type bill struct {
	State stock.State
	Lines []stock.Line
	Cents json.Number
}

func (s *shop) checkOut(r *http.Request) (bill, error) {
	ctx, buyer, id := r.Context(), r.PathValue("buyer"), r.PathValue("id")
	receipt, err := s.reserveCart(ctx, buyer, id)
	if errors.Is(err, stock.ErrConflict) || errors.Is(err, errEmptyCart) {
		// The request may be a repeat, and the cart or its prices have changed since.
		if earlier, cause := s.books.Store().Lookup(ctx, buyer, id); !errors.Is(cause, stock.ErrUnknownOrder) {
			receipt, err = earlier, cause
		}
	}
	return bill{receipt.State, receipt.Lines, json.Number(receipt.Payload)}, err
}

func (s *shop) reserveCart(ctx context.Context, buyer, id string) (stock.Receipt, error) {
	current, err := s.carts.Get(ctx, buyer)
	if err != nil {
		return stock.Receipt{}, err
	}
	if len(current.Lines) == 0 {
		return stock.Receipt{}, errEmptyCart
	}
	var lines []stock.Line
	var cents int64
	for _, line := range current.Lines {
		p, err := s.products.Strict().Get(ctx, line.SKU)
		if err != nil {
			return stock.Receipt{}, err
		}
		lines = append(lines, stock.Line{SKU: line.SKU, Units: line.Quantity})
		cents += p.Cents * line.Quantity
	}
	return s.books.Store().Reserve(ctx, stock.Order{ID: id, Buyer: buyer, Lines: lines, Payload: fmt.Sprint(cents)})
}

// pay runs once the payment provider has taken the money.
func (s *shop) pay(r *http.Request) (stock.State, error) {
	ctx, buyer, id := r.Context(), r.PathValue("buyer"), r.PathValue("id")
	receipt, err := s.books.Store().Lookup(ctx, buyer, id)
	if err != nil {
		return "", err
	}
	if err := s.sell(ctx, buyer, id, receipt.Payload); err != nil {
		return "", err
	}
	var bought []cart.Line
	for _, line := range receipt.Lines {
		bought = append(bought, cart.Line{SKU: line.SKU, Quantity: line.Units})
	}
	_, err = s.carts.Update(ctx, buyer, cart.Once("paid-"+id), cart.RemoveBought(bought...))
	return stock.Sold, err
}

func (s *shop) sell(ctx context.Context, buyer, id, cents string) error {
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if _, err := tx.ExecContext(ctx, "INSERT OR IGNORE INTO orders VALUES (?, ?, ?)", buyer, id, cents); err != nil {
		return err
	}
	if err := s.books.ConfirmTx(ctx, tx, buyer, id); err != nil {
		return err
	}
	return tx.Commit()
}
