package demo

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/shopcache/shopcache/examples/shop/bakery"
	"github.com/shopcache/shopcache/examples/shop/internal/backend"
	"github.com/shopcache/shopcache/examples/shop/internal/report"
	"github.com/shopcache/shopcache/stock"
)

const (
	countedProduct = backend.Products - 2
	inTheBooks     = 1000
	onTheShelf     = 40
	countBuyers    = 300
	countAfter     = 100 // buyers
)

// takeStock counts a shelf while buyers are at it, and finds far less than the books say.
func takeStock(ctx context.Context, s *stage) (report.Section, error) {
	sku, office := bakery.SKU(countedProduct), s.instances[0].Shop.Sale.Store()
	if err := office.Create(ctx, stock.Item{SKU: sku, Units: inTheBooks}); err != nil {
		return report.Section{}, err
	}

	var sold, refused atomic.Int64
	rush := func(wave string, count func() error) error {
		return inCrowd(ctx, countBuyers, func(ctx context.Context, i int) error {
			if i == countAfter && count != nil {
				return count()
			}
			order := stock.Order{ID: wave, Buyer: fmt.Sprint("shopper-", i), Lines: []stock.Line{{SKU: sku, Units: 1}}}
			_, err := s.instances[i%len(s.instances)].Shop.Sale.Store().Deduct(ctx, order)
			switch {
			case err == nil:
				sold.Add(1)
			case errors.Is(err, stock.ErrInsufficient):
				refused.Add(1)
			default:
				return err
			}
			return nil
		})
	}
	var counted stock.Level
	err := rush("during the count", func() (err error) {
		counted, err = office.Count(ctx, stock.Count{ID: "stocktake", SKU: sku, OnHand: onTheShelf})
		return err
	})
	if err == nil && refused.Load() == 0 { // the crowd was gone before the count was in
		err = rush("after the count", nil)
	}

	after := sold.Load() - counted.Sold
	return report.Section{
		Title: fmt.Sprintf("Stocktaking during a sale: %s units in the books, and %d on the shelf", report.Count(inTheBooks), onTheShelf),
		Rows: []report.Row{
			{"sold before the count", report.Count(counted.Sold)},
			{"sold after it", report.Count(after)},
			{"refused as sold out", report.Count(refused.Load())},
		},
		Promises: []report.Promise{{
			Claim: "just what was counted is sold", Evidence: fmt.Sprintf("%d of %d", after, onTheShelf), Kept: after == onTheShelf,
		}},
	}, err
}
