package transfer

import (
	"slices"
	"time"

	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
)

// SoldOut does the work of stock.Store.SoldOut, which describes it.
func (s *Supplier) SoldOut(sku string) bool {
	entry := s.Shortages.get(sku)
	if entry == nil || s.finder.Service.Closing.Err() != nil {
		return false
	}
	entry.touch()
	f := entry.soldOut.Load()
	return s.Shortages.stands(sku, f) && time.Since(f.began) < soldOutLasts
}

// WatchShortages keeps SoldOut true while there are still no units.
func (s *Supplier) WatchShortages() {
	ctx := s.finder.Service.Closing
	trouble := service.Trouble{
		Logger: s.finder.Config.Logger,
		Begins: "sold-out SKUs cannot be watched",
		Ends:   "sold-out SKUs are being watched again",
	}
	for service.Sleep(ctx, watchEvery) {
		for skus := range slices.Chunk(s.Shortages.watched(), shard.SnapshotSKUs) {
			none := &finding{began: time.Now(), mark: s.Shortages.restocks.Load()}
			soldOut := map[string]bool{}
			err := s.finder.Found().ReadLevels(ctx, skus, func(sku string, level record.Level, d record.Definition) {
				soldOut[sku] = level.Available+d.BackorderLimit() <= 0
			})
			trouble.Note(ctx, err)
			if err != nil {
				break // the readings lapse by themselves
			}
			for _, sku := range skus {
				if soldOut[sku] {
					s.Shortages.get(sku).soldOut.Store(none)
				} else {
					s.Shortages.get(sku).soldOut.Store(nil)
				}
			}
		}
	}
}
