package lock_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/lock"
)

func TestALockOutlastsItsTTLAndAFailedRenewal(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		client, renewals := s.tapped(renewing, func(call int64, send func()) error {
			if call == 1 {
				return errFault
			}
			send()
			return nil
		})
		l := s.lockerOn(client, lock.Config{TTL: 2 * shortTTL})
		held := acquire(t, l)
		eventually(t, func() bool { return renewals.Load() >= 4 || held.Context().Err() != nil })
		refused(t.Context(), t, l)
		assert.NoError(t, held.Context().Err())
		assert.NoError(t, held.Release(t.Context()))
		assert.Positive(t, l.Stats().RedisErrors)
	})
}

func TestARenewalFindsThatAnotherHasTheLock(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		replaced, replace := gate(t)
		client, _ := s.tapped(renewing, func(_ int64, send func()) error {
			<-replaced
			send()
			return nil
		})
		l := s.lockerOn(client, lock.Config{TTL: shortTTL})
		held := acquire(t, l)
		derived, cancel := context.WithCancel(held.Context())
		defer cancel()
		s.evict()
		successor := acquire(t, s.locker())
		replace()

		receive(t, derived.Done())
		assert.Equal(t, lock.ErrNotHeld, context.Cause(held.Context()))
		assert.Equal(t, lock.ErrNotHeld, context.Cause(derived))
		eventually(t, func() bool { return l.Stats().Lost == 1 && l.Remembered() == 0 }) // with no Release
		assert.ErrorIs(t, held.Release(t.Context()), lock.ErrNotHeld)
		assert.EqualValues(t, 1, l.Stats().Lost)
		assert.Greater(t, s.leaseLeft(), shortTTL)
		assert.NoError(t, successor.Release(t.Context()))
	})
}

func TestAHolderThatIsCutOffEndsBeforeItsRivalBegins(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		client, link := s.srv.Link(t)
		held := acquire(t, s.lockerOn(client, lock.Config{TTL: shortTTL}))
		link.Silence()
		defer link.Restore()

		rival := acquire(t, s.locker())
		assert.Error(t, held.Context().Err())
		assert.Equal(t, lock.ErrNotHeld, context.Cause(held.Context()))
		assert.Greater(t, rival.Token(), held.Token())
		assert.ErrorIs(t, held.Release(t.Context()), lock.ErrNotHeld)
	})
}

// Until its first renewal, a lock that was handed over lasts only as long as the waiter's place.
func TestAHandOffThatIsNeverRenewedEndsBeforeTheNext(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		client, _ := s.tapped(renewing, func(int64, func()) error { return errFault })
		other, l := s.locker(), s.lockerOn(client, lock.Config{TTL: 6 * shortTTL})
		eventually(t, l.Listening)
		first := acquire(t, other)
		waiter := begin(t.Context(), l)
		s.awaitQueue(1)
		require.NoError(t, first.Release(t.Context()))

		var r referee
		r.admit(t, granted(t, waiter))
		r.admit(t, acquire(t, other))
	})
}
