package transfer

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/shopcache/shopcache/internal/batch"
	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
)

// fetchQueues is how many fetches run at once. A SKU always uses the same queue.
const fetchQueues = 16

// Supplier brings units to the shards that run short, and remembers the SKUs of
// which no shard has enough.
type Supplier struct {
	Shortages Shortages
	// Fetches counts the searches of all shards for units.
	Fetches atomic.Int64

	finder   *shard.Finder
	samples  samples
	fetching [fetchQueues]*batch.Queue[demand, supply]
}

// New returns a Supplier. The caller runs WatchShortages and SupplyAhead.
func New(finder *shard.Finder) *Supplier {
	s := &Supplier{finder: finder, samples: samples{first: service.NewSignal()}}
	for i := range s.fetching {
		s.fetching[i] = shard.NewSerialQueue(finder, s.runFetch)
	}
	return s
}

// demand is a caller's need for units on its shard.
type demand struct {
	sku       string
	home      *shard.Shard
	units     int64
	age       int64
	first     bool // the shard has no copy of the SKU
	backorder bool // the caller takes units below zero too
}

// supply is a fetch's answer to a demand. Without an error or a shortage, the
// caller tries its shard again, even if no credit came.
type supply struct {
	credits []shard.Note
	pass    *record.Pass
	short   bool  // all shards together were short during the fetch
	left    int64 // the most that they had
	err     error
}

// runFetch serves a batch of demands, with one view for each SKU.
func (s *Supplier) runFetch(ctx context.Context, demands []demand) ([]supply, error) {
	type errand struct {
		sku   string
		first bool
	}
	errands := map[errand][]int{}
	for i, d := range demands {
		e := errand{d.sku, d.first}
		errands[e] = append(errands[e], i)
	}
	supplies := make([]supply, len(demands))
	err := shard.InParallel(slices.Collect(maps.Values(errands)), func(indexes []int) error {
		slices.SortFunc(indexes, func(a, b int) int { return cmp.Compare(demands[a].age, demands[b].age) })
		oldestFirst := make([]demand, len(indexes))
		for i, index := range indexes {
			oldestFirst[i] = demands[index]
		}
		serve := s.fetch
		if oldestFirst[0].first {
			serve = introduce
		}
		for i, got := range serve(ctx, oldestFirst) {
			supplies[indexes[i]] = got
		}
		return nil
	})
	return supplies, err
}

// fetch starts transfers for the demands on one SKU that can be met, and proves
// the shortage for those that cannot.
func (s *Supplier) fetch(ctx context.Context, demands []demand) []supply {
	sku, set := demands[0].sku, demands[0].home.Set
	byUnits := func(a, b demand) int { return cmp.Compare(a.units, b.units) }
	smallest, largest := slices.MinFunc(demands, byUnits).units, slices.MaxFunc(demands, byUnits).units
	mark, began := s.Shortages.restocks.Load(), time.Now()

	v := s.find(ctx, demands, largest)
	if v.paused() {
		v = v.resume(ctx, smallest)
	}
	left, proven, proofErr := int64(0), false, v.Err
	limit := v.backorderLimit()
	if len(v.Balances) == set.Shards && v.available() < largest {
		left, proven, proofErr = atMost(ctx, set, v)
		if proven && (limit == 0 || left+limit < largest) {
			s.Shortages.found(record.Unescape(sku), max(left+limit, 0), began, mark)
		}
	}
	supplies := make([]supply, len(demands))
	for i, d := range demands {
		supplies[i].left = max(left, 0)
		if d.backorder {
			supplies[i].left = max(left+limit, 0)
		}
		supplies[i].short = proven && d.units > supplies[i].left
	}

	var stock int64
	if v.needsLoan(demands, smallest) {
		v, stock = v.beginLending(ctx)
	}
	p := newPlan(v)
	reachable, paused, lending := p.total, v.paused(), v.lending
	for i, d := range demands {
		switch {
		case supplies[i].short:
		case lending && d.backorder:
			// Until the last units in stock are sold, nobody else goes below zero. If this
			// order had to try again, they would otherwise be promised to nobody.
			supplies[i].pass, lending = v.pass(d, stock), stock == 0
			p.want(v.On(d.home), d.units, d.age)
		case !paused:
			p.want(v.On(d.home), d.units, d.age)
		}
	}
	sendErr := v.send(ctx, append(v.forgotten(), p.moves()...))

	credits := v.notes()
	for i, d := range demands {
		supplies[i].credits = credits[d.home]
		switch {
		case supplies[i].short:
		case d.units > reachable || v.On(d.home) == nil:
			supplies[i].err = cmp.Or(proofErr, v.Err)
		case len(credits[d.home]) == 0:
			supplies[i].err = sendErr
		}
	}
	return supplies
}

// find reads as few shards as it takes to meet the demands, or else all. Most often the owner has enough.
func (s *Supplier) find(ctx context.Context, demands []demand, largest int64) *View {
	search := newSearch(demands)
	v := search.awaitBriefly(ctx)
	if v.covers(demands) {
		return v
	}

	s.Fetches.Add(1)
	search.ask(search.set.All...)
	v = search.awaitBriefly(ctx)
	homeMissing := slices.ContainsFunc(demands, func(d demand) bool { return v.On(d.home) == nil })
	if v.Err != nil && (newPlan(v).total < largest || homeMissing || v.paused() && v.owner() == nil) {
		v = search.await(ctx)
	}
	v.finishCopies(ctx)
	return v
}

// atMost returns a bound on the units that all shards together had at the moment
// when the view was complete.
//
// The view alone is no bound: a unit given back to a shard that was read early
// can be missed while another, on a shard read late, is sold. But a shard's term
// rises only by its inflow, so adding the growth of that until a second reading
// covers everything that the view could have missed.
func atMost(ctx context.Context, set *shard.Set, v *View) (units int64, proven bool, err error) {
	snaps, err := set.Snapshots(ctx, v.SKU)
	if err != nil {
		return 0, false, err
	}
	units = v.available()
	for i, before := range v.Balances {
		after := snaps[i].Shares[0]
		if snaps[i].Shard.Epoch != before.epoch || before.Present() && after.Generation != before.Generation {
			return 0, false, nil
		}
		units += (after.Inflow - before.Inflow + record.InflowWrap) % record.InflowWrap
	}
	return units, true, nil
}
