// Package wait pauses a program's loops.
package wait

import (
	"context"
	"time"
)

// For pauses for d or until ctx ends, and reports whether ctx is still alive.
func For(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
