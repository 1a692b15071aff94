package transfer

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
)

const (
	// lookEvery is the time between two readings of the hot SKUs.
	lookEvery = 250 * time.Millisecond
	// One order in sampleEvery is counted, and hotSamples of them between two
	// readings make a SKU hot: about 130 orders a second on this instance.
	sampleEvery = 8
	hotSamples  = 4
	maxSampled  = 4096
	maxHot      = 64
	// runway is for how many readings a shard's units should last at its present rate.
	runway = 4
)

// samples counts some of this instance's orders, by SKU.
type samples struct {
	mu     sync.Mutex
	counts map[string]int
	first  service.Signal // raised when there is something to count
}

func (s *samples) add(lines []record.Line) {
	if rand.Uint32N(sampleEvery) != 0 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.counts == nil {
		s.counts = map[string]int{}
		s.first.Raise()
	}
	for _, line := range lines {
		if len(s.counts) < maxSampled || s.counts[line.SKU] > 0 {
			s.counts[line.SKU]++
		}
	}
}

// takeHot returns the escaped names of the hottest SKUs, and starts a new count.
func (s *samples) takeHot() (hot []string) {
	s.mu.Lock()
	counts := s.counts
	s.counts = nil
	s.mu.Unlock()
	for sku, count := range counts {
		if count >= hotSamples {
			hot = append(hot, sku)
		}
	}
	slices.SortFunc(hot, func(a, b string) int { return cmp.Compare(counts[b], counts[a]) })
	return record.EscapeAll(hot[:min(len(hot), maxHot)])
}

// SupplyAhead moves the units of hot SKUs to the shards that are about to run out,
// until the Store closes. It may fail: orders fetch what they need.
func (s *Supplier) SupplyAhead() {
	ctx := s.finder.Service.Closing
	var taken map[string][]int64
	for {
		if len(taken) == 0 {
			select {
			case <-s.samples.first:
			case <-ctx.Done():
			}
		}
		if !service.Sleep(ctx, lookEvery) {
			return
		}
		var err error
		taken, err = look(ctx, s.finder.Found(), s.samples.takeHot(), taken)
		if err != nil {
			s.finder.Config.Logger.DebugContext(ctx, "units were not moved ahead of need", "error", err)
		}
	}
}

// look reads the hot SKUs, and tops up the shards that are low. It returns how many units
// each shard's orders have taken. Their growth since the reading before is the rate of
// the whole shop, not only of this instance.
func look(ctx context.Context, set *shard.Set, hot []string, before map[string][]int64) (map[string][]int64, error) {
	if len(hot) == 0 {
		return nil, nil
	}
	snaps, err := set.Snapshots(ctx, hot...)
	if err != nil {
		return nil, err
	}
	taken, rates := map[string][]int64{}, map[string][]int64{}
	var low []string
	for i, sku := range hot {
		var units []int64
		for j, snap := range snaps {
			share := snap.Shares[i]
			units = append(units, share.Available)
			taken[sku] = append(taken[sku], share.Held+share.Sold)
			if before[sku] != nil {
				rates[sku] = append(rates[sku], max(taken[sku][j]-before[sku][j], 0))
			}
		}
		if before[sku] != nil && len(topUps(units, rates[sku])) > 0 {
			low = append(low, sku)
		}
	}
	return taken, shard.InParallel(low, func(sku string) error { return topUp(ctx, set, sku, rates[sku]) })
}

// topUp plans anew on a full view, which counts what other instances have just set in motion.
func topUp(ctx context.Context, set *shard.Set, sku string, rates []int64) error {
	v := Inspect(ctx, set, sku)
	if v.Err != nil {
		return v.Err
	}
	p := newPlan(v)
	units := make([]int64, len(v.Balances))
	for i, b := range v.Balances {
		units[i] = p.spare[b]
	}
	var moves []move
	for _, t := range topUps(units, rates) {
		if to := v.Balances[t.to]; to.Present() {
			moves = append(moves, move{v.Balances[t.from], to, t.units, noClaim})
		}
	}
	sendErr := v.send(ctx, moves)
	deliverErr := v.deliver(ctx)
	return cmp.Or(sendErr, deliverErr)
}

// shift is a move between shards that are given by their indexes.
type shift struct {
	from, to int
	units    int64
}

// topUps takes each shard's units and rate. A shard's due is its part of all units,
// in proportion to the rates. One that will soon run out and has under half of its due
// is brought up to it, by those that are furthest above theirs.
func topUps(units, rates []int64) (shifts []shift) {
	var allUnits, allRates int64
	for i := range units {
		allUnits += units[i]
		allRates += rates[i]
	}
	if allUnits <= 0 || allRates == 0 {
		return nil
	}
	excess := make([]int64, len(units))
	for i := range units {
		excess[i] = units[i] - portion(allUnits, rates[i], allRates)
	}
	for to := range units {
		if units[to] >= runway*rates[to] || -excess[to] <= units[to] {
			continue
		}
		for excess[to] < 0 {
			from := slices.Index(excess, slices.Max(excess))
			if excess[from] <= 0 {
				break
			}
			moved := min(excess[from], -excess[to])
			shifts = append(shifts, shift{from, to, moved})
			excess[from] -= moved
			excess[to] += moved
		}
	}
	return shifts
}

// portion returns about units × part / whole, where the product may not fit an int64.
func portion(units, part, whole int64) int64 {
	return int64(float64(units) * float64(part) / float64(whole))
}
