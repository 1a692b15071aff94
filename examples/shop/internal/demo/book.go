package demo

import (
	"sync"

	"github.com/shopcache/shopcache/stock"
)

// ending is how an attempt to buy turned out. Most are the shop's own words.
type ending string

const (
	paid       ending = "sold"
	cancelled  ending = "cancelled"
	tooSlow    ending = "expired"
	refused    ending = "sold_out"
	overLimit  ending = "buyer_limit"
	turnedAway ending = "turned away" // at the checkout
	abandoned  ending = "abandoned"
)

// book is what the buyers of one product were told. Nothing in it comes from
// Redis or from the library's counters. Its fields are read between waves of buyers.
type book struct {
	product, stocked int64

	mu        sync.Mutex
	endings   map[ending]int
	purchases []purchase
	// Double clicks that got a hold, and those in which both clicks got a new one.
	doubleClicks, heldTwice int
}

type purchase struct {
	buyer   buyer
	orderID string
	units   int64
}

func newBook(product, stocked int64) *book {
	return &book{product: product, stocked: stocked, endings: map[ending]int{}}
}

func (b *book) ended(end ending) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.endings[end]++
}

func (b *book) bought(p purchase) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.purchases = append(b.purchases, p)
}

func (b *book) doubleClicked(answers [2]reply) {
	b.mu.Lock()
	defer b.mu.Unlock()
	first, second := answers[0], answers[1]
	if first.State == stock.Held || second.State == stock.Held {
		b.doubleClicks++
	}
	if first.State == stock.Held && second.State == stock.Held && !first.Replayed && !second.Replayed {
		b.heldTwice++
	}
}

// sold is the units that buyers were told are theirs.
func (b *book) sold() (units int64) {
	for _, p := range b.purchases {
		units += p.units
	}
	return units
}

func (b *book) oversold() int64 { return max(0, b.sold()-b.stocked) }

// undersold has a meaning once a buyer has been refused with no hold open.
func (b *book) undersold() int64 { return max(0, b.stocked-b.sold()) }

// mostPerBuyer is the most units that one buyer paid for.
func (b *book) mostPerBuyer() (most int64) {
	units := map[string]int64{}
	for _, p := range b.purchases {
		units[p.buyer.name] += p.units
		most = max(most, units[p.buyer.name])
	}
	return most
}
