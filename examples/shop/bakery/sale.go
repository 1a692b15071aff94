package bakery

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"strconv"
	"sync"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/stock"
)

// LevelTTL is how long the product page reuses a level, in Redis and again in memory.
const LevelTTL = 500 * time.Millisecond

// SaleConfig describes the flash sale. All instances use the same one.
type SaleConfig struct {
	// Ledger keeps the books, and has the sale's name. The carts and the jobs use its
	// database and name too, and the outbox its database.
	Ledger Ledger
	// Offers holds the products on sale, by ID.
	Offers map[int64]Offer
	// HoldTTL is how long a buyer has to pay. Zero means the library's default.
	HoldTTL time.Duration
	// RedisTimeout bounds one Redis call, of the catalog too. Zero means the library's defaults.
	RedisTimeout time.Duration
}

// Offer is how much of a product is on sale. A PerBuyer of zero sets no limit.
type Offer struct {
	Units, PerBuyer int64
}

// Sale sells a limited number of units. An order goes through Checkout and
// Reserve, and then is paid, is cancelled or expires.
type Sale struct {
	offers map[int64]Offer
	store  *stock.Store
	levels *cache.Loader[string, stock.Level]
	ledger Ledger
	logger *slog.Logger

	stop    context.CancelFunc // ends the relay
	running sync.WaitGroup
}

// NewSale returns a Sale that has yet to be opened.
func NewSale(client rueidis.Client, cfg Config) (*Sale, error) {
	store, err := stock.New(client, stock.Config{
		Name:          cfg.Sale.Ledger.Sale,
		Shards:        4, // one server needs only 1; several let the sale spread over a Cluster
		Journal:       true,
		HoldTTL:       cfg.Sale.HoldTTL,
		RedisTimeout:  cfg.Sale.RedisTimeout,
		Logger:        cfg.Logger,
		MeterProvider: cfg.MeterProvider,
	})
	if err != nil {
		return nil, err
	}
	// A level changes with every order, so it is left to expire, never invalidated.
	levels, err := cache.New(client, cache.Config[string, stock.Level]{
		Name:          cfg.Sale.Ledger.Sale + ".levels",
		LoadMany:      store.Levels,
		TTL:           LevelTTL,
		LocalTTL:      LevelTTL,
		NotFoundTTL:   LevelTTL,
		RedisTimeout:  cfg.Sale.RedisTimeout,
		Logger:        cfg.Logger,
		MeterProvider: cfg.MeterProvider,
	})
	if err != nil {
		return nil, errors.Join(err, store.Close())
	}
	return &Sale{offers: cfg.Sale.Offers, store: store, levels: levels, ledger: cfg.Sale.Ledger, logger: cfg.Logger}, nil
}

// SKU is a product's name in the stock.
func SKU(product int64) string { return strconv.FormatInt(product, 10) }

// Available is the number for a product page, which must never decide a sale.
// There is none for a product that is not on offer, or while Redis is down.
func (s *Sale) Available(ctx context.Context, product int64) (units int64, known bool) {
	if _, offered := s.offers[product]; !offered {
		return 0, false
	}
	level, err := s.levels.Get(ctx, SKU(product))
	return level.Available, err == nil
}

// Checkout gives a new buyer an order ID, or turns them away with no Redis call.
// This is the one place for SoldOut: a buyer with no ID has nothing to retry.
func (s *Sale) Checkout(product int64) (orderID string, err error) {
	if _, offered := s.offers[product]; !offered {
		return "", stock.ErrUnknownSKU
	}
	if s.store.SoldOut(SKU(product)) {
		return "", stock.ErrInsufficient
	}
	return rand.Text(), nil
}

// Reserve holds units until they are paid for. It must not ask SoldOut: this may
// be a double click or a retry, whose first copy took the last unit.
func (s *Sale) Reserve(ctx context.Context, buyer, orderID string, product, units int64) (stock.Receipt, error) {
	return s.store.Reserve(ctx, stock.Order{
		ID:    orderID,
		Buyer: buyer,
		Lines: []stock.Line{{SKU: SKU(product), Units: units}},
	})
}

// Pay turns a hold into a sale. The bakery takes no money. A real shop would
// Extend the hold, authorize the card, and capture only once Confirm succeeds.
func (s *Sale) Pay(ctx context.Context, buyer, orderID string) (stock.Receipt, error) {
	return s.store.Confirm(ctx, buyer, orderID)
}

// Cancel puts an unpaid order's units back on sale.
func (s *Sale) Cancel(ctx context.Context, buyer, orderID string) (stock.Receipt, error) {
	return s.store.Cancel(ctx, buyer, orderID)
}

// Order returns an order in whatever state it is.
func (s *Sale) Order(ctx context.Context, buyer, orderID string) (stock.Receipt, error) {
	return s.store.Lookup(ctx, buyer, orderID)
}

// Store is the stock itself, for back-office work such as Level and Adjust.
func (s *Sale) Store() *stock.Store { return s.store }
