package verdict

import (
	"context"
	"errors"
	"fmt"

	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/internal/sqldb"
	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/order"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
)

// Court gives and carries out the verdicts on one store's pinned holds. Every Ledger has one.
type Court struct {
	db       sqldb.DB
	located  sqldb.Table
	finder   *shard.Finder
	orders   *order.Book
	consumer string
	expected service.Signal // a verdict has been written, and may commit soon
}

// New returns a Court. consumer is the one that books the store's events in db.
func New(ctx context.Context, db sqldb.DB, finder *shard.Finder, orders *order.Book, consumer string) (*Court, error) {
	located, err := db.Locate(ctx, Table)
	if err != nil {
		return nil, sqldb.Label(err, fault.ErrInvalid, fault.ErrUnavailable)
	}
	return &Court{db: db, located: located, finder: finder, orders: orders, consumer: consumer, expected: service.NewSignal()}, nil
}

// set returns the shards. A Court does nothing before they have been found.
func (c *Court) set() *shard.Set { return c.finder.Found() }

func (c *Court) rows() table { return table{c.db, c.located, c.finder.Config.Name, c.set().ID} }

// Confirm does the work of ledger.Ledger.ConfirmTx, which describes it. It takes no
// connection from the pool, since the caller may have the only one.
func (c *Court) Confirm(ctx context.Context, tx sqldb.Execer, buyer, orderID string) error {
	if !c.finder.Service.Enter() {
		return fault.ErrClosed
	}
	defer c.finder.Service.Leave()

	hold, err := c.orders.Pin(ctx, buyer, orderID)
	if err != nil || hold.State != record.OrderHeld {
		return err
	}
	pinned := order.Pinned{Name: record.OrderName(buyer, orderID), Hold: hold}
	refused := c.rows().claim(ctx, tx, pinned)
	if refused != nil && !errors.Is(refused, fault.ErrExpired) && !errors.Is(refused, fault.ErrCancelled) {
		return refused
	}

	// This call may have stalled after the pin, while the opposite verdict was given, carried
	// and deleted. The key was then free again. But a row is deleted only after its hold has
	// ended, so if the hold still stands now, ours is the first row, and keeps others out.
	now, err := c.orders.Reread(ctx, c.set(), pinned)
	if err == nil {
		err = now.EndedAs()
	}
	switch {
	case refused != nil && now.State == record.OrderConfirmed:
		// A Court has stalled in the same way, and opposed a hold that was sold by then.
		return fmt.Errorf("%w by an earlier call, and this transaction has failed", fault.ErrConfirmed)
	case refused != nil:
		return refused
	case err != nil:
		return errors.Join(err, c.rows().withdraw(ctx, tx, pinned))
	}
	c.expected.Raise()
	return nil
}
