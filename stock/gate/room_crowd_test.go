package gate_test

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/stock"
	"github.com/shopcache/shopcache/stock/gate"
)

func TestOfACrowdOnlyTheBuyersReachTheStock(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		const units, visitors = 20, 200
		s, ctx := newRoomSale(t, srv, gate.RoomConfig{}, stock.Item{Units: units}), t.Context()
		rooms := []*gate.Room{s.a, s.b}
		var crowd sync.WaitGroup
		var sold atomic.Int64
		for i := range visitors {
			crowd.Go(func() {
				visitor := fmt.Sprint(i)
				for ask := i; ; ask++ {
					ticket, err := rooms[ask%2].Enter(ctx, visitor)
					if errors.Is(err, gate.ErrSoldOut) || !assert.NoError(t, err) {
						return
					}
					if ticket.Admitted {
						break
					}
					time.Sleep(20 * time.Millisecond)
				}
				if i%4 == 0 { // the others only look
					_, err := s.store.Deduct(ctx, roomOrder(visitor))
					assert.NoError(t, err, "an admitted visitor found no unit")
					sold.Add(1)
				}
				assert.NoError(t, rooms[i/4%2].Leave(ctx, visitor))
			})
		}
		crowd.Wait()
		assert.EqualValues(t, units, sold.Load())
	})
}

func TestARoomWithoutRedisAdmitsNobodyAndKeepsItsLine(t *testing.T) {
	t.Parallel()
	redistest.EachReal(t, func(t *testing.T, srv *redistest.Server) {
		s, ctx := newRoomSale(t, srv, gate.RoomConfig{}, stock.Item{Units: 1}), t.Context()
		client, network := srv.Link(t)
		room := openRoom(t, client, s.cfg)
		for _, visitor := range []string{"ann", "bob", "cy"} {
			s.enter(room, visitor)
		}

		network.Cut()
		ticket, err := room.Enter(ctx, "dee")
		require.True(t, errors.Is(err, gate.ErrUnavailable) || errors.Is(err, gate.ErrOutcomeUnknown), err)
		assert.Zero(t, ticket)
		require.ErrorIs(t, room.Verify(ctx, "ann"), gate.ErrUnavailable)
		require.NoError(t, s.a.Leave(ctx, "ann"))

		network.Restore()
		s.comesTo(room, "bob", nil)
		assert.Equal(t, gate.Ticket{RetryAfter: time.Second}, s.enter(room, "cy"))
	})
}
