package lostwrites

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache"
	"github.com/shopcache/shopcache/bloom"
	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/cart"
	"github.com/shopcache/shopcache/lock"
	"github.com/shopcache/shopcache/stock"
)

const (
	patience = 40 * time.Second
	glance   = 10 * time.Millisecond
)

// database is what the instances share beside Redis.
type database struct {
	price, loads atomic.Int64

	mu    sync.Mutex
	carts map[string]cart.Record
}

func (d *database) loadPrice(context.Context, int) (int, error) {
	d.loads.Add(1)
	return int(d.price.Load()), nil
}

func (d *database) Load(_ context.Context, owners []string) (records []cart.Record, _ error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, owner := range owners {
		if record, ok := d.carts[owner]; ok {
			records = append(records, record)
		}
	}
	return records, nil
}

func (d *database) Save(_ context.Context, records []cart.Record) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, record := range records {
		if record.Version > d.carts[record.Owner].Version {
			d.carts[record.Owner] = record
		}
	}
	return nil
}

// instance is one process of a shop, which sets no more than it must.
type instance struct {
	prices *cache.Loader[int, int]
	ids    *bloom.Filter
	locks  *lock.Locker
	stock  *stock.Store
	carts  *cart.Store
}

func start(t *testing.T, client rueidis.Client, db *database) *instance {
	var (
		in    instance
		fails [5]error
		log   = slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelError}))
	)
	in.prices, fails[0] = cache.New(client, cache.Config[int, int]{Name: "price", Load: db.loadPrice, Logger: log})
	in.ids, fails[1] = bloom.New(client, bloom.Config{Name: "ids", Capacity: 1000, Logger: log})
	in.locks, fails[2] = lock.New(client, lock.Config{Name: "jobs", Logger: log})
	in.stock, fails[3] = stock.New(client, stock.Config{Name: "sale", Logger: log})
	in.carts, fails[4] = cart.New(client, cart.Config{Name: "carts", Database: db, Logger: log})
	t.Cleanup(func() { _ = shopcache.Close(in.prices, in.ids, in.locks, in.stock, in.carts) })
	require.NoError(t, errors.Join(fails[:]...))
	return &in
}

// insist repeats a call, as a shop would, until it has a known outcome.
func insist(t *testing.T, call func(ctx context.Context) error) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) { assert.NoError(c, call(t.Context())) }, patience, glance)
}

func (in *instance) addToCart(t *testing.T, sku string) (c cart.Cart) {
	t.Helper()
	insist(t, func(ctx context.Context) (err error) {
		c, err = in.carts.Update(ctx, "ada", cart.Add(sku, 1), cart.Once(sku))
		return err
	})
	return c
}

func (in *instance) strictPrice(t *testing.T) (cents int) {
	t.Helper()
	insist(t, func(ctx context.Context) (err error) {
		cents, err = in.prices.Strict().Get(ctx, 7)
		return err
	})
	return cents
}

// sell places an order for each buyer until it is accepted or refused for good, and counts the winners.
func (in *instance) sell(t *testing.T, from, to int) (won int) {
	t.Helper()
	for buyer := from; buyer < to; buyer++ {
		insist(t, func(ctx context.Context) error {
			switch err := in.buy(ctx, buyer); {
			case err == nil:
				won++
			case !errors.Is(err, stock.ErrLost) && !errors.Is(err, stock.ErrInsufficient):
				return err
			}
			return nil
		})
	}
	return won
}

func (in *instance) buy(ctx context.Context, buyer int) error {
	_, err := in.stock.Deduct(ctx, stock.Order{ID: "1", Buyer: strconv.Itoa(buyer), Lines: []stock.Line{{SKU: "cake", Units: 1}}})
	return err
}

func (in *instance) stockUp(ctx context.Context) error {
	return in.stock.Create(ctx, stock.Item{SKU: "cake", Units: 100})
}
