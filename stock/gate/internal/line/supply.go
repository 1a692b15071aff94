package line

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
)

// Supply is one reading of the stock.
type Supply struct {
	Units         int64 // that can be ordered now, back-orders included
	SoldOut       bool
	Opens, Closes time.Time
}

// ReadSupply reads a SKU's level and rules together.
func ReadSupply(ctx context.Context, finder *shard.Finder, sku string) (Supply, error) {
	if !finder.Service.Enter() {
		return Supply{}, fault.ErrClosed
	}
	defer finder.Service.Leave()

	var supply *Supply
	set, err := finder.Attach(ctx, false)
	if err == nil {
		err = set.ReadLevels(ctx, []string{sku}, func(_ string, level record.Level, d record.Definition) {
			units := max(level.Available+d.BackorderLimit(), 0)
			supply = &Supply{Units: units, SoldOut: units == 0 && level.Held == 0, Opens: d.Rules.Opens, Closes: d.Rules.Closes}
			if d.Phase == record.PhaseClosed { // whatever any clock says
				supply.Opens, supply.Closes = time.Time{}, time.UnixMilli(1)
			}
		})
	}
	switch {
	case err != nil && !errors.Is(err, shard.ErrNoStore):
		return Supply{}, err
	case supply == nil:
		return Supply{}, fmt.Errorf("%w: %q", fault.ErrUnknownSKU, sku)
	}
	return *supply, nil
}

// Lasts reports whether a reading failed for a reason that waiting does not mend.
func Lasts(err error) bool {
	return errors.Is(err, fault.ErrUnknownSKU) || errors.Is(err, fault.ErrClosed) || errors.Is(err, fault.ErrInvalid)
}
