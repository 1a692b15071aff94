package demo

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/examples/shop/bakery"
	"github.com/shopcache/shopcache/examples/shop/internal/backend"
	"github.com/shopcache/shopcache/examples/shop/internal/report"
	"github.com/shopcache/shopcache/stock"
)

// Units that appear or vanish behind the buyers' backs must show in the report.
func TestWrongStockBreaksPromises(t *testing.T) {
	redis := embeddedRedis(t)
	s := stageOn(t, redis, redis)
	for product, delta := range map[int64]int64{backend.FlashProduct: 3, backend.BulkProduct: -1} {
		adjustment := stock.Adjustment{ID: "miscount", SKU: bakery.SKU(product), Delta: delta}
		require.NoError(t, s.instances[0].Shop.Sale.Store().Adjust(t.Context(), adjustment))
	}
	sections, err := flashSale(t.Context(), s)
	require.NoError(t, err)

	var text strings.Builder
	require.ErrorIs(t, report.Print(&text, sections), report.ErrBroken)
	assert.Contains(t, text.String(), "BROKEN  no unit is oversold (3 too many)")
	assert.Contains(t, text.String(), "BROKEN  no unit is undersold")
	assert.Contains(t, text.String(), "BROKEN  one order can take units from every shard")
	assert.Contains(t, text.String(), "kept    Redis agrees with the buyers")
	assert.Contains(t, text.String(), "kept    the database agrees with the buyers")
}

func TestEachSalePromiseCanBreak(t *testing.T) {
	held := reply{Order: bakery.Order{State: stock.Held}}
	final := func(inRedis, inDatabase int64, reconciled bool) bakery.Settlement {
		return bakery.Settlement{SoldInRedis: inRedis, SoldInDatabase: inDatabase, Reconciled: reconciled}
	}
	for claim, spoil := range map[string]func(*saleRun){
		"no unit is oversold":                        func(r *saleRun) { r.flash.stocked-- },
		"no unit is undersold":                       func(r *saleRun) { r.bulk.stocked++ },
		"Redis agrees with the buyers":               func(r *saleRun) { r.settled[r.bulk] = final(3, 2, true) },
		"the database agrees with the buyers":        func(r *saleRun) { r.settled[r.flash] = final(2, 1, true) },
		"the ledger agrees with Redis":               func(r *saleRun) { r.settled[r.bulk] = final(2, 2, false) },
		"a buyer gets one unit":                      func(r *saleRun) { r.flash.purchases[1].buyer.name = "ann" },
		"a double click holds once":                  func(r *saleRun) { r.flash.doubleClicked([2]reply{held, held}) },
		"a retry after the sell-out finds its order": func(r *saleRun) { r.forgotten.Add(1) },
		"one order can take units from every shard":  func(r *saleRun) { r.lastEnding = refused },
		"the product page follows the sale":          func(r *saleRun) { r.pageAtTheEnd = -1 },
	} {
		r := &saleRun{flash: newBook(1, 2), bulk: newBook(2, 2), lastEnding: paid}
		for _, name := range []string{"ann", "bob"} {
			r.flash.bought(purchase{buyer: buyer{name: name}, units: 1})
			r.bulk.bought(purchase{buyer: buyer{name: name}, units: 1})
		}
		r.settled = map[*book]bakery.Settlement{r.flash: final(2, 2, true), r.bulk: final(2, 2, true)}
		spoil(r)
		var broken []string
		for _, promise := range append(r.promises(), r.settlement().Promises...) {
			if !promise.Kept {
				broken = append(broken, promise.Claim)
			}
		}
		assert.Equal(t, []string{claim}, broken)
	}
}
