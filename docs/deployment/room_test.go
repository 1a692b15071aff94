package deployment

import (
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/stock"
	"github.com/shopcache/shopcache/stock/gate"
)

func useRoom(s site) running {
	ctx := s.Context()
	// The store has a row of its own in the ACL, and may be on another Redis.
	store, err := stock.New(s.admin, stock.Config{Name: "behind-the-room", RedisTimeout: patience})
	s.ok(err)
	s.closeLater(store.Close)
	s.ok(store.Create(ctx, stock.Item{SKU: "lamp", Units: 1}))
	r, err := gate.NewRoom(s.client, gate.RoomConfig{
		Name: name, Store: store, SKU: "lamp", MaxWaiting: 2, MeterProvider: s.meters, RedisTimeout: patience,
	})
	s.ok(err)
	s.closeLater(r.Close)

	for _, visitor := range []string{"ann", "bob", "cy", "cy", "cy"} {
		s.got(r.Enter(ctx, visitor))
	}
	_, err = r.Enter(ctx, "dee")
	require.ErrorIs(s, err, gate.ErrFull)
	s.ok(r.Verify(ctx, "ann"))
	s.ok(r.Leave(ctx, "bob"))
	s.got(r.Enter(ctx, "cy")) // her rank is read anew

	return running{close: r.Close, figures: func() map[string]float64 {
		n := r.Stats()
		return map[string]float64{
			"asks{answer=admitted}": float64(n.Admitted), "asks{answer=waited}": float64(n.Waited), "asks{answer=full}": float64(n.Full),
			"asks{answer=sold_out}": float64(n.SoldOut), "asks{answer=sale_closed}": float64(n.SaleClosed), "asks{answer=failed}": float64(n.Failed),
			"memory_answers": float64(n.FromMemory), "steps": float64(n.Steps), "redis_errors": float64(n.RedisErrors),
			"stock_errors": float64(n.StockErrors), "waiting": float64(n.Waiting), "inside": float64(n.Inside),
		}
	}}
}
