// Package cacheerr holds the errors that package cache exports and describes, so
// that its parts can return them.
package cacheerr

import (
	"context"
	"errors"
	"slices"

	"github.com/shopcache/shopcache/internal/errs"
)

// Each is the error of package cache that has its name.
var (
	ErrNotFound    = errors.New("cache: not found")
	ErrOverloaded  = errs.New("cache: too many loads", errs.ErrUnavailable)
	ErrResting     = errs.New("cache: the source is resting after repeated failures", errs.ErrUnavailable)
	ErrPending     = errors.New("cache: invalidation pending")
	ErrUnavailable = errs.New("cache: unavailable", errs.ErrUnavailable)
	ErrClosed      = errs.New("cache: closed", errs.ErrClosed)
	ErrInvalid     = errs.New("cache: invalid argument", errs.ErrInvalid)
)

// Lasting reports whether further keys would fail as this one did, each after a wait.
// A rest takes no time, and may be for one key only, whatever its cause.
func Lasting(err error) bool {
	kinds := []error{ErrOverloaded, ErrUnavailable, ErrClosed, context.DeadlineExceeded, context.Canceled}
	return err != nil && !errors.Is(err, ErrResting) && slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) })
}
