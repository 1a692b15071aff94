package bakery

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache"
	"github.com/shopcache/shopcache/stock"
	"github.com/shopcache/shopcache/stock/gate"
)

// A buyer's budget for joining lines and ordering. It covers a double click, a retry, and asking a line once a second.
const (
	TriesPerSecond = 1
	TriesAtOnce    = 6
)

// door stands before the stock. Every buyer has a budget, and a queued offer has a waiting room.
type door struct {
	limiter *gate.Limiter
	rooms   map[string]*gate.Room // by SKU
	parts   []io.Closer
}

func openDoor(client rueidis.Client, cfg Config, store *stock.Store) (*door, error) {
	limiter, err := gate.NewLimiter(client, gate.LimiterConfig{
		Name:          cfg.Sale.Name,
		Rate:          TriesPerSecond,
		Burst:         cmp.Or(cfg.Sale.TriesAtOnce, TriesAtOnce),
		RedisTimeout:  cfg.Sale.RedisTimeout,
		Logger:        cfg.Logger,
		MeterProvider: cfg.MeterProvider,
	})
	if err != nil {
		return nil, err
	}
	d := &door{limiter: limiter, rooms: map[string]*gate.Room{}, parts: []io.Closer{limiter}}
	for product, offer := range cfg.Sale.Offers {
		if !offer.Queued {
			continue
		}
		room, err := gate.NewRoom(client, gate.RoomConfig{
			Name:          cfg.Sale.Name + "." + SKU(product),
			Store:         store,
			SKU:           SKU(product),
			RedisTimeout:  cfg.Sale.RedisTimeout,
			Logger:        cfg.Logger,
			MeterProvider: cfg.MeterProvider,
		})
		if err != nil {
			return nil, errors.Join(err, d.Close())
		}
		d.rooms[SKU(product)], d.parts = room, append(d.parts, room)
	}
	return d, nil
}

func (d *door) Close() error { return shopcache.Close(d.parts...) }

// buyerOf names the caller for the gate. A real shop takes the buyer from the login:
// with a name from the URL, a bot can be anyone.
func buyerOf(r *http.Request) string { return cmp.Or(r.PathValue("buyer"), r.PathValue("owner")) }

// Limit is the middleware that spends a try of the buyer's budget.
func (s *Sale) Limit(next http.Handler) http.Handler { return s.door.limiter.Middleware(buyerOf)(next) }

// place reserves an order, from a cart or not. A queued product needs the buyer to have been admitted.
func (s *Sale) place(ctx context.Context, order stock.Order) (stock.Receipt, error) {
	var inside []*gate.Room
	for _, line := range order.Lines {
		room := s.door.rooms[line.SKU]
		if room == nil {
			continue
		}
		err := room.Verify(ctx, order.Buyer)
		if err == nil {
			inside = append(inside, room)
			continue
		}
		// This may be a retry, whose first copy has used the admission.
		if _, missing := s.store.Lookup(ctx, order.Buyer, order.ID); errors.Is(missing, stock.ErrUnknownOrder) {
			return stock.Receipt{}, err
		} else if missing != nil {
			return stock.Receipt{}, missing
		}
	}

	receipt, err := s.store.Reserve(ctx, order)
	// A buyer who was refused, or must send the order again, keeps the admission.
	if err == nil {
		for _, room := range inside {
			_ = room.Leave(context.WithoutCancel(ctx), order.Buyer) // if it fails, the admission ends after its Stay
		}
	}
	return receipt, err
}
