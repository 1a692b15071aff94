package demo

import (
	"fmt"

	"github.com/shopcache/shopcache/examples/shop/internal/report"
)

// section sets what the shoppers saw against what they did, and against the units that the stock sold.
func (r *cartRun) section(sold int64) report.Section {
	var restored int64
	for _, instance := range r.instances {
		restored += instance.Shop.Stats().Carts.Restored
	}
	paid := r.unitsPaid.Load()
	of := func(what string) string { return fmt.Sprintf("of %d %s", cartShoppers, what) }
	return report.Section{
		Title: fmt.Sprintf("Carts: %d guests fill a cart, log in and check out", cartShoppers),
		Rows: []report.Row{
			{"requests sent to both instances at once", report.Count(r.resent.Load())},
			{"carts read back from the database", report.Count(restored)},
			{"units paid for", report.Count(paid)},
		},
		Promises: []report.Promise{
			none("a resent change or login counts once", r.misfilled.Load(), of("carts differ")),
			none("carts wiped from Redis come back", r.lost.Load(), of("carts differ")),
			none("a changed price stops the checkout", r.unwarned.Load(), of("went on")),
			none("a bill has the selected lines at the agreed prices", r.misbilled.Load(), of("bills differ")),
			{Claim: "a repeated checkout buys once", Evidence: fmt.Sprintf("%d units sold for %d paid", sold, paid), Kept: sold == paid},
			none("only what was bought leaves the cart", r.wrongAfterwards.Load(), of("carts differ")),
		},
	}
}
