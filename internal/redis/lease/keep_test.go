package lease

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const ttl = 3 * time.Second

var errDown = errors.New("down")

func keep(ctx context.Context, renew func(context.Context) (bool, error)) *Keeper {
	return Keep(ctx, Terms{TTL: ttl, Sent: time.Now(), Renew: renew, Lost: ErrLost})
}

func TestKeeperRenewsUntilItEnds(t *testing.T) {
	errOver := errors.New("over")
	for name, end := range map[string]func(*Keeper, context.CancelCauseFunc){
		"End":    func(k *Keeper, _ context.CancelCauseFunc) { k.End(errOver) },
		"parent": func(_ *Keeper, cancel context.CancelCauseFunc) { cancel(errOver) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithCancelCause(t.Context())
				defer cancel(nil)
				var renewals atomic.Int64
				k := keep(ctx, func(context.Context) (bool, error) { renewals.Add(1); return true, nil })
				time.Sleep(10*ttl + time.Millisecond)
				require.NoError(t, k.Err())

				end(k, cancel)
				time.Sleep(10 * ttl)
				assert.EqualValues(t, 30, renewals.Load())
				assert.Equal(t, errOver, context.Cause(k))
			})
		})
	}
}

func TestKeeperEndsBeforeTheLeaseCanHaveRunOut(t *testing.T) {
	const safe = ttl - ttl/10
	for name, tc := range map[string]struct {
		renew func(call int64) (bool, error)
		lasts time.Duration
	}{
		"taken away":      {func(int64) (bool, error) { return false, nil }, ttl / 3},
		"renewals fail":   {func(int64) (bool, error) { return false, errDown }, safe},
		"a renewal hangs": {func(int64) (bool, error) { time.Sleep(2 * ttl); return true, nil }, safe},
		"a slow renewal counts from when it left": {func(call int64) (bool, error) {
			if call > 1 {
				return false, errDown
			}
			time.Sleep(ttl / 5)
			return true, nil
		}, ttl/3 + safe},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var calls atomic.Int64
				began := time.Now()
				k := keep(t.Context(), func(context.Context) (bool, error) { return tc.renew(calls.Add(1)) })
				<-k.Done()
				assert.Equal(t, tc.lasts, time.Since(began))
				time.Sleep(3 * ttl)
				k.End(nil)
				assert.Equal(t, ErrLost, context.Cause(k))
				assert.Less(t, calls.Load(), int64(20), "failed renewals are paced")
			})
		})
	}
}

func TestKeeperOutlastsARenewalThatTimesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int64
		k := keep(t.Context(), func(ctx context.Context) (bool, error) {
			if calls.Add(1) == 1 {
				<-ctx.Done()
			}
			return true, ctx.Err()
		})
		defer k.End(nil)
		time.Sleep(2 * ttl)
		require.NoError(t, k.Err())
	})
}

func TestKeeperOfALeaseThatCameTooLateHasEnded(t *testing.T) {
	k := Keep(t.Context(), Terms{TTL: ttl, Sent: time.Now().Add(-ttl), Lost: ErrLost})
	require.Error(t, k.Err())
	assert.Equal(t, ErrLost, context.Cause(k))
}

func TestKeeperGoesByAShorterFirstLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const first = ttl / 5
		var renewals, losses atomic.Int64
		began := time.Now()
		k := Keep(t.Context(), Terms{
			TTL: ttl, Sent: began, First: first, Lost: ErrLost, OnLost: func() { losses.Add(1) },
			Renew: func(context.Context) (bool, error) { renewals.Add(1); return false, errDown },
		})
		<-k.Done()
		assert.Equal(t, first-first/10, time.Since(began))
		assert.Greater(t, renewals.Load(), int64(1))
		time.Sleep(ttl)
		assert.EqualValues(t, 1, losses.Load())
	})
}

func TestKeeperReportsNoLossAfterEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := Keep(t.Context(), Terms{
			TTL: ttl, Sent: time.Now(), Lost: ErrLost, OnLost: func() { t.Error("OnLost was called") },
			Renew: func(ctx context.Context) (bool, error) { <-ctx.Done(); return false, nil },
		})
		time.Sleep(ttl/3 + time.Millisecond)
		k.End(context.Canceled)
		time.Sleep(ttl)
		assert.Equal(t, context.Canceled, context.Cause(k))
	})
}

func TestKeeperIsNotRevivedByARenewalThatOutrunsItsTimer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		self := make(chan *Keeper, 1)
		k := keep(t.Context(), func(context.Context) (bool, error) {
			(<-self).safeFor.Store(0) // as after a pause: time is up, and no timer has run yet
			return true, nil
		})
		defer k.End(nil)
		self <- k
		time.Sleep(ttl/3 + time.Millisecond)
		assert.Equal(t, ErrLost, context.Cause(k))
	})
}
