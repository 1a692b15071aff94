package stock

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/stock/internal/fault"
)

// Refusals: the call took nothing. Each comes as a [*RefusalError].
var (
	ErrUnknownSKU   = fault.ErrUnknownSKU
	ErrNotOnSale    = fault.ErrNotOnSale
	ErrBuyerLimit   = fault.ErrBuyerLimit
	ErrInsufficient = fault.ErrInsufficient
	ErrRateLimit    = fault.ErrRateLimit
	ErrReturnLimit  = fault.ErrReturnLimit
	ErrHeld         = fault.ErrHeld // from Delete, and from Return before Confirm
)

// The order's state stands in the way. The Receipt comes with the first three.
var (
	ErrCancelled    = fault.ErrCancelled
	ErrExpired      = fault.ErrExpired
	ErrConfirmed    = fault.ErrConfirmed
	ErrUnknownOrder = fault.ErrUnknownOrder
)

var (
	// ErrOutcomeUnknown means that the call may have taken effect, or may yet.
	// Send it again, or Cancel the order. A refusal of the resent order does not
	// settle it, since the first copy can still arrive.
	ErrOutcomeUnknown = fault.ErrOutcomeUnknown
	// ErrUnavailable means that the call took nothing, and can be tried again. It wraps
	// the cause: Redis is down or full, may evict any key, or has an ACL that refuses a
	// command; a shard's slot is moving; the instances are checking Redis after a failover;
	// or about 65,000 orders wait for one shard on this instance. A call that took
	// nothing because its own ctx ended matches the error of ctx instead.
	ErrUnavailable = fault.ErrUnavailable
	// ErrConflict means that this ID or SKU already exists with other contents.
	ErrConflict = fault.ErrConflict
	// ErrInvalid means that an argument or the Config was refused. Nothing was changed.
	ErrInvalid = fault.ErrInvalid
	// ErrLost means that Redis has lost a shard, or changes to it that it had
	// confirmed. The call took nothing. The shard stays closed until a ledger has restored it,
	// or else until [Store.Restore] or [Store.Reopen]. The other shards go on selling.
	ErrLost = fault.ErrLost
	// ErrUnreadable means that stored data is damaged or from a later release. It was left alone.
	ErrUnreadable = fault.ErrUnreadable
	// ErrUnknownConsumer ends the Relay of a consumer that was removed.
	ErrUnknownConsumer = fault.ErrUnknownConsumer
	// ErrDeadLetters refuses a Repair or a Settle: the database lacks events that Redis still has.
	ErrDeadLetters = fault.ErrDeadLetters
	// ErrClosed is returned by calls after Close, and by those that Close cuts short.
	// [Remove] closes every Store of its Name.
	ErrClosed = fault.ErrClosed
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

func (e *RefusalError) Error() string { return (*fault.Refusal)(e).Error() }

// Unwrap returns the Reason.
func (e *RefusalError) Unwrap() error { return e.Reason }

// publicError gives a refusal from the inner packages its exported type. A refusal
// comes alone, or as the cause of a call that was half done.
func publicError(err error) error {
	refusal, refused := errors.AsType[*fault.Refusal](err)
	if !refused {
		return err
	}
	if failure, wrapped := errors.AsType[*errs.Failure](err); wrapped {
		return errs.Wrap(failure.Kind, publicError(failure.Cause))
	}
	return new(RefusalError(*refusal))
}

// cutShort relabels the error of a call whose ctx was ended by Close.
func cutShort(err error) error {
	switch {
	case err == nil || errors.Is(err, ErrClosed):
		return err
	case errors.Is(err, context.Canceled) && errors.Is(err, ErrOutcomeUnknown):
		return errs.Wrap(ErrOutcomeUnknown, ErrClosed)
	case errors.Is(err, context.Canceled):
		return ErrClosed
	}
	return fmt.Errorf("%w: %w", ErrClosed, err)
}
