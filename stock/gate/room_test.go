package gate_test

import (
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/stock"
	"github.com/shopcache/shopcache/stock/gate"
)

// roomSKU would end a hash tag or match other keys if it were not escaped.
const roomSKU = "lamp {*} 1"

// roomSale is a store with two instances of its Room.
type roomSale struct {
	*testing.T
	store *stock.Store
	cfg   gate.RoomConfig
	a, b  *gate.Room
}

func openRoom(tb testing.TB, client rueidis.Client, cfg gate.RoomConfig) *gate.Room {
	room, err := gate.NewRoom(client, cfg)
	require.NoError(tb, err)
	tb.Cleanup(func() { assert.NoError(tb, room.Close()) })
	return room
}

func roomConfig(tb testing.TB, client rueidis.Client, cfg gate.RoomConfig, item stock.Item) gate.RoomConfig {
	cfg.Name, cfg.SKU, item.SKU, cfg.RedisTimeout = redistest.Name(tb), roomSKU, roomSKU, time.Minute
	store, err := stock.New(client, stock.Config{Name: cfg.Name, RedisTimeout: time.Minute})
	require.NoError(tb, err)
	tb.Cleanup(func() { assert.NoError(tb, store.Close()) })
	require.NoError(tb, store.Create(tb.Context(), item))
	cfg.Store = store
	return cfg
}

func newRoomSale(t *testing.T, srv *redistest.Server, cfg gate.RoomConfig, item stock.Item) roomSale {
	client := srv.Client(t)
	cfg = roomConfig(t, client, cfg, item)
	return roomSale{T: t, store: cfg.Store, cfg: cfg, a: openRoom(t, client, cfg), b: openRoom(t, srv.Client(t), cfg)}
}

func (s roomSale) enter(room *gate.Room, visitor string) gate.Ticket {
	s.Helper()
	ticket, err := room.Enter(s.Context(), visitor)
	require.NoError(s, err)
	return ticket
}

// comesTo asks until the visitor gets the error, or with nil is admitted.
func (s roomSale) comesTo(room *gate.Room, visitor string, want error) {
	s.Helper()
	require.EventuallyWithT(s, func(c *assert.CollectT) {
		ticket, err := room.Enter(s.Context(), visitor)
		assert.ErrorIs(c, err, want)
		assert.Equal(c, want == nil, ticket.Admitted)
	}, time.Minute, 10*time.Millisecond)
}

func roomOrder(buyer string) stock.Order {
	return stock.Order{ID: "1", Buyer: buyer, Lines: []stock.Line{{SKU: roomSKU, Units: 1}}}
}

func TestARoomFollowsTheStockThroughASale(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		s, ctx := newRoomSale(t, srv, gate.RoomConfig{}, stock.Item{Units: 1}), t.Context()
		first := s.enter(s.a, "ann")
		require.True(t, first.Admitted)
		assert.WithinDuration(t, time.Now().Add(2*time.Minute), first.Until, time.Minute)
		assert.Equal(t, first, s.enter(s.b, "ann"), "asking again does not lengthen a stay")
		assert.Equal(t, gate.Ticket{RetryAfter: time.Second}, s.enter(s.b, "bob"))
		assert.Equal(t, gate.Ticket{Ahead: 1, RetryAfter: time.Second}, s.enter(s.a, "cy"))
		assert.Equal(t, gate.Ticket{RetryAfter: time.Second}, s.enter(s.a, "bob"))
		require.NoError(t, s.b.Verify(ctx, "ann"))
		require.ErrorIs(t, s.a.Verify(ctx, "bob"), gate.ErrNotAdmitted)

		_, err := s.store.Reserve(ctx, roomOrder("ann"))
		require.NoError(t, err)
		require.NoError(t, s.b.Leave(ctx, "ann"))
		require.ErrorIs(t, s.a.Verify(ctx, "ann"), gate.ErrNotAdmitted)
		assert.False(t, s.enter(s.b, "bob").Admitted, "the unit is held")

		_, err = s.store.Cancel(ctx, "ann", "1")
		require.NoError(t, err)
		s.comesTo(s.a, "bob", nil)
		assert.False(t, s.enter(s.b, "cy").Admitted)

		_, err = s.store.Deduct(ctx, roomOrder("bob"))
		require.NoError(t, err)
		s.comesTo(s.b, "cy", gate.ErrSoldOut)
		assert.True(t, s.enter(s.b, "bob").Admitted, "a buyer can finish")
		require.NoError(t, s.a.Leave(ctx, "bob"))

		err = s.store.Adjust(ctx, stock.Adjustment{ID: "more", SKU: roomSKU, Delta: 1})
		require.NoError(t, err)
		assert.True(t, s.enter(s.a, "dee").Admitted, "one who was told that it is sold out keeps no place")
		require.NoError(t, s.store.CloseSale(ctx, roomSKU))
		s.comesTo(s.a, "eve", stock.ErrNotOnSale)
	})
}

func TestAStayEnds(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		s := newRoomSale(t, srv, gate.RoomConfig{Stay: 100 * time.Millisecond}, stock.Item{Units: 1})
		require.True(t, s.enter(s.a, "ann").Admitted)
		s.comesTo(s.b, "bob", nil)
		require.ErrorIs(t, s.b.Verify(t.Context(), "ann"), gate.ErrNotAdmitted)
	})
}

func TestARoomCountsWhatCanBeOrdered(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		s, ctx := newRoomSale(t, srv, gate.RoomConfig{Multiple: 1.5}, stock.Item{}), t.Context()
		s.comesTo(s.a, "early", gate.ErrSoldOut)
		require.NoError(t, s.store.SetBackorderLimit(ctx, roomSKU, 2))
		for i, visitor := range []string{"a", "b", "c", "d"} {
			assert.Equal(t, i < 3, s.enter(s.a, visitor).Admitted, visitor)
		}

		// A hold that exceeds the shelf leaves a negative level, which is not sold out.
		_, err := s.store.Reserve(ctx, roomOrder("a"))
		require.NoError(t, err)
		require.NoError(t, s.store.SetBackorderLimit(ctx, roomSKU, 0))
		for _, visitor := range []string{"a", "b", "c"} {
			require.NoError(t, s.a.Leave(ctx, visitor))
		}
		assert.False(t, s.enter(s.a, "d").Admitted)
		_, err = s.store.Confirm(ctx, "a", "1")
		require.NoError(t, err)
		s.comesTo(s.a, "d", gate.ErrSoldOut)
	})
}

func TestARoomOpensWithItsSKUOrAtItsOwnTime(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		later := time.Now().Add(time.Hour)
		s := newRoomSale(t, srv, gate.RoomConfig{}, stock.Item{Units: 1, Opens: later})
		assert.False(t, s.enter(s.a, "ann").Admitted)
		require.NoError(t, s.store.SetRules(t.Context(), roomSKU, stock.Rules{}))
		s.comesTo(s.b, "ann", nil)

		s.cfg.Name, s.cfg.Opens = redistest.Name(t), later
		assert.False(t, s.enter(openRoom(t, srv.Client(t), s.cfg), "ann").Admitted)
	})
}

func TestARoomWaitsForItsSKUToExist(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		s := newRoomSale(t, srv, gate.RoomConfig{}, stock.Item{Units: 1})
		require.True(t, s.enter(s.a, "ann").Admitted)
		s.cfg.SKU = "another"
		room := openRoom(t, srv.Client(t), s.cfg)
		_, err := room.Enter(t.Context(), "bob")
		require.ErrorIs(t, err, stock.ErrUnknownSKU)
		require.NoError(t, s.store.Create(t.Context(), stock.Item{SKU: "another", Units: 1}))
		assert.True(t, s.enter(room, "bob").Admitted, "each SKU of a Name has a line of its own")
	})
}

func TestARoomRefusesBadInput(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t, redistest.Mini).Client(t)
	good := roomConfig(t, client, gate.RoomConfig{}, stock.Item{Units: 1})
	for field, spoil := range map[string]func(*gate.RoomConfig){
		"Name":       func(c *gate.RoomConfig) { c.Name = "a b" },
		"Store":      func(c *gate.RoomConfig) { c.Store = nil },
		"SKU":        func(c *gate.RoomConfig) { c.SKU = "" },
		"Stay":       func(c *gate.RoomConfig) { c.Stay = 120 },
		"Multiple":   func(c *gate.RoomConfig) { c.Multiple = math.NaN() },
		"Patience":   func(c *gate.RoomConfig) { c.Patience = time.Second },
		"MaxWaiting": func(c *gate.RoomConfig) { c.MaxWaiting = 1_000_001 },
	} {
		cfg := good
		spoil(&cfg)
		_, err := gate.NewRoom(client, cfg)
		require.ErrorIs(t, err, gate.ErrInvalid, field)
		require.ErrorContains(t, err, field)
	}

	room := openRoom(t, client, good)
	_, err := room.Enter(t.Context(), "")
	require.ErrorIs(t, err, gate.ErrInvalid)
	require.ErrorIs(t, room.Leave(t.Context(), strings.Repeat("x", 1025)), gate.ErrInvalid)
	require.NoError(t, room.Leave(t.Context(), "stranger"))
	require.NoError(t, room.Close())
	require.ErrorIs(t, room.Verify(t.Context(), "ann"), gate.ErrClosed)
}

func TestTheRoomsMiddleware(t *testing.T) {
	t.Parallel()
	s := newRoomSale(t, redistest.Start(t, redistest.Mini), gate.RoomConfig{MaxWaiting: 2}, stock.Item{Units: 1})
	name := func(r *http.Request) string { return r.URL.RawQuery }
	handler := s.a.Middleware(name)(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) }))
	expect := func(visitor string, status int, retryAfter, refresh, ahead string) {
		t.Helper()
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/?"+visitor, nil))
		assert.Equal(t, status, w.Code)
		assert.Equal(t, []string{retryAfter, refresh, ahead}, []string{w.Header().Get("Retry-After"), w.Header().Get("Refresh"), w.Header().Get("Queue-Ahead")})
	}
	expect("ann", http.StatusNoContent, "", "", "")
	expect("bob", http.StatusTooManyRequests, "1", "1", "0")
	expect("cy", http.StatusTooManyRequests, "1", "1", "1")
	expect("dee", http.StatusTooManyRequests, "15", "", "")
	expect("", http.StatusBadRequest, "", "", "")

	require.NoError(t, s.store.CloseSale(t.Context(), roomSKU))
	s.comesTo(s.a, "bob", stock.ErrNotOnSale)
	expect("bob", http.StatusGone, "", "", "")
	require.NoError(t, s.store.Delete(t.Context(), roomSKU))
	s.comesTo(s.a, "eve", stock.ErrUnknownSKU)
	expect("eve", http.StatusServiceUnavailable, "1", "1", "")
	require.NoError(t, s.a.Close())
	expect("cy", http.StatusServiceUnavailable, "1", "1", "")
}
