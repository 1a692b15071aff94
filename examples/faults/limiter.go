package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/shopcache/shopcache/stock/gate"
)

// Two bots ask for several times their budget. Other callers come and go, and are blocked and let off.
const (
	limiterSpend  = "limiter.spend"  // a bot's call that was allowed; M is 1 if the instance decided alone
	limiterChange = "limiter.change" // Who is the answer that it calls for
	limiterAsk    = "limiter.ask"    // Result is blocked, or else ok
	limiterUnwell = "limiter.unwell"

	budgetRate, budgetBurst = 5, 3
	suspectsEvery           = 3 * time.Second
)

var blocksSlot = slotOf("blocks")

func openLimiter(a *app) error {
	limiter, err := gate.NewLimiter(a.client, gate.LimiterConfig{Name: "door", Rate: budgetRate, Burst: budgetBurst, Logger: a.logger})
	if err != nil {
		return err
	}
	a.parts = append(a.parts, limiter)
	suspect := func(random *rand.Rand, age int64) string {
		return fmt.Sprintf("suspect%d.%d", int64(now()/suspectsEvery)-age, random.IntN(3))
	}
	// Only this worker calls Allow, so Stats tells how each call was decided.
	a.work(1, 50*time.Millisecond, func(ctx context.Context, random *rand.Rand) {
		o, alone := a.call(op{Kind: limiterSpend, Key: fmt.Sprint("bot", random.IntN(2))}), limiter.Stats().Alone
		if limiter.Allow(ctx, o.Key) == nil {
			o.M = limiter.Stats().Alone - alone
			a.end(o, ok)
		}
		o = a.call(op{Kind: limiterAsk, Key: suspect(random, random.Int64N(2)*random.Int64N(8))})
		result := outcome(limiter.Allow(ctx, o.Key), map[error]string{gate.ErrLimited: ok, gate.ErrBlocked: blocked})
		a.end(o, result)
	})
	a.work(1, 400*time.Millisecond, func(ctx context.Context, random *rand.Rand) {
		o := op{Kind: limiterChange, Key: suspect(random, 0), Who: ok}
		change := limiter.Unblock
		if random.IntN(3) > 0 {
			o.Who, change = blocked, func(ctx context.Context, caller string) error { return limiter.Block(ctx, caller, time.Minute) }
		}
		o = a.begin(o)
		a.end(o, outcome(change(ctx, o.Key), map[error]string{gate.ErrOutcomeUnknown: unknown}))
	})
	a.watch(limiterUnwell, func() (int64, bool) { s := limiter.Stats(); return s.RedisErrors + s.Alone, true })
	a.probes = append(a.probes, func(ctx context.Context) error { return limiter.Block(ctx, a.newID(), time.Second) })
	return nil
}

const blocked = "blocked"

func checkBudgets(r *report) {
	shared := r.promise("gate: a caller has one budget over all instances", "allowed calls")
	own := r.promise("gate: and never more than one on each instance", "allowed calls")
	for _, calls := range byKey(r.of(limiterSpend)) {
		for _, calls := range groupBy(calls, func(o op) string { return fmt.Sprint(o.Proc) }) {
			for i := range calls {
				own.judge(overspent(calls[i:]) == nil, false, "%v", overspent(calls[i:]))
			}
		}
		// The budget is shared only while Redis answers, and keeps its data.
		charged := slices.DeleteFunc(calls, func(o op) bool { return o.M > 0 })
		for i := range charged {
			excess := overspent(charged[i:])
			forgot := excess != nil && slices.ContainsFunc(r.faults, func(f fault) bool { return f.Forgets && f.overlaps(life(excess, nil)) })
			shared.judge(excess == nil, forgot, "%v", excess)
		}
	}
}

// overspent returns the fewest calls, from the first on, that are too many for the time that they took.
func overspent(calls []op) []op {
	const horizon, clockSlack = 40, time.Millisecond
	var end instant
	for i, c := range calls[:min(len(calls), horizon)] {
		end = max(end, c.End)
		if i+1 > budgetBurst+int((end-calls[0].Start+clockSlack)*budgetRate/time.Second) {
			return calls[:i+1]
		}
	}
	return nil
}

func checkBlocks(r *report) {
	promise := r.promise("gate: every instance obeys Block and Unblock", "calls")
	allChanges, began := byKey(r.of(limiterChange)), map[int]instant{}
	for _, o := range slices.Backward(r.of(limiterUnwell)) {
		began[o.Proc] = o.End
	}
	for caller, asks := range byKey(r.of(limiterAsk)) {
		for _, ask := range asks {
			last := lastChanges(allChanges[caller], ask)
			if last == nil {
				continue
			}
			// An instance that has heard of a change must go on obeying it without Redis.
			cutOff := func(s span) bool { return r.unanswered(ask.Proc, blocksSlot, s, limiterUnwell) }
			obeyed := slices.ContainsFunc(last, func(c op) bool { return c.Who == ask.Result })
			excused := !obeyed && cutOff(ask.span) && slices.ContainsFunc(last, func(c op) bool { return c.Start < began[ask.Proc] || cutOff(c.span) })
			// One that has missed a change, which Redis then lost, learns of it when that is mended.
			excused = excused || !obeyed && slices.ContainsFunc(last, func(c op) bool {
				return r.reported(ask.Proc, c.span, limiterUnwell) && r.mending(blocksSlot, c.span, ask.Start)
			})
			promise.judge(obeyed, excused, "%v came after %v", ask, last)
		}
	}
}

// lastChanges returns the changes that may be in force during a call, or nil if none had succeeded before it.
func lastChanges(changes []op, ask op) []op {
	var settled instant // the latest start of a change that had succeeded
	for _, c := range changes {
		if c.Result == ok && c.End < ask.Start {
			settled = max(settled, c.Start)
		}
	}
	if settled == 0 || ask.End > changes[0].Start+time.Minute { // a block may have run out
		return nil
	}
	return slices.DeleteFunc(slices.Clone(changes), func(c op) bool {
		return c.Start > ask.End || c.Result != unknown && (c.Result != ok || c.End < settled)
	})
}
