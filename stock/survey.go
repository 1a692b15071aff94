package stock

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strconv"
)

// noClaim is the age of a caller that yields to every claim.
const noClaim = math.MaxInt64 >> 11

// holding is what one shard has of a SKU, with its transfers.
type holding struct {
	shard *shard
	peer  string // "<index>:<incarnation>", as other shards know it
	share
	incarnation int64
	ledger      map[string]int64
}

func (h *holding) sentTo(other *holding) int64       { return h.ledger["to "+other.peer] }
func (h *holding) receivedFrom(other *holding) int64 { return h.ledger["from "+other.peer] }

// survey is a SKU on the shards that answered. They were not read at one
// instant, which transfers tolerate: totals only grow, and donors check again.
type survey struct {
	sku      string
	holdings []*holding
	err      error // why a shard is not among them
}

// startSurvey asks every shard, and hands it the definition if there is one.
func (at *site) startSurvey(sku, definition string) []sent {
	calls := make([]sent, at.shards)
	for i, sh := range at.all {
		calls[i] = sh.writes.start(sh.skuCall(inspectScript, sku, "", definition))
	}
	return calls
}

func (at *site) awaitSurvey(ctx context.Context, sku string, calls []sent) *survey {
	v := &survey{sku: sku}
	for i, call := range calls {
		if !call.ticket.Ready(ctx) {
			v.err = cmp.Or(v.err, ended(ctx))
		} else if a, err := call.answer(ctx); err != nil {
			v.err = cmp.Or(v.err, tookNothing(err))
		} else {
			v.holdings = append(v.holdings, newHolding(at.all[i], a))
		}
	}
	return v
}

func (at *site) survey(ctx context.Context, sku, definition string) *survey {
	return at.awaitSurvey(ctx, sku, at.startSurvey(sku, definition))
}

func newHolding(sh *shard, a answer) *holding {
	h := &holding{shard: sh, share: a.share, incarnation: a.shard.incarnation, ledger: map[string]int64{}}
	h.peer = fmt.Sprintf("%d:%d", sh.index, h.incarnation)
	for pairs := texts(a.more); len(pairs) >= 2; pairs = pairs[2:] {
		h.ledger[pairs[0]], _ = strconv.ParseInt(pairs[1], 10, 64)
	}
	return h
}

func (v *survey) on(sh *shard) *holding {
	for _, h := range v.holdings {
		if h.shard == sh {
			return h
		}
	}
	return nil
}

// credit is the second step of a transfer, as a note for the receiver.
func credit(from, to *holding, total int64) string {
	return fmt.Sprintf("credit %d %d %s %d", to.generation, to.incarnation, from.peer, total)
}

// inbound returns the units in transit to a shard, and the notes that take them in.
func (v *survey) inbound(to *holding) (units int64, credits []string) {
	for _, from := range v.holdings {
		if due := from.sentTo(to) - to.receivedFrom(from); due > 0 && from.generation == to.generation {
			units, credits = units+due, append(credits, credit(from, to, from.sentTo(to)))
		}
	}
	return units, credits
}

// move is a transfer of up to so many units.
type move struct {
	from, to *holding
	units    int64
	age      int64
}

// send makes the first step of each move, and enters the new totals in the
// survey, so that inbound includes them. A donor first takes in what is due to it.
func (v *survey) send(ctx context.Context, moves []move) error {
	calls := make([]sent, len(moves))
	for i, m := range moves {
		_, credits := v.inbound(m.from)
		args := []string{digits(m.to.generation), m.to.peer, digits(m.to.receivedFrom(m.from)), digits(m.units), digits(m.age)}
		calls[i] = m.from.shard.writes.start(m.from.shard.skuCall(giveScript, v.sku, "", append(args, credits...)...))
	}
	var failed error
	for i, m := range moves {
		switch a, err := calls[i].answer(ctx); {
		case err != nil:
			failed = cmp.Or(failed, tookNothing(err))
		case a.word == answerOverflow:
			failed = invalid("the transfers of SKU %q would add up to more than Lua counts exactly", unescape(v.sku))
		case a.word == answerDone:
			total, _ := a.more.AsInt64()
			m.from.ledger["to "+m.to.peer] = max(total, m.from.sentTo(m.to))
		}
	}
	return failed
}

// deliver makes the second step of every transfer in the survey.
func (v *survey) deliver(ctx context.Context) error {
	var calls []sent
	for _, to := range v.holdings {
		if _, credits := v.inbound(to); len(credits) > 0 {
			args := append([]string{digits(to.generation), "", "0", "0", "0"}, credits...)
			calls = append(calls, to.shard.writes.start(to.shard.skuCall(giveScript, v.sku, "", args...)))
		}
	}
	var failed error
	for _, call := range calls {
		_, err := call.answer(ctx)
		failed = cmp.Or(failed, tookNothing(err))
	}
	return failed
}

// spread sends each other shard an even part of units that just reached the origin.
func (v *survey) spread(ctx context.Context, origin *shard, units int64) error {
	from, part := v.on(origin), units/int64(origin.site.shards)
	if from == nil || part <= 0 {
		return v.err
	}
	var moves []move
	for _, to := range v.holdings {
		if to != from && to.present() {
			moves = append(moves, move{from, to, part, noClaim})
		}
	}
	return cmp.Or(v.send(ctx, moves), v.deliver(ctx))
}
