package fault

import (
	"context"
	"errors"
	"fmt"
)

// errCallerLeft marks the end of a caller's ctx, which says nothing about Redis.
var errCallerLeft = errors.New("stock: the call's context ended")

type ownDeadlineKey struct{}

// WithOwnDeadline marks the ctx of work that the Store does for many callers.
// When that one ends, Redis was too slow.
func WithOwnDeadline(ctx context.Context) context.Context {
	return context.WithValue(ctx, ownDeadlineKey{}, struct{}{})
}

// WhyEnded returns the cause to report for a ctx that has ended.
func WhyEnded(ctx context.Context) error {
	if ctx.Value(ownDeadlineKey{}) != nil {
		return ctx.Err()
	}
	return fmt.Errorf("%w: %w", errCallerLeft, ctx.Err())
}

// Ended returns the error for a ctx that ended between two steps, or nil.
func Ended(ctx context.Context) error {
	if ctx.Err() == nil {
		return nil
	}
	return Unavailable(WhyEnded(ctx))
}

// ErrStopped ends a listing whose caller wants no more.
var ErrStopped = errors.New("the caller left the loop")
