package demo

import (
	"fmt"

	"github.com/shopcache/shopcache/examples/shop/internal/report"
)

// section sets what the buyers were told against what was stocked.
func (r *saleRun) section() report.Section {
	row := func(label string, figure func(*book) int64) report.Row {
		return report.Row{label, report.Count(figure(r.flash)), report.Count(figure(r.bulk))}
	}
	ended := func(ends ...ending) func(*book) int64 {
		return func(b *book) (count int64) {
			for _, end := range ends {
				count += int64(b.endings[end])
			}
			return count
		}
	}
	var levelReads int64
	for _, instance := range r.instances {
		levelReads += instance.Shop.Stats().Levels.Loads
	}
	return report.Section{
		Title: fmt.Sprintf("Flash sale: %s buyers for %d units, and one for the last %d of another product",
			report.Count(saleBuyers), r.flash.stocked, r.lastUnits),
		Columns: []string{"one each", "no limit"},
		Rows: []report.Row{
			row("turned away with no Redis call", ended(turnedAway)),
			row("refused as sold out", ended(refused)),
			row("refused a second unit", ended(overLimit)),
			row("holds cancelled", ended(cancelled)),
			row("holds left to expire", ended(abandoned, tooSlow)),
			row("units stocked", func(b *book) int64 { return b.stocked }),
			row("units oversold", (*book).oversold),
			row("units undersold", (*book).undersold),
		},
		Notes: []string{fmt.Sprintf("%s views of the product page read the level %s times.",
			report.Count(r.pageViews.Load()), report.Count(levelReads))},
		Promises: r.promises(),
	}
}

// settlement sets the three counts of units sold side by side.
func (r *saleRun) settlement() report.Section {
	section := report.Section{Title: "Settlement: units sold", Columns: []string{"told to buyers", "in Redis", "in database"}}
	var redisApart, databaseApart, unreconciled int64
	for _, b := range []*book{r.flash, r.bulk} {
		told, final := b.sold(), r.settled[b]
		section.Rows = append(section.Rows, report.Row{
			fmt.Sprintf("product %d", b.product), report.Count(told), report.Count(final.SoldInRedis), report.Count(final.SoldInDatabase),
		})
		redisApart += max(final.SoldInRedis-told, told-final.SoldInRedis)
		databaseApart += max(final.SoldInDatabase-told, told-final.SoldInDatabase)
		if !final.Reconciled {
			unreconciled++
		}
	}
	section.Promises = []report.Promise{
		none("Redis agrees with the buyers", redisApart, "units apart"),
		none("the database agrees with the buyers", databaseApart, "units apart"),
		none("the ledger agrees with Redis", unreconciled, "products differ"),
	}
	return section
}

func none(claim string, count int64, what string) report.Promise {
	return report.Promise{Claim: claim, Evidence: report.Count(count) + " " + what, Kept: count == 0}
}

func (r *saleRun) promises() []report.Promise {
	most := r.flash.mostPerBuyer()
	page := fmt.Sprintf("it shows %d", r.pageAtTheEnd)
	if r.pageAtTheEnd < 0 {
		page = "it shows no level"
	}
	return []report.Promise{
		none("no unit is oversold", r.flash.oversold()+r.bulk.oversold(), "too many"),
		none("no unit is undersold", r.flash.undersold()+r.bulk.undersold(), "left over"),
		{Claim: "a buyer gets one unit", Evidence: fmt.Sprintf("at most %d", most), Kept: most <= 1},
		none("a double click holds once", int64(r.flash.heldTwice), fmt.Sprintf("of %d held twice", r.flash.doubleClicks)),
		none("a retry after the sell-out finds its order", r.forgotten.Load(), fmt.Sprintf("of %d did not", len(r.flash.purchases))),
		{
			Claim:    "one order can take units from every shard",
			Evidence: fmt.Sprintf("%d units: %s", r.lastUnits, r.lastEnding),
			Kept:     r.lastEnding == paid,
		},
		{Claim: "the product page follows the sale", Evidence: page, Kept: r.pageAtTheEnd == 0},
	}
}
