package gate

import (
	"errors"
	"fmt"
	"time"

	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/redis/command"
)

// Refusals. Each comes as a [*RefusalError].
var (
	// ErrLimited means that the caller has used up its budget for now.
	ErrLimited = errors.New("gate: too many calls")
	// ErrBlocked means that the caller is on the blocklist.
	ErrBlocked = errors.New("gate: blocked")
	// ErrSoldOut means that no unit is available or held.
	ErrSoldOut = errors.New("gate: sold out")
	// ErrFull means that a Room's line has reached MaxWaiting.
	ErrFull = errors.New("gate: the line is full")
	// ErrNotAdmitted means that a visitor's turn has not come, or is over.
	ErrNotAdmitted = errors.New("gate: not admitted")
)

var (
	// ErrUnavailable means that the call changed nothing, and can be tried again. It wraps the cause.
	ErrUnavailable = errs.New("gate: unavailable", errs.ErrUnavailable)
	// ErrOutcomeUnknown means that the call may have taken effect, or may yet. It is safe to repeat.
	ErrOutcomeUnknown = errs.New("gate: outcome unknown", errs.ErrOutcomeUnknown)
	// ErrInvalid means that an argument or the config was refused. Nothing was changed.
	ErrInvalid = errs.New("gate: invalid argument", errs.ErrInvalid)
	// ErrClosed is returned by calls after Close.
	ErrClosed = errs.New("gate: closed", errs.ErrClosed)
)

// RefusalError gives the facts of a refusal.
type RefusalError struct {
	Reason error // ErrLimited, ErrBlocked, and so on
	// RetryAfter is how long it is useless to ask again. It is zero if nobody can tell.
	RetryAfter time.Duration
}

func (e *RefusalError) Error() string {
	if e.RetryAfter <= 0 {
		return e.Reason.Error()
	}
	return fmt.Sprintf("%v; retry in %v", e.Reason, (e.RetryAfter + time.Millisecond - 1).Truncate(time.Millisecond))
}

// Unwrap returns the Reason.
func (e *RefusalError) Unwrap() error { return e.Reason }

// maxCallerBytes bounds the name of a caller or a visitor.
const maxCallerBytes = 1024

// checkCaller leaves the name out of its error, since it may be a session's secret.
func checkCaller(what, name string) error {
	switch {
	case name == "":
		return errs.Wrapf(ErrInvalid, "the %s is empty", what)
	case len(name) > maxCallerBytes:
		return errs.Wrapf(ErrInvalid, "the %s has %d bytes; the limit is %d", what, len(name), maxCallerBytes)
	}
	return nil
}

// writeFailure says whether a write that failed may have taken effect. It passes nil on.
func writeFailure(err error) error {
	if err == nil || command.ChangedNothing(err) {
		return errs.Wrap(ErrUnavailable, err)
	}
	return errs.Wrap(ErrOutcomeUnknown, err)
}
