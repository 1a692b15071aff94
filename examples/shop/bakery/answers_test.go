package bakery

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/cart"
	"github.com/shopcache/shopcache/stock"
)

func TestAnswersSayWhetherToRetry(t *testing.T) {
	for _, test := range []struct {
		err        error
		status     int
		retryAfter string
	}{
		{errors.Join(stock.ErrUnavailable, stock.ErrOutcomeUnknown), 504, "1"},
		{stock.ErrUnavailable, 503, "1"},
		{errors.Join(cart.ErrUnavailable, cart.ErrOutcomeUnknown), 504, "1"},
		{cart.ErrUnavailable, 503, "1"},
		{context.DeadlineExceeded, 503, "1"},
		{context.Canceled, 503, "1"},
		{errors.Join(context.DeadlineExceeded, cart.ErrOutcomeUnknown), 504, "1"},
		{cache.ErrOverloaded, 503, "1"},
		{cart.ErrInvalid, 400, ""},
		{cart.ErrPending, 202, ""},
		{stock.ErrLost, 503, "1"},
		{stock.ErrClosed, 503, "1"},
		{&stock.RefusalError{Reason: stock.ErrRateLimit, RetryAfter: 300 * time.Millisecond}, 429, "1"},
		{&stock.RefusalError{Reason: stock.ErrInsufficient}, 409, ""},
		{stock.ErrExpired, 410, ""},
		{stock.ErrUnreadable, 500, ""},
	} {
		response := httptest.NewRecorder()
		route(slog.New(slog.DiscardHandler), func(*http.Request) (Order, error) { return Order{}, test.err }).
			ServeHTTP(response, httptest.NewRequest(http.MethodPut, "/", nil))
		assert.Equal(t, test.status, response.Code, test.err)
		assert.Equal(t, test.retryAfter, response.Header().Get("Retry-After"), test.err)
	}
}
