package bakery

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/shopcache/shopcache"
	"github.com/shopcache/shopcache/cart"
	"github.com/shopcache/shopcache/stock"
)

// Bill is a checkout: the lines that were selected when it began, and their order.
type Bill struct {
	Order
	Lines      []CartLine `json:"lines"`
	TotalCents int64      `json:"total_cents"`
}

// cartOrderPrefix keeps the orders of checkouts apart from those that are placed directly.
const cartOrderPrefix = "cart-"

func cartOrderID(checkoutID string) string { return cartOrderPrefix + checkoutID }

// errRivalCheckout refuses the slower of two checkouts that begin at once.
var errRivalCheckout = &refusal{status: http.StatusConflict, Code: "rival_checkout", Reason: "another checkout of this cart has just begun"}

// Checkout reserves a cart's selected lines as one order. The first request
// stores the lines, and a repeat uses those: the cart may hold others by then.
// A buyer has one open checkout, so that two tabs cannot both buy the same lines.
func (c *Carts) Checkout(ctx context.Context, buyer, checkoutID string) (Bill, error) {
	// The last is read first, so that it is never this checkout when that is not found.
	last, err := c.table.lastCheckout(ctx, buyer)
	if err != nil {
		return Bill{}, err
	}
	bought, err := c.table.findCheckout(ctx, buyer, checkoutID)
	switch {
	case errors.Is(err, stock.ErrUnknownOrder):
		bought, err = c.begin(ctx, buyer, checkoutID, last)
	case err != nil, bought.finished:
	case bought.number < last.number:
		err = stock.ErrCancelled
	default:
		// A checkout that the stock refused has no claim to its prices.
		if _, err = c.sale.Order(ctx, buyer, cartOrderID(checkoutID)); errors.Is(err, stock.ErrUnknownOrder) {
			err = c.comparePrices(ctx, bought.lines)
		}
	}
	if err != nil {
		return Bill{}, err
	}
	// The row knows better than the stock, which hears of a payment late, and forgets an order after a day.
	if bought.finished {
		return bought.paidBill(), nil
	}
	receipt, err := c.sale.place(ctx, stock.Order{ID: cartOrderID(checkoutID), Buyer: buyer, Lines: bought.units()})
	return bought.bill(receipt), err
}

// begin stores the checkout that follows last. Only one can have the next number,
// and it reads the cart after last has ended, so no unit is in two that can be paid.
func (c *Carts) begin(ctx context.Context, buyer, checkoutID string, last checkout) (checkout, error) {
	if err := c.end(ctx, buyer, last); err != nil {
		return checkout{}, err
	}
	lines, failure := c.selectedLines(ctx, buyer)
	if failure == nil {
		if err := c.table.addCheckout(ctx, buyer, checkout{id: checkoutID, number: last.number + 1, lines: lines}); err != nil {
			return checkout{}, err
		}
		failure = errRivalCheckout
	}
	// The row that stands counts. Another copy of this request may have stored it, and even emptied the cart.
	stored, err := c.table.findCheckout(ctx, buyer, checkoutID)
	if errors.Is(err, stock.ErrUnknownOrder) {
		return checkout{}, failure
	}
	return stored, err
}

// end cancels a checkout, even ahead of its Reserve. If it turns out to be paid, its lines leave the cart.
func (c *Carts) end(ctx context.Context, buyer string, open checkout) error {
	if open.number == 0 || open.finished {
		return nil
	}
	_, err := c.Cancel(ctx, buyer, open.id)
	switch {
	case errors.Is(err, stock.ErrConfirmed):
		_, err = c.Pay(ctx, buyer, open.id)
	case errors.Is(err, stock.ErrExpired), errors.Is(err, stock.ErrUnknownOrder):
		return nil
	}
	return err
}

func (c *Carts) selectedLines(ctx context.Context, buyer string) ([]CartLine, error) {
	current, err := c.store.Get(ctx, buyer)
	if err != nil {
		return nil, err
	}
	lines := slices.DeleteFunc(cartLines(current.Lines), func(line CartLine) bool { return !line.Selected })
	if len(lines) == 0 {
		return nil, &refusal{status: http.StatusConflict, Code: "nothing_selected", Reason: "the cart has no selected line"}
	}
	return lines, c.comparePrices(ctx, lines)
}

// comparePrices refuses lines whose price is no longer the one that the shopper saw.
func (c *Carts) comparePrices(ctx context.Context, lines []CartLine) error {
	var ids []int64
	for _, line := range lines {
		ids = append(ids, line.Product)
	}
	products, err := c.catalog.Quotes(ctx, ids)
	if err != nil {
		return err
	}
	changed := map[int64]int64{}
	for _, line := range lines {
		product, exists := products[line.Product]
		if !exists {
			return stock.ErrUnknownSKU
		}
		if product.PriceCents != line.PriceCents {
			changed[line.Product] = product.PriceCents
		}
	}
	if len(changed) > 0 {
		return &refusal{status: http.StatusConflict, Code: "price_changed", Reason: "a price has changed", Prices: changed}
	}
	return nil
}

// Pay sells a checkout's order, and takes what it bought out of the cart.
// Each step is safe to repeat, so after any error send the request again.
func (c *Carts) Pay(ctx context.Context, buyer, checkoutID string) (Bill, error) {
	bought, err := c.table.findCheckout(ctx, buyer, checkoutID)
	if err != nil {
		return Bill{}, err
	}
	if bought.finished { // Once alone would not do: a cart remembers only its last 2,000 updates
		return bought.paidBill(), nil
	}
	bill, err := c.sell(ctx, buyer, bought)
	if err != nil {
		return Bill{}, err
	}
	var lines []cart.Line
	for _, line := range bought.lines {
		lines = append(lines, cart.Line{SKU: SKU(line.Product), Variant: line.Variant, Quantity: line.Quantity})
	}
	if _, err := c.store.Update(ctx, buyer, cart.Once("paid-"+checkoutID), cart.RemoveBought(lines...)); err != nil {
		return Bill{}, err
	}
	return bill, c.table.finishCheckout(ctx, buyer, checkoutID)
}

// sell records the payment and sells the held units in one transaction. Whenever this
// process dies, there is no payment without its units, and no sale without its payment.
func (c *Carts) sell(ctx context.Context, buyer string, bought checkout) (Bill, error) {
	tx, err := c.table.DB.BeginTx(ctx, nil)
	if err != nil {
		return Bill{}, err
	}
	defer func() { _ = tx.Rollback() }()
	bill := bought.paidBill()
	added, err := c.table.addPayment(ctx, tx, buyer, bought.id, bill.TotalCents)
	if err != nil {
		return Bill{}, err
	}
	if err := c.sale.books.ConfirmTx(ctx, tx, buyer, cartOrderID(bought.id)); err != nil {
		return Bill{}, err
	}
	if err := tx.Commit(); err != nil {
		return Bill{}, errors.Join(shopcache.ErrOutcomeUnknown, err)
	}
	bill.Replayed = !added
	return bill, nil
}

// Cancel puts an unpaid checkout's units back on sale. Its lines never left the cart.
func (c *Carts) Cancel(ctx context.Context, buyer, checkoutID string) (Order, error) {
	receipt, err := c.sale.Cancel(ctx, buyer, cartOrderID(checkoutID))
	return newOrder(receipt), err
}
