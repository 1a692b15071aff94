package lock_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/lock"
)

func TestMinReplicas(t *testing.T) {
	t.Parallel()
	for _, kind := range []redistest.Kind{redistest.Single, redistest.Cluster} {
		t.Run(kind.String(), func(t *testing.T) {
			t.Parallel()
			srv := redistest.Start(t, kind)
			srv.AddReplicas(t)
			s := newSite(t, srv, "jobs")
			patient := s.lockerOn(s.client, lock.Config{MinReplicas: 1})
			inParallel(100, func(i int) { // batches of many slots
				assert.NoError(t, patient.Do(t.Context(), strconv.Itoa(i), func(ctx context.Context) error { return ctx.Err() }))
			})

			l := s.lockerOn(s.client, lock.Config{MinReplicas: 1, RedisTimeout: 2 * time.Second})
			unconfirmed, err := s.lockerOn(s.client, lock.Config{MinReplicas: 1, TTL: shortTTL, RedisTimeout: 2 * time.Second}).
				Acquire(t.Context(), "renewed")
			require.NoError(t, err)
			eventually(t, l.Listening)
			first := acquire(t, s.locker())
			waiter := begin(t.Context(), l)
			s.awaitQueue(1)
			for i := range srv.Addrs() {
				srv.PauseReplicas(t, i)
			}
			require.NoError(t, first.Release(t.Context()))

			_, err = l.TryAcquire(t.Context(), "free")
			assert.ErrorIs(t, err, lock.ErrUnavailable)
			assert.ErrorContains(t, err, "MinReplicas")
			assert.ErrorIs(t, receive(t, waiter).err, lock.ErrUnavailable, "a hand-off needs replicas too")
			eventually(t, func() bool { return !s.taken() && s.number("EXISTS", s.prefix()+"{free}") == 0 })
			receive(t, unconfirmed.Context().Done())
			assert.Equal(t, lock.ErrNotHeld, context.Cause(unconfirmed.Context()))
		})
	}
}
