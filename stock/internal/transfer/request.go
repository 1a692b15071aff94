package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/shopcache/shopcache/internal/batch"
	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
)

// requestTimeouts is how many RedisTimeouts a call may spend competing for units.
const requestTimeouts = 5

var errContended = fault.Unavailable(errors.New("other calls kept taking the units that were fetched"))

// Request is one call's effort to bring its shard what it lacks.
type Request struct {
	supplier *Supplier
	Home     *shard.Shard
	began    time.Time
	// With Backorders set, Fetch may bring units that do not exist. The next attempt must have the Passes.
	Backorders bool
	Passes     []record.Pass

	rounds  int
	fetches int
	// proven holds shortages that were known before the shard was last asked.
	// Only such a one may refuse: had a copy of this very order taken the last
	// units, the shard would have replayed it.
	proven []record.Line
	// mark is the count of this Store's restocks before the first attempt.
	mark uint64
}

// Begin starts a call on a shard, and notes which of its lines are known to be short.
func (s *Supplier) Begin(home *shard.Shard, began time.Time, lines []record.Line) Request {
	req := Request{supplier: s, Home: home, began: began}
	if req.Home.Set.Shards == 1 {
		req.mark = s.Shortages.restocks.Load()
		return req
	}
	s.samples.add(lines)
	for _, line := range lines {
		if left, ok := s.Shortages.recent(line.SKU, req.began); ok && left < line.Units {
			req.proven = append(req.proven, record.Line{SKU: line.SKU, Units: left})
		}
	}
	return req
}

// age ranks callers for claims: the smaller, the older.
func (req *Request) age() int64 { return req.began.UnixMicro() }

// Pace slows the attempts after the first few, and bounds them all.
func (req *Request) Pace(ctx context.Context) error {
	req.rounds++
	if time.Since(req.began) > requestTimeouts*req.Home.Config.RedisTimeout {
		return errContended
	}
	if req.rounds > 3 {
		service.Sleep(ctx, rand.N(time.Duration(min(req.rounds, 20))*time.Millisecond))
	}
	return fault.Ended(ctx)
}

// Fetch follows a shard's answer that it is short. It returns ErrInsufficient, or
// else the notes for the next attempt. short has what the shard has, or -1 for a SKU that
// is paused or takes back-orders.
func (req *Request) Fetch(ctx context.Context, short, wanted []record.Line) ([]shard.Note, error) {
	s := req.supplier
	if req.Home.Set.Shards == 1 { // no other shard could help
		for _, line := range short {
			if line.Units >= 0 {
				req.proven = append(req.proven, line)
				s.Shortages.found(line.SKU, line.Units, req.began, req.mark)
			}
		}
	}
	if len(req.proven) > 0 {
		first := req.proven[0]
		return nil, &fault.Refusal{Reason: fault.ErrInsufficient, SKU: first.SKU, Requested: record.UnitsOf(wanted, first.SKU), Left: first.Units}
	}
	if err := req.Pace(ctx); err != nil {
		return nil, err
	}

	notes, failed := req.ask(ctx, short, wanted, false)
	if len(req.proven) > 0 {
		return notes, nil
	}

	// Two orders on different shards can each want most of what is left. Each fetches,
	// and before it tries again the other's fetch has taken the units away, so neither
	// ever wins. From its second fetch on, a caller therefore leaves a claim with its
	// age on its shard. For a short while the shard gives none of those units to a
	// younger caller's fetch, so the oldest keeps what it has collected, and finishes.
	req.fetches++
	if req.fetches > 1 {
		for _, line := range wanted {
			notes = append(notes, shard.Note{SKU: record.Escape(line.SKU), Text: fmt.Sprintf("claim %d %d", req.age(), line.Units)})
		}
	}
	return notes, fault.TookNothing(failed)
}

// Introduce follows a shard's answer that it has no copy of some SKUs. It returns
// ErrUnknownSKU, or else makes the copies and returns the notes for the next attempt.
func (req *Request) Introduce(ctx context.Context, missing, wanted []record.Line) ([]shard.Note, error) {
	if err := req.Pace(ctx); err != nil {
		return nil, err
	}
	notes, err := req.ask(ctx, missing, wanted, true)
	return notes, fault.TookNothing(err)
}

// ask queues a demand for each SKU that the shard lacks, and notes the shortages that are proven.
func (req *Request) ask(ctx context.Context, lacking, wanted []record.Line, first bool) (notes []shard.Note, failed error) {
	tickets := make([]batch.Ticket[demand, supply], len(lacking))
	for i, line := range lacking {
		d := demand{sku: record.Escape(line.SKU), home: req.Home, units: record.UnitsOf(wanted, line.SKU), age: req.age(), first: first, backorder: req.Backorders}
		tickets[i] = req.supplier.fetching[record.ShardOf(d.sku, fetchQueues)].Add(d, 1)
	}
	for i, ticket := range tickets {
		got, err := shard.Await(ctx, ticket)
		failed = cmp.Or(failed, err, got.err)
		if got.short {
			req.proven = append(req.proven, record.Line{SKU: lacking[i].SKU, Units: got.left})
		}
		notes = append(notes, got.credits...)

		// The attempt before may still be read by its batch, so its passes are copied.
		req.Passes = slices.DeleteFunc(slices.Clone(req.Passes), func(p record.Pass) bool { return p.SKU == lacking[i].SKU })
		if got.pass != nil {
			req.Passes = append(req.Passes, *got.pass)
		}
	}
	return notes, failed
}
