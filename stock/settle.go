package stock

import (
	"context"
	"fmt"
	"time"

	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/internal/settings"
)

// Settle ends a SKU's sale and returns its final level. It closes the sale, waits
// until every hold is confirmed, cancelled or expired, finishes transfers, and with
// a journal waits until every consumer has all the events. That can take as long
// as a hold lasts. If ctx ends or the process dies, call it again.
//
// With a grace period above zero, any running Store deletes the SKU that long
// after the first such Settle, unless SetRules has opened it again.
func (s *Store) Settle(ctx context.Context, sku string, grace time.Duration) (_ Level, err error) {
	if err := settings.Duration("the grace period", &grace, 0); err != nil {
		return Level{}, invalid("%w", err)
	}
	ctx, leave, err := s.enterLong(ctx)
	if err != nil {
		return Level{}, err
	}
	defer leave(&err)
	name, at, err := s.enterFor(ctx, sku)
	if err != nil {
		return Level{}, err
	}
	defer s.svc.Leave()

	if err := at.redefine(ctx, name, closeSale); err != nil {
		return Level{}, err
	}
	level, err := at.comeToRest(ctx, name)
	if err != nil || grace == 0 {
		return level, err
	}
	reply, err := at.shardFor(name).due(ctx)
	if err != nil {
		return Level{}, halfDone(err)
	}
	err = at.redefine(ctx, name, func(d *definition) {
		if d.deleteAt == 0 && d.phase == phaseClosed {
			d.deleteAt = reply.now + grace.Milliseconds()
		}
	})
	return level, halfDone(err)
}

// comeToRest returns a closed SKU's level once it has no holds, and has stood
// still while the consumers caught up.
func (at *site) comeToRest(ctx context.Context, sku string) (Level, error) {
	var delivered []snapshot
	for {
		snaps, err := at.snapshots(ctx, sku)
		if err != nil {
			return Level{}, halfDone(err)
		}
		level := sumLevels(snaps, 0)
		switch d := snaps[shardOf(sku, at.shards)].shares[0].definition; {
		case !d.exists():
			return Level{}, unknownSKU(sku)
		case d.phase == phaseOpen:
			return Level{}, fmt.Errorf("%w: the sale of SKU %q was opened again", ErrConflict, unescape(sku))
		case level.Held > 0:
			if !service.Sleep(ctx, sweepEvery/2) {
				return Level{}, halfDone(fmt.Errorf("waiting for %d held units: %w", level.Held, whyEnded(ctx)))
			}
			continue
		case delivered != nil && sameLevels(delivered, snaps):
			return level, nil
		}

		err = at.tidy(ctx, sku)
		for i := 0; err == nil && i < at.shards; i++ {
			err = at.all[i].awaitDelivery(ctx, "", snaps[i].shard)
		}
		if err != nil {
			return Level{}, halfDone(err)
		}
		delivered = snaps
	}
}

func sameLevels(before, after []snapshot) bool {
	for i := range before {
		if before[i].shares[0].level() != after[i].shares[0].level() {
			return false
		}
	}
	return true
}
