package stock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/shopcache/shopcache/internal/batch"
	"github.com/shopcache/shopcache/internal/service"
)

// gatherTimeouts is how many RedisTimeouts a call may spend competing for units.
const gatherTimeouts = 5

var errContended = unavailable(errors.New("other calls kept taking the units that were fetched"))

// gathering is one call's effort to bring its shard what it lacks.
type gathering struct {
	store *Store
	home  *shard
	began time.Time

	rounds  int
	fetches int
	// proven holds shortages that were known before the shard was last asked.
	// Only such a one may refuse: had a copy of this very order taken the last
	// units, the shard would have replayed it.
	proven []Line
	// mark is the count of this Store's restocks before the first attempt.
	mark uint64
}

// recall notes what is known to be short, before the first attempt.
func (g *gathering) recall(lines []Line) {
	if g.home.site.shards == 1 {
		g.mark = g.store.shortages.restocks.Load()
		return
	}
	for _, line := range lines {
		if left, ok := g.store.shortages.recent(line.SKU, g.began); ok && left < line.Units {
			g.proven = append(g.proven, Line{line.SKU, left})
		}
	}
}

// age ranks callers for claims: the smaller, the older.
func (g *gathering) age() int64 { return g.began.UnixMicro() }

// round paces the attempts after the first few, and bounds them all.
func (g *gathering) round(ctx context.Context) error {
	g.rounds++
	if time.Since(g.began) > gatherTimeouts*g.store.cfg.RedisTimeout {
		return errContended
	}
	if g.rounds > 3 {
		service.Sleep(ctx, rand.N(time.Duration(min(g.rounds, 20))*time.Millisecond))
	}
	return ended(ctx)
}

// gather follows a shard's word that it is short. It returns ErrInsufficient, or
// else the notes for the next attempt. short has what the shard has.
func (g *gathering) gather(ctx context.Context, short, wanted []Line) ([]note, error) {
	s := g.store
	if g.home.site.shards == 1 { // no other shard could help
		g.proven = short
		for _, line := range short {
			s.shortages.found(line.SKU, line.Units, g.began, g.mark)
		}
	}
	if len(g.proven) > 0 {
		first := g.proven[0]
		return nil, &RefusalError{Reason: ErrInsufficient, SKU: first.SKU, Requested: unitsOf(wanted, first.SKU), Left: first.Units}
	}
	if err := g.round(ctx); err != nil {
		return nil, err
	}

	demands := make([]demand, len(short))
	tickets := make([]batch.Ticket[demand, supply], len(short))
	for i, line := range short {
		demands[i] = demand{sku: escape(line.SKU), home: g.home, units: unitsOf(wanted, line.SKU), age: g.age()}
		tickets[i] = s.fetching[shardOf(demands[i].sku, fetchQueues)].Add(demands[i], 1)
	}
	var (
		notes  []note
		failed error
	)
	for i, ticket := range tickets {
		got, err := await(ctx, ticket)
		failed = cmp.Or(failed, err, got.err)
		if got.short {
			g.proven = append(g.proven, Line{short[i].SKU, got.left})
		}
		notes = append(notes, got.credits...)
	}
	if len(g.proven) > 0 {
		return notes, nil
	}

	// Having fetched in vain, the caller keeps younger ones from taking what it has.
	if g.fetches++; g.fetches > 1 {
		for _, line := range wanted {
			notes = append(notes, note{escape(line.SKU), fmt.Sprintf("claim %d %d", g.age(), line.Units)})
		}
	}
	return notes, tookNothing(failed)
}

// introduce copies definitions to a shard that lacks them, or finds a SKU unknown.
func (g *gathering) introduce(ctx context.Context, missing []Line) error {
	if err := g.round(ctx); err != nil {
		return err
	}
	return inParallel(missing, func(line Line) error {
		sku := escape(line.SKU)
		d, err := g.home.site.shardFor(sku).definition(ctx, sku)
		if err != nil {
			return err
		}
		if !d.exists() {
			return unknownSKU(sku)
		}
		_, err = g.home.writes.ask(ctx, g.home.skuCall(inspectScript, sku, "", d.String()))
		return tookNothing(err)
	})
}
