package lock_test

import (
	"context"
	"testing"
	"unsafe"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/lock"
)

// borrowed returns text as a view of a buffer, as Fiber's Params does, and what reuses that buffer.
func borrowed(text string) (view string, reuse func()) {
	buffer := []byte(text)
	return unsafe.String(&buffer[0], len(buffer)), func() { copy(buffer, "car") }
}

func TestLockOwnsItsKey(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		l := s.locker()
		outerKey, reuseOuter := borrowed(key)
		outer, err := l.Acquire(t.Context(), outerKey)
		require.NoError(t, err)
		reuseOuter()
		assert.Zero(t, l.Token(outer.Context(), "car"), "the context passes for another key's")

		innerKey, reuseInner := borrowed(key)
		inner, err := l.TryAcquire(outer.Context(), innerKey)
		require.NoError(t, err)
		reuseInner()
		assert.Equal(t, outer.Token(), l.Token(inner.Context(), key))

		require.NoError(t, l.Close()) // which releases in the background
		assert.False(t, s.taken())
	})
}

func TestMajorityOwnsItsClients(t *testing.T) {
	servers := newTrio(t, redistest.Mini)
	clients := []rueidis.Client{servers[0].client, servers[1].client, servers[2].client}
	l := majorityOn(t, clients, lock.Config{})
	clear(clients)
	held := acquire(t, l)
	// Two votes win. A server that still had an earlier attempt's claim joins at a renewal.
	eventually(t, func() bool {
		renewed, err := held.RenewLate(t.Context())
		return err == nil && renewed && servers.takenIs(true, true, true)
	})
}

func TestNilLockActsAsALostOne(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		acquire(t, s.locker())
		none, err := s.locker().TryAcquire(t.Context(), key)
		require.ErrorIs(t, err, lock.ErrHeld)
		assert.Equal(t, lock.ErrNotHeld, none.Release(t.Context()))
		assert.Equal(t, lock.ErrNotHeld, context.Cause(none.Context()))
		assert.Zero(t, none.Token())
		assert.True(t, s.taken())
	})
}
