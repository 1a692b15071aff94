// Package cacheerr holds the errors that package cache exports and describes, so
// that its parts can return them.
package cacheerr

import (
	"context"
	"errors"
	"slices"

	"github.com/shopcache/shopcache/internal/errs"
)

// Each is the error of package cache that has Err before its name.
var (
	NotFound    = errors.New("cache: not found")
	Overloaded  = errs.New("cache: too many loads", errs.Unavailable)
	Pending     = errors.New("cache: invalidation pending")
	Unavailable = errs.New("cache: unavailable", errs.Unavailable)
	Closed      = errs.New("cache: closed", errs.Closed)
	Invalid     = errs.New("cache: invalid argument", errs.Invalid)
)

// Lasting reports whether further keys would fail as this one did, each after a wait.
func Lasting(err error) bool {
	kinds := []error{Overloaded, Unavailable, Closed, context.DeadlineExceeded, context.Canceled}
	return err != nil && slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) })
}
