package cart

import (
	"errors"
	"fmt"

	"github.com/shopcache/shopcache/internal/errs"
)

// Refusals: the call changed nothing. Each comes as a [*RefusalError].
var (
	ErrQuantityLimit   = errors.New("cart: quantity over the limit")
	ErrTooManyLines    = errors.New("cart: too many lines")
	ErrVersionMismatch = errors.New("cart: version mismatch")
)

var (
	// ErrOutcomeUnknown means that the call may have taken effect. Repeat a Merge or
	// a Delete; repeat an Update only if it has a Once.
	ErrOutcomeUnknown = errs.New("cart: outcome unknown", errs.ErrOutcomeUnknown)
	// ErrUnavailable means that Redis, or the database when it was needed, failed
	// or refused, as an ACL can. The call changed no cart. Nor did one that returns
	// only the error of its ctx, or only ErrClosed.
	ErrUnavailable = errs.New("cart: unavailable", errs.ErrUnavailable)
	// ErrPending means that Redis has changes which the database has not taken yet.
	// Any running Store keeps trying.
	ErrPending = errors.New("cart: not saved yet")
	// ErrUnreadable means that a stored cart is damaged or from a later release. It
	// was left alone, and only Delete removes it. Damage inside a line that an Update
	// does not touch is reported only after the Update was applied.
	ErrUnreadable = errors.New("cart: the stored cart is in an unknown format")
	// ErrInvalid means that an argument or the Config was refused. Nothing was changed.
	ErrInvalid = errs.New("cart: invalid argument", errs.ErrInvalid)
	// ErrClosed is returned by calls after Close, and by those that it cuts short.
	ErrClosed = errs.New("cart: closed", errs.ErrClosed)
)

// RefusalError gives the facts of a refusal. Fields that do not bear on it are zero.
type RefusalError struct {
	Reason       error // ErrQuantityLimit, ErrTooManyLines or ErrVersionMismatch
	SKU, Variant string
	// Requested is the quantity or the number of lines that the cart would have had.
	Requested, Limit int64
	Version          int64 // the cart's, with ErrVersionMismatch
}

func (e *RefusalError) Error() string {
	switch {
	case e.Limit == 0:
		return fmt.Sprintf("%v: the cart is at version %d", e.Reason, e.Version)
	case e.SKU == "":
		return fmt.Sprintf("%v: %d, limit %d", e.Reason, e.Requested, e.Limit)
	}
	return fmt.Sprintf("%v: %d of SKU %q, limit %d", e.Reason, e.Requested, e.SKU, e.Limit)
}

// Unwrap returns the Reason.
func (e *RefusalError) Unwrap() error { return e.Reason }

// partial is the error of work that left some carts behind for reasons of their own.
type partial struct{ cause error }

func (e *partial) Error() string { return e.cause.Error() }
func (e *partial) Unwrap() error { return e.cause }

func isPartial(err error) bool {
	_, ok := errors.AsType[*partial](err)
	return ok
}
