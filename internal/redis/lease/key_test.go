package lease

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func TestMain(m *testing.M) { redistest.Main(m) }

func TestKeyHasOneHolderAtATime(t *testing.T) {
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		client := srv.Client(t)
		key := Key{Name: redistest.Name(t), TTL: time.Hour, Run: func(ctx context.Context, c command.Command) (int64, error) {
			return command.Send(ctx, client, c)[0].AsInt64()
		}}
		take := func() *Turn {
			turn, err := key.Take(t.Context())
			require.NoError(t, err)
			return turn
		}
		first := take()
		require.NotNil(t, first)
		assert.WithinDuration(t, time.Now(), time.UnixMicro(first.Began), time.Hour)
		assert.Nil(t, take())

		// Neither a stranger's release nor its renewal touches the lease.
		key.Adopt(t.Context(), "stranger", time.Now()).Release()
		due := key.Adopt(t.Context(), "stranger", time.Now().Add(-key.TTL/2))
		<-due.Done()
		assert.Equal(t, ErrLost, context.Cause(due))
		assert.Nil(t, take())

		first.Release()
		require.Error(t, first.Err())
		held, err := first.terms.Renew(t.Context())
		require.NoError(t, err)
		assert.False(t, held, "a late renewal took the lease again")
		second := take()
		require.NotNil(t, second)
		second.Release()
	})
}
