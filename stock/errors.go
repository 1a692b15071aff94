package stock

import (
	"errors"
	"fmt"
	"time"

	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/redis/command"
)

// Refusals: the call took nothing. Each comes as a [*RefusalError].
var (
	ErrUnknownSKU   = errors.New("stock: unknown SKU")
	ErrNotOnSale    = errors.New("stock: not on sale")
	ErrBuyerLimit   = errors.New("stock: over the buyer's limit")
	ErrInsufficient = errors.New("stock: not enough units")
	ErrRateLimit    = errors.New("stock: too many orders this second")
	ErrReturnLimit  = errors.New("stock: more returned than was bought")
	ErrHeld         = errors.New("stock: the units are held") // from Delete, and from Return before Confirm
)

// The order's state stands in the way. The Receipt comes with the first three.
var (
	ErrCancelled    = errors.New("stock: the order was cancelled")
	ErrExpired      = errors.New("stock: the hold has expired")
	ErrConfirmed    = errors.New("stock: the order is confirmed")
	ErrUnknownOrder = errors.New("stock: unknown order")
)

var (
	// ErrOutcomeUnknown means that the call may have taken effect, or may yet.
	// Send it again, or Cancel the order. A refusal of the resent order does not
	// settle it, since the first copy can still arrive.
	ErrOutcomeUnknown = errs.New("stock: outcome unknown", errs.OutcomeUnknown)
	// ErrUnavailable means that the call took nothing, and can be tried again. It wraps
	// the cause: Redis is down or full, or its ACL refuses a command. A call that took
	// nothing because its own ctx ended matches the error of ctx instead.
	ErrUnavailable = errs.New("stock: unavailable", errs.Unavailable)
	// ErrConflict means that this ID or SKU already exists with other contents.
	ErrConflict = errors.New("stock: conflict")
	// ErrInvalid means that an argument or the Config was refused. Nothing was changed.
	ErrInvalid = errs.New("stock: invalid argument", errs.Invalid)
	// ErrLost means that Redis no longer has the store, or one of its shards.
	// The call took nothing. See [Store.Restore].
	ErrLost = errs.New("stock: Redis has lost the store's state", errs.Unavailable)
	// ErrUnreadable means that stored data is damaged or from a later release. It was left alone.
	ErrUnreadable = errors.New("stock: stored data is in an unknown format")
	// ErrUnknownConsumer ends the Relay of a consumer that was removed.
	ErrUnknownConsumer = errors.New("stock: the consumer was removed")
	// ErrDeadLetters refuses a Repair: the database lacks events that Redis still has.
	ErrDeadLetters = errors.New("stock: dead letters must be replayed first")
	// ErrClosed is returned by calls after Close, and by those that Close cuts short.
	ErrClosed = errs.New("stock: closed", errs.Closed)
)

// RefusalError gives the facts of a refusal. Fields that do not bear on it are zero.
type RefusalError struct {
	Reason error // ErrInsufficient, ErrBuyerLimit, and so on
	SKU    string
	// Requested is the units asked for. Left is the most that could have been
	// had: in stock, of the buyer's allowance, or still to return.
	Requested, Left int64
	Limit           int64         // PerBuyer or OrdersPerSecond
	Opens, Closes   time.Time     // with ErrNotOnSale
	RetryAfter      time.Duration // with ErrRateLimit
}

func (e *RefusalError) Error() string {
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
func (e *RefusalError) Unwrap() error { return e.Reason }

func unknownSKU(name string) error { return &RefusalError{Reason: ErrUnknownSKU, SKU: unescape(name)} }

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrInvalid, fmt.Errorf(format, args...))
}

// failure is trouble with Redis. A call of several steps can change its kind,
// since what a step did says little about what the call did.
type failure struct{ kind, cause error }

func (f *failure) Error() string   { return f.kind.Error() + ": " + f.cause.Error() }
func (f *failure) Unwrap() []error { return []error{f.kind, f.cause} }

// unavailable is the error of a call that took nothing. If the caller's own ctx
// is the cause, Redis is not blamed.
func unavailable(cause error) error {
	if errors.Is(cause, errCallerLeft) {
		return cause
	}
	return &failure{ErrUnavailable, cause}
}

// classify names the outcome of a command that writes.
func classify(err error) error {
	switch {
	case err == nil:
		return nil
	case command.Replied(err, "STOCKLOST"):
		return &failure{ErrLost, err}
	case command.Replied(err, "STOCKFORMAT"):
		return &failure{ErrUnreadable, err}
	case command.ChangedNothing(err), command.RefusedInScript(err): // see check_rights in lua/shard.lua
		return unavailable(err)
	}
	return &failure{ErrOutcomeUnknown, err}
}

// tookNothing relabels the error of a step whose effect the caller cannot see,
// such as a read or a transfer.
func tookNothing(err error) error {
	if f, ok := errors.AsType[*failure](err); ok && errors.Is(f.kind, ErrOutcomeUnknown) {
		return unavailable(f.cause)
	}
	return err
}

// halfDone relabels the error of a step that came after a change.
func halfDone(err error) error {
	if f, ok := errors.AsType[*failure](err); ok && (errors.Is(f.kind, ErrUnavailable) || errors.Is(f.kind, ErrOutcomeUnknown)) {
		return &failure{ErrOutcomeUnknown, f.cause}
	}
	if err == nil {
		return nil
	}
	return &failure{ErrOutcomeUnknown, err}
}
