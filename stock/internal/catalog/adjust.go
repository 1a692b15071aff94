package catalog

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/input"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
)

var errOtherDelta = fmt.Errorf("%w: the adjustment's ID was used for another Delta", fault.ErrConflict)

// Adjustment has the fields of stock.Adjustment, which describes them.
type Adjustment struct {
	ID, SKU string
	Delta   int64
}

// Adjust does the work of stock.Store.Adjust, which describes it.
func (c *Catalog) Adjust(ctx context.Context, adjustment Adjustment) error {
	adjustment.SKU = strings.Clone(adjustment.SKU) // shortages and refusals keep it
	id, delta := adjustment.ID, adjustment.Delta
	if err := input.Name("the adjustment's ID", id); err != nil {
		return err
	}
	if delta == 0 || delta > record.MaxUnits || delta < -record.MaxUnits {
		return fault.Invalid("Delta is %d; it must be between -10^12 and 10^12, and not 0", delta)
	}
	sku, set, err := c.finder.ForSKU(ctx, adjustment.SKU)
	if err != nil {
		return err
	}

	owner := set.ShardFor(sku)
	earlier, err := owner.Earlier(ctx, record.KindAdjusted, sku, id)
	switch {
	case err != nil:
		return err
	case earlier != nil && earlier.Lines[0].Units != delta:
		return errOtherDelta
	case earlier != nil:
		return nil
	}

	wanted := []record.Line{{SKU: adjustment.SKU, Units: -delta}}
	req := c.supplier.Begin(owner, time.Now(), wanted)
	for notes := []shard.Note(nil); ; {
		args := []string{record.Escape(id), record.Digits(delta), record.Millis(owner.KeepRequests()), record.Digits(int64(record.MaxStocked))}
		for _, n := range notes {
			args = append(args, n.Text)
		}
		a, err := owner.Writes.Ask(ctx, owner.SKUScript(shard.AdjustScript, sku, owner.Keys.Adjustment(sku, record.Escape(id)), args...))
		if delta > 0 {
			c.supplier.Shortages.Restocked(adjustment.SKU)
			c.changed()
		}
		switch a.Word {
		case shard.AnswerDone, shard.AnswerRepeat:
			return nil
		case shard.AnswerConflict:
			return errOtherDelta
		case shard.AnswerMissing:
			return shard.UnknownSKU(sku)
		case shard.AnswerOverflow:
			return fault.Invalid("SKU %q would have more than 10^15 units in all", adjustment.SKU)
		case shard.AnswerShort:
			has := []record.Line{{SKU: adjustment.SKU, Units: max(a.Share.Available, 0)}}
			notes, err = req.Fetch(ctx, has, wanted)
			if err != nil {
				return err
			}
		default:
			return cmp.Or(err, shard.Unexpected(a.Word))
		}
	}
}
