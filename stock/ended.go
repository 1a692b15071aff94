package stock

import (
	"context"
	"errors"
	"fmt"
)

// errCallerLeft marks the end of a caller's ctx, which says nothing about Redis.
var errCallerLeft = errors.New("stock: the call's context ended")

type ownDeadlineKey struct{}

// withOwnDeadline marks the ctx of work that the Store does for many callers.
// When that one ends, Redis was too slow.
func withOwnDeadline(ctx context.Context) context.Context {
	return context.WithValue(ctx, ownDeadlineKey{}, struct{}{})
}

// whyEnded returns the cause to report for a ctx that has ended.
func whyEnded(ctx context.Context) error {
	if ctx.Value(ownDeadlineKey{}) != nil {
		return ctx.Err()
	}
	return fmt.Errorf("%w: %w", errCallerLeft, ctx.Err())
}

// ended returns the error for a ctx that ended between two steps, or nil.
func ended(ctx context.Context) error {
	if ctx.Err() == nil {
		return nil
	}
	return unavailable(whyEnded(ctx))
}

// cutShort relabels the error of a call whose ctx was ended by Close.
func cutShort(err error) error {
	switch {
	case err == nil || errors.Is(err, ErrClosed):
		return err
	case errors.Is(err, context.Canceled) && errors.Is(err, ErrOutcomeUnknown):
		return &failure{ErrOutcomeUnknown, ErrClosed}
	case errors.Is(err, context.Canceled):
		return ErrClosed
	}
	return fmt.Errorf("%w: %w", ErrClosed, err)
}
