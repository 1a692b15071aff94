package fault

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/redis/command"
)

// The reasons of a refusal.
var (
	ErrUnknownSKU   = errors.New("stock: unknown SKU")
	ErrNotOnSale    = errors.New("stock: not on sale")
	ErrBuyerLimit   = errors.New("stock: over the buyer's limit")
	ErrInsufficient = errors.New("stock: not enough units")
	ErrRateLimit    = errors.New("stock: too many orders this second")
	ErrReturnLimit  = errors.New("stock: more returned than was bought")
	ErrHeld         = errors.New("stock: the units are held") // from Delete, and from Return before Confirm
)

// The errors that name an order's state.
var (
	ErrCancelled    = errors.New("stock: the order was cancelled")
	ErrExpired      = errors.New("stock: the hold has expired")
	ErrConfirmed    = errors.New("stock: the order is confirmed")
	ErrUnknownOrder = errors.New("stock: unknown order")
)

// The other errors.
var (
	ErrOutcomeUnknown  = errs.New("stock: outcome unknown", errs.ErrOutcomeUnknown)
	ErrUnavailable     = errs.New("stock: unavailable", errs.ErrUnavailable)
	ErrConflict        = errors.New("stock: conflict")
	ErrInvalid         = errs.New("stock: invalid argument", errs.ErrInvalid)
	ErrLost            = errs.New("stock: Redis has lost the store's state", errs.ErrUnavailable)
	ErrUnreadable      = errors.New("stock: stored data is in an unknown format")
	ErrUnknownConsumer = errors.New("stock: the consumer was removed")
	ErrDeadLetters     = errors.New("stock: dead letters must be replayed first")
	ErrClosed          = errs.New("stock: closed", errs.ErrClosed)
)

// ErrRemoved is the error of a shard or store whose removal has begun.
var ErrRemoved = errs.Wrap(ErrClosed, errors.New("the store is being removed; if that was cut short, call Remove again"))

// Refusal has the fields of stock.RefusalError, which describes them.
type Refusal struct {
	Reason          error
	SKU             string
	Requested, Left int64
	Limit           int64
	Opens, Closes   time.Time
	RetryAfter      time.Duration
}

func (e *Refusal) Error() string {
	text := fmt.Sprintf("%v: SKU %q", e.Reason, e.SKU)
	if e.Requested != 0 {
		text += fmt.Sprintf(", %d requested, %d left", e.Requested, e.Left)
	}
	if e.Limit != 0 {
		text += fmt.Sprintf(", limit %d", e.Limit)
	}
	if e.RetryAfter != 0 {
		text += fmt.Sprintf(", retry after %v", e.RetryAfter)
	}
	return text
}

// Unwrap returns the Reason.
func (e *Refusal) Unwrap() error { return e.Reason }

// Invalid is the error for a bad argument.
func Invalid(format string, args ...any) error { return errs.Wrapf(ErrInvalid, format, args...) }

// Unavailable is the error of a call that took nothing. If the caller's own ctx
// is the cause, Redis is not blamed.
func Unavailable(cause error) error {
	if errors.Is(cause, errCallerLeft) {
		return cause
	}
	return errs.Wrap(ErrUnavailable, cause)
}

// Classify names the outcome of a command that writes.
func Classify(err error) error {
	switch {
	case err == nil:
		return nil
	case command.Replied(err, "STOCKLOST") && strings.Contains(err.Error(), "a shard is removed"):
		return ErrRemoved
	case command.Replied(err, "STOCKLOST"):
		return errs.Wrap(ErrLost, uncoded{err, "STOCKLOST "})
	case command.Replied(err, "STOCKFORMAT"):
		return errs.Wrap(ErrUnreadable, uncoded{err, "STOCKFORMAT "})
	case command.ChangedNothing(err), command.RefusedInScript(err): // see check_rights in shard/lua/shard.lua
		return Unavailable(err)
	}
	return errs.Wrap(ErrOutcomeUnknown, err)
}

// uncoded is a script's error whose text leaves out the code, which means nothing to a user.
type uncoded struct {
	reply error
	code  string
}

func (e uncoded) Error() string { return strings.Replace(e.reply.Error(), e.code, "", 1) }
func (e uncoded) Unwrap() error { return e.reply }

// TookNothing relabels the error of a step whose effect the caller cannot see,
// such as a read or a transfer.
func TookNothing(err error) error {
	if f, ok := errors.AsType[*errs.Failure](err); ok && errors.Is(f.Kind, ErrOutcomeUnknown) {
		return Unavailable(f.Cause)
	}
	return err
}

// HalfDone relabels the error of a step that came after a change.
func HalfDone(err error) error {
	f, ok := errors.AsType[*errs.Failure](err)
	if ok && (errors.Is(f.Kind, ErrUnavailable) || errors.Is(f.Kind, ErrOutcomeUnknown)) {
		return errs.Relabel(err, ErrOutcomeUnknown)
	}
	return errs.Wrap(ErrOutcomeUnknown, err)
}
