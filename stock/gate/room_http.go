package gate

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"
)

// Middleware passes on the requests of admitted visitors, and puts the others in line.
// visitor names who is asking, for example by account or session. No header is read for that.
//
// A waiting visitor gets 429 with Retry-After, a Refresh header that makes a browser ask
// again by itself, and Ticket.Ahead in the header Queue-Ahead. A full line is 429 too, a
// sale that is sold out or closed 410, an empty name 400, and trouble with Redis 503.
// For a waiting page of your own, call [Room.Enter] instead.
//
// The handler calls [Room.Leave] when the visitor has ordered. A retry of the order then
// finds no admission. So put only the page behind the Room. Have the order call
// [Room.Verify], and after a refusal look whether it was placed already.
func (r *Room) Middleware(visitor func(*http.Request) string) func(http.Handler) http.Handler {
	return guard(visitor, func(w http.ResponseWriter, request *http.Request, name string) bool {
		ticket, err := r.Enter(request.Context(), name)
		if ticket.Admitted {
			return true
		}
		// A browser that stopped asking over a moment's trouble, or over a deploy, would lose its place.
		if err == nil || errors.Is(err, ErrUnavailable) || errors.Is(err, ErrOutcomeUnknown) || errors.Is(err, ErrClosed) {
			w.Header().Set("Refresh", strconv.Itoa(int(max(ticket.RetryAfter/time.Second, 1))))
		}
		if err != nil {
			refuse(w, err)
			return false
		}
		comeBack(w, ticket.RetryAfter)
		w.Header().Set("Queue-Ahead", strconv.FormatInt(ticket.Ahead, 10))
		http.Error(w, fmt.Sprintf("You are in line, with %d ahead of you.", ticket.Ahead), http.StatusTooManyRequests)
		return false
	})
}
