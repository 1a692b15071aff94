package stock

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"
)

// surveyPatience is how long a fetch waits for a slow shard when the others have enough.
const surveyPatience = 100 * time.Millisecond

// demand is a caller's need for units on its shard.
type demand struct {
	sku   string
	home  *shard
	units int64
	age   int64
}

// supply is a fetch's answer to a demand. Without an error or a shortage, the
// caller tries its shard again, even if no credit came.
type supply struct {
	credits []note
	short   bool  // all shards together were short during the fetch
	left    int64 // the most that they had
	err     error
}

// runFetch serves a batch of demands, with one survey for each SKU.
func (s *Store) runFetch(ctx context.Context, demands []demand) ([]supply, error) {
	bySKU := map[string][]int{}
	for i, d := range demands {
		bySKU[d.sku] = append(bySKU[d.sku], i)
	}
	supplies := make([]supply, len(demands))
	err := inParallel(slices.Collect(maps.Values(bySKU)), func(indexes []int) error {
		slices.SortFunc(indexes, func(a, b int) int { return cmp.Compare(demands[a].age, demands[b].age) })
		oldestFirst := make([]demand, len(indexes))
		for i, index := range indexes {
			oldestFirst[i] = demands[index]
		}
		for i, got := range s.fetch(ctx, oldestFirst) {
			supplies[indexes[i]] = got
		}
		return nil
	})
	return supplies, err
}

// fetch starts transfers for the demands on one SKU that can be met, and proves
// the shortage for those that cannot.
func (s *Store) fetch(ctx context.Context, demands []demand) []supply {
	s.counters.fetches.Add(1)
	sku, at := demands[0].sku, demands[0].home.site
	largest := slices.MaxFunc(demands, func(a, b demand) int { return cmp.Compare(a.units, b.units) }).units
	mark, began := s.shortages.restocks.Load(), time.Now()

	calls := at.startSurvey(sku, "")
	brief, cancel := context.WithTimeout(ctx, surveyPatience)
	v := at.awaitSurvey(brief, sku, calls)
	cancel()
	p := newPlan(v)
	if v.err != nil && (p.total < largest || slices.ContainsFunc(demands, func(d demand) bool { return v.on(d.home) == nil })) {
		v = at.awaitSurvey(ctx, sku, calls)
		p = newPlan(v)
	}

	reachable := p.total
	left, proven, proofErr := int64(0), false, v.err
	if v.err == nil && v.available() < largest {
		if left, proven, proofErr = at.atMost(ctx, v); proven {
			s.shortages.found(unescape(sku), left, began, mark)
		}
	}
	for _, d := range demands {
		if !proven || d.units <= left {
			p.want(v.on(d.home), d.units, d.age)
		}
	}
	sendErr := v.send(ctx, append(v.forgotten(), p.moves()...))

	supplies := make([]supply, len(demands))
	credits := map[*shard][]note{}
	for _, h := range v.holdings {
		_, texts := v.inbound(h)
		for _, text := range texts {
			credits[h.shard] = append(credits[h.shard], note{sku, text})
		}
	}
	for i, d := range demands {
		supplies[i] = supply{credits: credits[d.home], short: proven && d.units > left, left: left}
		switch {
		case supplies[i].short:
		case d.units > reachable || v.on(d.home) == nil:
			supplies[i].err = proofErr
		case len(credits[d.home]) == 0:
			supplies[i].err = sendErr
		}
	}
	return supplies
}

// available is the survey's count of units on sale, those in transit included.
func (v *survey) available() (units int64) {
	for _, h := range v.holdings {
		units += h.level().Available
	}
	return units
}

// atMost returns a bound on the units that all shards together had at the moment
// when the survey ended.
//
// The survey alone is no bound: a unit given back to a shard that was read early
// can be missed while another, on a shard read late, is sold. But a shard's term
// rises only by its inflow, so adding the growth of that until a second reading
// covers everything that the survey could have missed.
func (at *site) atMost(ctx context.Context, v *survey) (units int64, proven bool, err error) {
	snaps, err := at.snapshots(ctx, v.sku)
	if err != nil {
		return 0, false, err
	}
	units = v.available()
	for i, before := range v.holdings {
		after := snaps[i].shares[0]
		if snaps[i].shard.incarnation != before.incarnation || before.present() && after.generation != before.generation {
			return 0, false, nil
		}
		units += (after.inflow - before.inflow + inflowWrap) % inflowWrap
	}
	return max(units, 0), true, nil
}
