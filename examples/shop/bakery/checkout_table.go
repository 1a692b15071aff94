package bakery

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/shopcache/shopcache/stock"
)

// checkoutTable holds the checkouts of one shop.
type checkoutTable struct {
	DB   Database
	Shop string
}

// checkout is a row of the checkouts table. It has what the stock's order lacks: variants and prices.
type checkout struct {
	id       string
	number   int64 // counts a buyer's checkouts from 1
	lines    []CartLine
	finished bool // it is paid, and its lines have left the cart
}

// units has a line for each variant. The stock adds up those of one SKU.
func (c checkout) units() (units []stock.Line) {
	for _, line := range c.lines {
		units = append(units, stock.Line{SKU: SKU(line.Product), Units: line.Quantity})
	}
	return units
}

func (c checkout) bill(receipt stock.Receipt) Bill {
	bill := Bill{Order: newOrder(receipt), Lines: c.lines}
	for _, line := range c.lines {
		bill.TotalCents += line.Quantity * line.PriceCents
	}
	return bill
}

func (c checkout) paidBill() Bill {
	return c.bill(stock.Receipt{State: stock.Sold, Lines: c.units(), Replayed: true})
}

// findCheckout returns stock.ErrUnknownOrder if there is none.
func (t checkoutTable) findCheckout(ctx context.Context, buyer, id string) (checkout, error) {
	return t.readCheckout(ctx, `AND id = ?`, []byte(t.Shop), []byte(buyer), []byte(id))
}

// lastCheckout returns number 0 if there is none.
func (t checkoutTable) lastCheckout(ctx context.Context, buyer string) (checkout, error) {
	last, err := t.readCheckout(ctx, `ORDER BY number DESC LIMIT 1`, []byte(t.Shop), []byte(buyer))
	if errors.Is(err, stock.ErrUnknownOrder) {
		return checkout{}, nil
	}
	return last, err
}

func (t checkoutTable) readCheckout(ctx context.Context, tail string, args ...any) (found checkout, err error) {
	const query = `SELECT id, number, items, finished FROM shopcache_demo_checkouts WHERE shop = ? AND buyer = ? `
	var items []byte
	err = t.DB.pool().row(ctx, query+tail, args...).Scan(&found.id, &found.number, &items, &found.finished)
	if errors.Is(err, sql.ErrNoRows) {
		return found, stock.ErrUnknownOrder
	}
	if err != nil {
		return found, fmt.Errorf("find the checkout: %w", err)
	}
	err = json.Unmarshal(items, &found.lines)
	return found, err
}

// addCheckout does nothing if the buyer has a row with that number.
func (t checkoutTable) addCheckout(ctx context.Context, buyer string, c checkout) error {
	items, err := json.Marshal(c.lines)
	if err != nil {
		return err
	}
	row := []any{[]byte(t.Shop), []byte(buyer), []byte(c.id), c.number, items}
	if err := t.DB.AddMissing(ctx, "shopcache_demo_checkouts (shop, buyer, id, number, items)", [][]any{row}); err != nil {
		return fmt.Errorf("store the checkout: %w", err)
	}
	return nil
}

// addPayment reports whether the checkout had no payment yet.
func (t checkoutTable) addPayment(ctx context.Context, tx *sql.Tx, buyer, id string, cents int64) (added bool, err error) {
	const insert = `INSERT INTO shopcache_demo_payments (shop, buyer, id, cents) VALUES (?, ?, ?, ?)`
	result, err := t.DB.in(tx).exec(ctx, insert+t.DB.Dialect.keepFirst, []byte(t.Shop), []byte(buyer), []byte(id), cents)
	if err != nil {
		return false, fmt.Errorf("record the payment: %w", err)
	}
	rows, err := result.RowsAffected()
	return rows > 0, err
}

func (t checkoutTable) finishCheckout(ctx context.Context, buyer, id string) error {
	const update = `UPDATE shopcache_demo_checkouts SET finished = TRUE WHERE shop = ? AND buyer = ? AND id = ?`
	if _, err := t.DB.pool().exec(ctx, update, []byte(t.Shop), []byte(buyer), []byte(id)); err != nil {
		return fmt.Errorf("finish the checkout: %w", err)
	}
	return nil
}
