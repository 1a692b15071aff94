package bakery

import (
	"context"
	"strconv"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/cart"
	"github.com/shopcache/shopcache/cart/sqlcart"
	"github.com/shopcache/shopcache/stock"
)

// Carts keeps the shoppers' carts, and sells what is in them.
type Carts struct {
	store   *cart.Store
	table   checkoutTable
	catalog *CachedCatalog
	sale    *Sale
}

// CartLine is a line of a cart, or of a checkout.
type CartLine struct {
	Product    int64  `json:"product"`
	Variant    string `json:"variant,omitzero"`
	Quantity   int64  `json:"quantity"`
	Selected   bool   `json:"selected"`
	PriceCents int64  `json:"price_cents"` // as the shopper last saw it
}

// CartChange changes one line. Fields that are left out change nothing.
type CartChange struct {
	Product  int64  `json:"product"`
	Variant  string `json:"variant,omitzero"`
	Add      int64  `json:"add,omitzero"` // negative to take units out
	Selected *bool  `json:"selected,omitzero"`
	// PriceCents is the price that the shopper agrees to. With a positive Add it
	// defaults to the product page's. A false one gains nothing: the checkout compares it.
	PriceCents int64 `json:"price_cents,omitzero"`
}

func newCarts(ctx context.Context, client rueidis.Client, cfg Config, catalog *CachedCatalog, sale *Sale) (*Carts, error) {
	saved, err := sqlcart.Open(ctx, cfg.Database.DB, cfg.Sale.Name)
	if err != nil {
		return nil, err
	}
	store, err := cart.New(client, cart.Config{
		Name:          cfg.Sale.Name,
		Database:      saved,
		RedisTimeout:  cfg.Sale.RedisTimeout,
		Logger:        cfg.Logger,
		MeterProvider: cfg.MeterProvider,
	})
	if err != nil {
		return nil, err
	}
	table := checkoutTable{DB: cfg.Database, Shop: cfg.Sale.Name}
	return &Carts{store: store, table: table, catalog: catalog, sale: sale}, nil
}

// Change applies a change once, however often its request arrives.
func (c *Carts) Change(ctx context.Context, owner, requestID string, change CartChange) (cart.Cart, error) {
	if change.Add > 0 {
		if _, offered := c.sale.offers[change.Product]; !offered {
			return cart.Cart{}, stock.ErrUnknownSKU
		}
		if change.PriceCents == 0 {
			product, err := c.catalog.Product(ctx, change.Product)
			if err != nil {
				return cart.Cart{}, err
			}
			change.PriceCents = product.PriceCents
		}
	}
	sku := SKU(change.Product)
	add := cart.Add(sku, change.Add).WithVariant(change.Variant)
	if change.PriceCents != 0 {
		add = add.WithAttributes(strconv.FormatInt(change.PriceCents, 10))
	}
	// The prefix keeps a client's IDs apart from those that Pay uses.
	ops := []cart.Op{cart.Once("change-" + requestID), add}
	if change.Selected != nil {
		ops = append(ops, cart.Select(sku, *change.Selected).WithVariant(change.Variant))
	}
	return c.store.Update(ctx, owner, ops...)
}

// LogIn moves a guest's lines into a user's cart. Keep the guest's cookie until it has succeeded.
func (c *Carts) LogIn(ctx context.Context, guest, user string) (cart.Merged, error) {
	return c.store.Merge(ctx, guest, user, cart.MergeAdd)
}

// Store is the carts themselves, for Get, Delete and Flush.
func (c *Carts) Store() *cart.Store { return c.store }

// cartLines reads what Change wrote. A number that it cannot read becomes 0,
// which is no product and no price, so a checkout refuses the line.
func cartLines(lines []cart.Line) []CartLine {
	read := make([]CartLine, len(lines))
	for i, line := range lines {
		product, _ := strconv.ParseInt(line.SKU, 10, 64)
		cents, _ := strconv.ParseInt(line.Attributes, 10, 64)
		read[i] = CartLine{Product: product, Variant: line.Variant, Quantity: line.Quantity, Selected: line.Selected, PriceCents: cents}
	}
	return read
}
