package demo

import (
	"cmp"
	"context"
	"fmt"
	"net/http"

	"golang.org/x/sync/errgroup"

	"github.com/shopcache/shopcache/examples/shop/bakery"
	"github.com/shopcache/shopcache/stock"
)

// saleStatuses are the answers that a buyer can get. The last three come with Retry-After.
var saleStatuses = []int{
	http.StatusOK, http.StatusForbidden, http.StatusConflict, http.StatusGone,
	http.StatusTooManyRequests, http.StatusServiceUnavailable, http.StatusGatewayTimeout,
}

// habit is how a buyer behaves. The zero habit orders once and pays.
type habit struct {
	doubleClicks bool
	triesForTwo  bool // places a second order once the first is paid
	cancels      bool
	walksAway    bool
}

// buyer uses the routes of the sale, and writes what it is told in a book.
type buyer struct {
	habit
	name  string
	fleet fleet
	home  int // the instance that it orders from; it pays on the next
	book  *book
}

// reply is any answer of the sale's routes.
type reply struct {
	bakery.Checkout
	bakery.Order
	Code string `json:"code"` // of a refusal
}

// ask sends a request, and sends it again for as long as the shop says to.
// Its instance is counted from the buyer's home.
func (b buyer) ask(ctx context.Context, instance int, method, path, body string) (reply, error) {
	return insist[reply](ctx, b.fleet[(b.home+instance)%len(b.fleet)], method, path, body, saleStatuses...)
}

func (b buyer) orderPath(orderID string) string { return "/buyers/" + b.name + "/orders/" + orderID }

func (b buyer) reserve(ctx context.Context, instance int, orderID string, units int64) (reply, error) {
	body := fmt.Sprintf(`{"product":%d,"units":%d}`, b.book.product, units)
	return b.ask(ctx, instance, http.MethodPut, b.orderPath(orderID), body)
}

// buy goes from the checkout to the end of an order, and returns how it ended.
func (b buyer) buy(ctx context.Context, units int64) (ending, error) {
	end, err := b.order(ctx, units)
	if err != nil {
		return end, err
	}
	b.book.ended(end)
	if end == paid && b.triesForTwo {
		b.habit = habit{}
		_, err = b.buy(ctx, units)
	}
	return end, err
}

func (b buyer) order(ctx context.Context, units int64) (ending, error) {
	checkout, err := b.ask(ctx, 0, http.MethodPost, fmt.Sprintf("/products/%d/checkout", b.book.product), "")
	if err != nil || checkout.OrderID == "" {
		return turnedAway, err
	}
	answer, err := b.click(ctx, checkout.OrderID, units)
	if err == nil && answer.State == stock.Held {
		if b.walksAway {
			return abandoned, nil
		}
		action := "/pay"
		if b.cancels {
			action = "/cancel"
		}
		answer, err = b.ask(ctx, 1, http.MethodPost, b.orderPath(checkout.OrderID)+action, "")
	}
	if err != nil {
		return "", err
	}
	switch end := ending(cmp.Or(answer.Code, string(answer.State))); end {
	case paid:
		b.book.bought(purchase{b, checkout.OrderID, answer.Units[bakery.SKU(b.book.product)]})
		return paid, nil
	case refused, overLimit, cancelled, tooSlow:
		return end, nil
	default:
		return "", fmt.Errorf("%s: unexpected answer %q", b.orderPath(checkout.OrderID), end)
	}
}

// click places an order. A double click sends it to two instances at once, and
// goes on with the better answer.
func (b buyer) click(ctx context.Context, orderID string, units int64) (reply, error) {
	if !b.doubleClicks {
		return b.reserve(ctx, 0, orderID, units)
	}
	var answers [2]reply
	var clicks errgroup.Group
	for i := range answers {
		clicks.Go(func() (err error) {
			answers[i], err = b.reserve(ctx, i, orderID, units)
			return err
		})
	}
	err := clicks.Wait()
	b.book.doubleClicked(answers)
	if answers[0].State == stock.Held {
		return answers[0], err
	}
	return answers[1], err
}
