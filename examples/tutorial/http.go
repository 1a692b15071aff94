package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"

	"github.com/shopcache/shopcache"
	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/cart"
	"github.com/shopcache/shopcache/stock"
)

func status(err error) int {
	_, stockRefused := errors.AsType[*stock.RefusalError](err) // sold out, over a limit, not on sale
	_, cartRefused := errors.AsType[*cart.RefusalError](err)
	switch {
	case errors.Is(err, shopcache.ErrOutcomeUnknown): // first, since it can wrap the others
		return http.StatusGatewayTimeout
	case errors.Is(err, shopcache.ErrInvalid):
		return http.StatusBadRequest
	case errors.Is(err, cache.ErrNotFound), errors.Is(err, stock.ErrUnknownOrder):
		return http.StatusNotFound
	case stockRefused, cartRefused, errors.Is(err, stock.ErrConflict):
		return http.StatusConflict
	case errors.Is(err, stock.ErrExpired), errors.Is(err, stock.ErrCancelled):
		return http.StatusGone
	case errors.Is(err, shopcache.ErrUnavailable), errors.Is(err, shopcache.ErrClosed), errors.Is(err, context.DeadlineExceeded):
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}

func handler[T any](answer func(*http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		result, err := answer(r)
		if err == nil {
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(result)
			return
		}
		code, text := status(err), err.Error()
		if code >= 500 { // the cause is for your log, not for the shopper
			log.Print(err)
			text = http.StatusText(code)
		}
		http.Error(w, text, code)
	}
}

func decode[T any](r *http.Request) (T, error) {
	var body T
	decoder := json.NewDecoder(io.LimitReader(r.Body, 4096))
	decoder.DisallowUnknownFields() // or a misspelt field would count as 0
	if err := decoder.Decode(&body); err != nil {
		return body, fmt.Errorf("%w: %w", shopcache.ErrInvalid, err)
	}
	return body, nil
}
