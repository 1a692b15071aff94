package bakery

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/cart"
)

const maxBodyBytes = 16 << 10

// refusal is an error whose reason is meant for the client.
type refusal struct {
	status     int
	retryAfter time.Duration

	Reason string `json:"error"`
	Code   string `json:"code,omitzero"` // for a client to branch on
	Left   int64  `json:"left,omitzero"` // the most units that could have been had

	Prices map[int64]int64 `json:"prices,omitzero"` // those that have changed, by product
}

func (r *refusal) Error() string { return r.Reason }

func badRequest(format string, args ...any) error {
	return &refusal{status: http.StatusBadRequest, Reason: fmt.Sprintf(format, args...)}
}

// route turns a function into a JSON endpoint, and the library's errors into
// status codes.
func route[T any](logger *slog.Logger, handle func(*http.Request) (T, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Body = http.MaxBytesReader(w, r.Body, maxBodyBytes)
		result, err := handle(r)
		refused := answerTo(err)
		switch {
		case err == nil:
			writeJSON(w, http.StatusOK, result)
			return
		case errors.Is(err, cache.ErrPending), errors.Is(err, cart.ErrPending):
			// The change is made, and the library keeps trying to tell the other of Redis and the database.
			writeJSON(w, http.StatusAccepted, result)
			return
		case refused != nil, errors.As(err, &refused):
		case errors.Is(err, cache.ErrNotFound):
			refused = &refusal{status: http.StatusNotFound, Reason: "no such product"}
		default:
			if r.Context().Err() == nil { // a client that hung up is no news
				logger.Error("request failed", "route", r.Pattern, "error", err)
			}
			refused = &refusal{status: http.StatusInternalServerError, Reason: "internal error"}
		}
		if refused.retryAfter > 0 {
			w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(refused.retryAfter.Seconds()))))
		}
		writeJSON(w, refused.status, refused)
	})
}

func writeJSON[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // it fails only when the client has gone
}

// readJSON decodes a body that holds one value and no unknown fields. A refusal
// shows the example.
func readJSON[T any](r *http.Request, example string) (T, error) {
	var body T
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&body)
	if err == nil {
		if _, err = decoder.Token(); errors.Is(err, io.EOF) {
			return body, nil
		} else if err == nil {
			err = errors.New("more than one value")
		}
	}
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return body, &refusal{status: http.StatusRequestEntityTooLarge, Reason: fmt.Sprintf("the body is over %d bytes", maxBodyBytes)}
	}
	return body, badRequest("the body must be JSON like %s: %v", example, err)
}
