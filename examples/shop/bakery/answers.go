package bakery

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/shopcache/shopcache"
	"github.com/shopcache/shopcache/cart"
	"github.com/shopcache/shopcache/stock"
	"github.com/shopcache/shopcache/stock/gate"
)

// answers says what a buyer is told for each error. The first that matches counts,
// and only after the first of all may the call have taken effect.
var answers = []struct {
	err          error
	status       int
	code, reason string
}{
	{shopcache.ErrOutcomeUnknown, http.StatusGatewayTimeout, "outcome_unknown", "this may have gone through; send the same request again"},

	{stock.ErrUnknownSKU, http.StatusNotFound, "not_offered", "this product is not in the sale"},
	{stock.ErrNotOnSale, http.StatusForbidden, "not_on_sale", "the sale is not open"},
	{stock.ErrBuyerLimit, http.StatusForbidden, "buyer_limit", "that is more than one buyer may have"},
	{stock.ErrInsufficient, http.StatusConflict, "sold_out", "not enough units are left"},
	{stock.ErrRateLimit, http.StatusTooManyRequests, "rate_limit", "too many orders this second; try again"},
	{gate.ErrNotAdmitted, http.StatusForbidden, "not_admitted", "this product is sold through its line; wait there for your turn"},

	{stock.ErrUnknownOrder, http.StatusNotFound, "unknown_order", "no such order"},
	{stock.ErrCancelled, http.StatusGone, "cancelled", "the order was cancelled"},
	{stock.ErrExpired, http.StatusGone, "expired", "the order was not paid in time"},
	{stock.ErrConfirmed, http.StatusConflict, "paid", "the order is already paid"},
	{stock.ErrConflict, http.StatusConflict, "conflict", "this order ID was used for something else"},

	{cart.ErrQuantityLimit, http.StatusConflict, "quantity_limit", "that is more of one product than a cart holds"},
	{cart.ErrTooManyLines, http.StatusConflict, "cart_full", "the cart has no room for another line"},

	{shopcache.ErrUnavailable, http.StatusServiceUnavailable, "unavailable", "the shop is busy; try again"},
	{shopcache.ErrClosed, http.StatusServiceUnavailable, "unavailable", "the shop is restarting; try again"},
	{context.DeadlineExceeded, http.StatusServiceUnavailable, "unavailable", "the shop is busy; try again"},
	{context.Canceled, http.StatusServiceUnavailable, "unavailable", "the request was cut short; try again"},
}

// answerTo returns the answer to an error that it knows, or nil.
func answerTo(err error) *refusal {
	for _, answer := range answers {
		if !errors.Is(err, answer.err) {
			continue
		}
		refused := &refusal{status: answer.status, Code: answer.code, Reason: answer.reason}
		if answer.status >= http.StatusInternalServerError {
			refused.retryAfter = time.Second
		}
		if facts, ok := errors.AsType[*stock.RefusalError](err); ok {
			refused.Left, refused.retryAfter = facts.Left, facts.RetryAfter
		}
		return refused
	}
	if errors.Is(err, shopcache.ErrInvalid) {
		return &refusal{status: http.StatusBadRequest, Reason: err.Error()} // it names the field
	}
	return nil
}
