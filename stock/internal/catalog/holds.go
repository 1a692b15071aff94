package catalog

import (
	"context"
	"errors"
	"iter"
	"strings"
	"time"

	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
)

// Hold has the fields of stock.Hold, which describes them.
type Hold struct {
	Buyer, OrderID string
	Units          int64
	ExpiresAt      time.Time
	Payload        string
}

// Holds does the work of stock.Store.Holds, which describes it.
func (c *Catalog) Holds(ctx context.Context, sku string) iter.Seq2[Hold, error] {
	return func(yield func(Hold, error) bool) {
		err := c.eachHold(ctx, sku, func(hold Hold) error {
			if c.finder.Service.Closing.Err() != nil {
				return fault.ErrClosed
			}
			if !yield(hold, nil) {
				return fault.ErrStopped
			}
			return nil
		})
		if err != nil && !errors.Is(err, fault.ErrStopped) {
			yield(Hold{}, err)
		}
	}
}

func (c *Catalog) eachHold(ctx context.Context, sku string, visit func(Hold) error) error {
	if c.finder.Service.Closing.Err() != nil {
		return fault.ErrClosed
	}
	name, set, err := c.finder.ForSKU(ctx, sku)
	if err != nil {
		return err
	}
	snaps, err := set.Snapshots(ctx, name)
	if err != nil {
		return err
	}
	if !snaps[set.ShardFor(name).Index].Shares[0].Exists() {
		return shard.UnknownSKU(name)
	}

	for i, sh := range set.All {
		if snaps[i].Shares[0].Held == 0 {
			continue
		}
		seen := map[string]bool{}
		err := sh.EachHold(ctx, func(order string, hold record.Order) error {
			units := record.UnitsOf(hold.Lines, sku)
			if units == 0 || seen[order] {
				return nil
			}
			seen[order] = true
			buyer, id, _ := strings.Cut(order, ":")
			return visit(Hold{record.Unescape(buyer), record.Unescape(id), units, record.FromMillis(hold.Deadline), hold.Payload})
		})
		if err != nil {
			return err
		}
	}
	return nil
}
