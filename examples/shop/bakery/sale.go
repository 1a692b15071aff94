package bakery

import (
	"context"
	"crypto/rand"
	"errors"
	"strconv"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/stock"
	"github.com/shopcache/shopcache/stock/ledger"
)

// LevelTTL is how long the product page reuses a level, in Redis and again in memory.
const LevelTTL = 500 * time.Millisecond

// SaleConfig describes the flash sale. All instances use the same one.
type SaleConfig struct {
	// Name names the sale, in the tables and in Redis's keys. The carts and the jobs use it too.
	Name string
	// Offers holds the products on sale, by ID.
	Offers map[int64]Offer
	// HoldTTL is how long a buyer has to pay. Zero means the library's default.
	HoldTTL time.Duration
	// TriesAtOnce is how many tries a buyer can save up. Zero means the constant of that name.
	TriesAtOnce int
	// RedisTimeout bounds one Redis call, of the catalog too. Zero means the library's defaults.
	RedisTimeout time.Duration
}

// Offer is how much of a product is on sale. A PerBuyer of zero sets no limit.
type Offer struct {
	Units, PerBuyer int64
	// Queued sells the product through a waiting room, one order for each admission.
	Queued bool
}

// Sale sells a limited number of units. An order goes through Checkout and
// Reserve, and then is paid, is cancelled or expires.
type Sale struct {
	offers map[int64]Offer
	books  *ledger.Ledger
	store  *stock.Store // that of the books
	levels *cache.Loader[string, stock.Level]
	orders OrderTable
	door   *door
}

// openSale opens the books. From then on the ledger writes every order to the database,
// and restores whatever Redis loses.
func openSale(ctx context.Context, client rueidis.Client, cfg Config) (*Sale, error) {
	orders := OrderTable{DB: cfg.Database, Sale: cfg.Sale.Name}
	books, err := ledger.Open(ctx, client, cfg.Database.DB, ledger.Config{
		Stock: stock.Config{
			Name:          cfg.Sale.Name,
			Shards:        4, // one server needs only 1; several let the sale spread over a Cluster
			HoldTTL:       cfg.Sale.HoldTTL,
			RedisTimeout:  cfg.Sale.RedisTimeout,
			Logger:        cfg.Logger,
			MeterProvider: cfg.MeterProvider,
		},
		OnEvents: orders.Write,
	})
	if err != nil {
		return nil, err
	}
	store := books.Store()
	// A level changes with every order, so it is left to expire, never invalidated.
	levels, err := cache.New(client, cache.Config[string, stock.Level]{
		Name:          cfg.Sale.Name + ".levels",
		LoadMany:      store.Levels,
		TTL:           LevelTTL,
		LocalTTL:      LevelTTL,
		NotFoundTTL:   LevelTTL,
		RedisTimeout:  cfg.Sale.RedisTimeout,
		Logger:        cfg.Logger,
		MeterProvider: cfg.MeterProvider,
	})
	if err != nil {
		return nil, errors.Join(err, books.Close())
	}
	door, err := openDoor(client, cfg, store)
	if err != nil {
		return nil, errors.Join(err, levels.Close(), books.Close())
	}
	return &Sale{offers: cfg.Sale.Offers, books: books, store: store, levels: levels, orders: orders, door: door}, nil
}

// stockUp stocks the offers that are new. One that is already stocked stays as it is, whatever has been sold.
func (s *Sale) stockUp(ctx context.Context) error {
	var items []stock.Item
	for product, offer := range s.offers {
		items = append(items, stock.Item{SKU: SKU(product), Units: offer.Units, PerBuyer: offer.PerBuyer})
	}
	return s.store.Create(ctx, items...)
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
	return s.place(ctx, stock.Order{
		ID:    orderID,
		Buyer: buyer,
		Lines: []stock.Line{{SKU: SKU(product), Units: units}},
	})
}

// Pay turns a hold into a sale without waiting for the database, which suits a rush.
// A payment that has a row of its own goes as in Carts.Pay. The bakery takes no money. A real
// shop would Extend the hold, authorize the card, and capture only once Confirm succeeds.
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
