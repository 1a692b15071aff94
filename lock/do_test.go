package lock_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/shopcache/shopcache/lock"
)

func TestDoHoldsTheLockOnlyWhileItsFunctionRuns(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		l := s.locker()
		err := l.Do(context.WithValue(t.Context(), label{}, "trace"), key, func(ctx context.Context) error {
			refused(t.Context(), t, l)
			assert.Equal(t, "trace", ctx.Value(label{}))
			assert.Equal(t, s.number("GET", s.redisKey(":token")), l.Token(ctx, key))
			return errFault
		})
		assert.Equal(t, errFault, err)
		assert.False(t, s.taken())

		assert.PanicsWithValue(t, "bug", func() { _ = l.Do(t.Context(), key, func(context.Context) error { panic("bug") }) })
		assert.False(t, s.taken())
	})
}

func TestDoEndsItsFunctionWithItsContext(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		l := s.locker()
		ctx, cancel := context.WithCancelCause(t.Context())
		defer cancel(nil)
		assert.Equal(t, errFault, l.Do(ctx, key, func(ctx context.Context) error {
			cancel(errFault)
			assert.Error(t, ctx.Err(), "at once, as for any derived context")
			receive(t, ctx.Done())
			refused(t.Context(), t, l) // the function may still be writing
			return context.Cause(ctx)
		}))
		assert.False(t, s.taken())

		timed, stop := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer stop()
		assert.ErrorIs(t, l.Do(timed, key, func(ctx context.Context) error {
			want, _ := timed.Deadline()
			got, _ := ctx.Deadline()
			assert.Equal(t, want, got)
			receive(t, ctx.Done())
			return ctx.Err()
		}), context.DeadlineExceeded)
	})
}

func TestDoReportsALostLock(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		err := s.lockerOn(s.client, lock.Config{TTL: shortTTL}).Do(t.Context(), key, func(ctx context.Context) error {
			s.evict()
			receive(t, ctx.Done())
			assert.Equal(t, lock.ErrNotHeld, context.Cause(ctx))
			return errFault
		})
		assert.ErrorIs(t, err, lock.ErrNotHeld)
		assert.ErrorIs(t, err, errFault)
	})
}
