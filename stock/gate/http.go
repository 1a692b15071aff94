package gate

import (
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/shopcache/shopcache/stock"
)

// guard is what both kinds of middleware share. It names the caller, and passes the
// request on if admit returns true. Otherwise admit has answered.
func guard(name func(*http.Request) string, admit func(w http.ResponseWriter, r *http.Request, caller string) bool) func(http.Handler) http.Handler {
	if name == nil {
		panic("gate: Middleware needs a function that names the caller")
	}
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if admit(w, r, name(r)) {
				next.ServeHTTP(w, r)
			}
		})
	}
}

// refuse answers a request that met an error. The body never holds the cause, which may name a server.
func refuse(w http.ResponseWriter, err error) {
	status, text, wait := http.StatusServiceUnavailable, "Please try again in a moment.", time.Second
	refusal, refused := errors.AsType[*RefusalError](err)
	switch {
	case errors.Is(err, ErrSoldOut):
		status, text, wait = http.StatusGone, "Sold out.", 0
	case errors.Is(err, stock.ErrNotOnSale):
		status, text, wait = http.StatusGone, "The sale has ended.", 0
	case refused:
		status, text, wait = http.StatusTooManyRequests, "Too many requests.", max(refusal.RetryAfter, time.Second)
	case errors.Is(err, ErrInvalid):
		status, text, wait = http.StatusBadRequest, "The request does not say who is calling.", 0
	}
	comeBack(w, wait)
	http.Error(w, text, status)
}

// comeBack sets the headers of an answer that is for this caller and this moment only.
// Retry-After is rounded up, so that a client which obeys it is not refused again.
func comeBack(w http.ResponseWriter, wait time.Duration) {
	w.Header().Set("Cache-Control", "no-store")
	if wait > 0 {
		w.Header().Set("Retry-After", strconv.FormatInt(int64((wait+time.Second-1)/time.Second), 10))
	}
}
