package cache

import (
	"errors"
	"fmt"

	"github.com/shopcache/shopcache/internal/errs"
)

var (
	// ErrNotFound means that there is no such row. Load returns it, and Get passes it on.
	ErrNotFound = errors.New("cache: not found")
	// ErrOverloaded means that the source is at MaxLoads and there is nothing to serve instead.
	ErrOverloaded = errs.New("cache: too many loads", errs.Unavailable)
	// ErrPending means that Redis has not confirmed an invalidation. The Loader
	// keeps retrying, and until then does not trust Redis for those keys. Other
	// instances may serve the old value meanwhile.
	ErrPending = errors.New("cache: invalidation pending")
	// ErrUnavailable means that Redis failed a call that has no use without it, such
	// as Warm or Inspect. Reads and invalidations never return it.
	ErrUnavailable = errs.New("cache: unavailable", errs.Unavailable)
	// ErrClosed is returned by calls after Close.
	ErrClosed = errs.New("cache: closed", errs.Closed)
	// ErrInvalid means that a key, a batch or a Config was refused. Nothing was changed.
	ErrInvalid = errs.New("cache: invalid argument", errs.Invalid)
)

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrInvalid, fmt.Errorf(format, args...))
}

func unavailable(cause error) error { return fmt.Errorf("%w: %w", ErrUnavailable, cause) }

// failedCommit is the error of a commit that itself matches ErrPending, from
// some other invalidation. It hides that one match, since ErrPending from Write
// tells the caller that the commit went through.
type failedCommit struct{ cause error }

func (e failedCommit) Error() string      { return e.cause.Error() }
func (e failedCommit) As(target any) bool { return errors.As(e.cause, target) }
func (e failedCommit) Is(target error) bool {
	return !errors.Is(target, ErrPending) && errors.Is(e.cause, target)
}
