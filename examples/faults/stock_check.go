package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/shopcache/shopcache/stock"
)

// order is all that is known of one order.
type order struct {
	calls, events []op
	final         op
	paid          bool // the database has the row of its stockPay
	// void is set if Redis lost a change to it along with the process that made it.
	void bool
	// away is set if Redis lost a change to it, and went on without the process that made it.
	away bool
	// unseen is the stretch in which Redis may have had it from a call whose reply never
	// came, before it lost that write. Then no instance knew of it, to hand it back.
	unseen span
}

func (o *order) String() string { return fmt.Sprint(o.calls, o.events, o.final) }

func isState(result string) bool {
	return result == held || result == sold || result == cancelled || result == expired
}

func (o *order) told(results ...string) bool {
	return slices.ContainsFunc(o.calls, func(c op) bool { return slices.Contains(results, c.Result) })
}

// booked returns the events of some kinds.
func (o *order) booked(kinds ...stock.Kind) []op {
	return slices.DeleteFunc(slices.Clone(o.events), func(e op) bool { return !slices.Contains(kinds, stock.Kind(e.Result)) })
}

// witness tells what may excuse an end other than the one that its buyer was told. A hold whose
// Confirm or Cancel is handed back late can expire first. It still ends once, and a sale stands.
func (o *order) witness() fate {
	expiredFirst := len(o.ends()) == 1 && len(o.booked(stock.KindExpired)) == 1
	if o.away && !o.void && expiredFirst && o.final.N > 0 && (o.bought() == 0 || o.final.Result == sold) {
		return late
	}
	return goneIf(o.void)
}

func (o *order) ends() []op {
	return o.booked(stock.KindConfirmed, stock.KindCancelled, stock.KindExpired, stock.KindBarred)
}

// bought returns the units that the buyer was left believing to have, or else has without knowing.
func (o *order) bought() int64 {
	undone := o.told(cancelled) || o.told(unknown) && o.final.Result == cancelled
	if o.final.Result == sold || o.told(sold) && !undone {
		return o.calls[0].N
	}
	return 0
}

// mayHave returns the units that the order can have had at some moment of s.
func (o *order) mayHave(s span) int64 {
	if o.calls[0].Start > s.End || o.final.N == 0 && !o.void {
		return 0
	}
	for _, e := range o.booked(stock.KindCancelled, stock.KindExpired, stock.KindBarred) {
		if min(e.End, e.Start+eventTimeSlack) < s.Start && !o.void {
			return 0
		}
	}
	return o.calls[0].N
}

// mayHaveUnseen is mayHave with what only Redis knew.
func (o *order) mayHaveUnseen(s span) int64 {
	if o.unseen.End != 0 && o.unseen.overlaps(s) {
		return o.calls[0].N
	}
	return o.mayHave(s)
}

func unseenSpan(faults []fault, calls []op) (s span) {
	for _, f := range faults {
		for _, c := range calls {
			lost := f.Forgets && f.Slots.has(buyerSlot(c.Who)) && (f.overlaps(c.span) || f.Lost.overlaps(c.span))
			if lost && c.Kind == stockPlace && c.Result == unknown {
				s = span{calls[0].Start, max(s.End, f.End)}
			}
		}
	}
	return s
}

// eventTimeSlack allows for an event's At being cut to the millisecond.
const eventTimeSlack = time.Millisecond

// life is the stretch from the first call to the last change.
func life(calls, events []op) span {
	s := calls[0].span
	for _, c := range calls {
		s.End = max(s.End, c.End)
	}
	for _, e := range events {
		s.Start, s.End = min(s.Start, e.Start), max(s.End, e.Start+eventTimeSlack)
	}
	return s
}

type stockPromises struct{ oversell, undersell, once, limit, oneEnd, books, payment *tally }

func checkStock(r *report) {
	promises := stockPromises{
		r.promise("stock 1: no oversell", "sales"),
		r.promise("stock 2: no undersell", "refusals"),
		r.promise("stock 3: once", "orders"),
		r.promise("stock 4: buyer limits are exact", "buyers and refusals"),
		r.promise("stock 5: a hold ends once", "holds"),
		r.promise("stock 6: every change reaches the database", "orders and sales"),
		r.promise("stock 7: an order is sold if its transaction commits", "payments"),
	}
	byID := func(o op) string { return o.ID }
	booked := r.of(stockBooked)
	events, saleEvents, finals := groupBy(booked, byID), byKey(booked), groupBy(r.of(stockFinal), byID)
	calls := byKey(r.of(stockPlace, stockEnd, stockPay))
	paid := groupBy(r.of(stockPaid), byID)
	for _, level := range r.of(stockLevel) {
		sku := level.Key
		var orders []*order
		for id, calls := range groupBy(calls[sku], byID) {
			o := &order{calls: calls, events: events[id], final: finals[id][0], paid: len(paid[id]) > 0, unseen: unseenSpan(r.faults, calls)}
			o.void = slices.ContainsFunc(calls, func(c op) bool { return r.orphaned(c.Proc, buyerSlot(c.Who), c.span) })
			o.away = slices.ContainsFunc(calls, func(c op) bool { return r.fateOf(c.Proc, buyerSlot(c.Who), c.span) == late })
			promises.checkOrder(o)
			orders = append(orders, o)
		}
		// A process also creates SKUs, moves units and ends holds, which no call shows.
		lived := life(calls[sku], saleEvents[sku])
		witness := present
		for _, slot := range shardSlots {
			witness = max(witness, r.fateOf(anyProc, slot, lived))
		}
		promises.checkSale(level, orders, saleEvents[sku], witness)
	}
	checkEventOrder(r)
	checkLedger(r, saleEvents)
}

func (p stockPromises) checkOrder(o *order) {
	// Once accepted, an order is never refused or accepted anew, and stays as its buyer was told.
	once, fresh := true, 0
	for _, c := range o.calls {
		if c.Kind == stockPlace && c.M == 0 && (c.Result == held || c.Result == sold) {
			fresh++
		}
		known := slices.ContainsFunc(o.calls, func(before op) bool { return before.End < c.Start && isState(before.Result) })
		if known && slices.Contains([]string{insufficient, overLimit, noOrder, barred}, c.Result) {
			once = false
		}
		// Nor is it judged anew once Cancel has barred it.
		shut := slices.ContainsFunc(o.calls, func(before op) bool { return before.End < c.Start && before.Result == barred })
		if shut && (c.Result == insufficient || c.Result == overLimit) {
			once = false
		}
	}
	once = once && (!o.told(barred) || o.final.Result == noOrder)
	taken := o.booked(stock.KindHeld, stock.KindSold)
	once = once && fresh <= 1 && len(taken) <= 1 && (o.final.N > 0 || !o.told(held, sold)) &&
		(o.final.N == 0 || o.told(held, sold, cancelled, expired, unknown)) &&
		(o.bought() == 0 || o.final.Result == sold) && (!o.told(cancelled) || o.final.Result == cancelled)
	p.once.judgeKept(once, o.witness(), "%v", o)

	if o.told(held) {
		other := slices.DeleteFunc([]string{sold, cancelled, expired}, func(state string) bool { return state == o.final.Result })
		p.oneEnd.judgeKept(len(other) == 2 && !o.told(other...) && len(o.ends()) <= 1, o.witness(), "%v", o)
	}
	if o.final.N > 0 || len(taken) > 0 {
		want := map[string]int64{available: 0, held: 0, sold: 0}
		if o.final.Result == sold {
			want[available], want[sold] = -o.final.N, o.final.N
		}
		p.books.judgeKept(len(taken) > 0 && maps.Equal(sum(o.events), want), goneIf(o.void), "%v", o)
	}

	// The database has the verdict, so no loss excuses this. Such an order gets no Confirm.
	if slices.ContainsFunc(o.calls, func(c op) bool { return c.Kind == stockPay }) {
		p.payment.judge(o.paid == (o.final.Result == sold) && (o.paid || !o.told(sold)), false, "paid is %t: %v", o.paid, o)
	}
}

// checkSale judges one SKU. witness is the worst fate of a process whose work on it Redis lost.
func (p stockPromises) checkSale(level op, orders []*order, events []op, witness fate) {
	var bought, stands int64
	byBuyer := map[string][]*order{}
	for _, o := range orders {
		bought += o.bought()
		if o.final.Result == sold {
			stands += o.final.N
		}
		byBuyer[o.final.Who] = append(byBuyer[o.final.Who], o)
	}
	exact := maps.Equal(level.Items, map[string]int64{available: saleUnits - stands, held: 0, sold: stands}) && stands <= saleUnits
	p.oversell.judgeKept(exact && bought <= saleUnits, witness, "%d units bought, %d stand: %v", bought, stands, level)
	p.books.judgeKept(maps.Equal(sum(events), level.Items), witness, "the books say %v: %v", sum(events), level)

	mayHave := func(orders []*order, s span) (units, withUnseen int64) {
		for _, o := range orders {
			units, withUnseen = units+o.mayHave(s), withUnseen+o.mayHaveUnseen(s)
		}
		return units, withUnseen
	}
	for who, own := range byBuyer {
		var units int64
		for _, o := range own {
			units += o.bought()
			for _, c := range o.calls {
				switch c.Result {
				case insufficient:
					taken, withUnseen := mayHave(orders, span{c.Start - 100*time.Millisecond, c.End})
					p.undersell.judgeKept(taken+c.N > saleUnits, max(witness, goneIf(withUnseen+c.N > saleUnits)), "at least %d units were left: %v", saleUnits-taken, c)
				case overLimit:
					has, withUnseen := mayHave(own, c.span)
					p.limit.judgeKept(has+c.N > perBuyer, max(witness, goneIf(withUnseen+c.N > perBuyer)), "the buyer had at most %d units: %v", has, c)
				}
			}
		}
		p.limit.judgeKept(units <= perBuyer, witness, "%s bought %d of %s", who, units, level.Key)
	}
}

func sum(events []op) map[string]int64 {
	level := map[string]int64{available: 0, held: 0, sold: 0}
	for _, e := range events {
		for column, units := range e.Items {
			level[column] += units
		}
	}
	return level
}

func checkEventOrder(r *report) {
	promise := r.promise("stock 6: a shard's events arrive in order", "events")
	shards := groupBy(r.ops[stockBooked], func(e op) string { return fmt.Sprint(e.M) })
	for _, events := range shards {
		slices.SortStableFunc(events, func(a, b op) int { return cmp.Compare(a.End, b.End) })
		for i := 1; i < len(events); i++ {
			e := events[i]
			promise.judgeKept(e.N > events[i-1].N, r.fateOf(anyProc, shardSlots[e.M], e.span), "%v came after %v", e, events[i-1])
		}
	}
}

// checkLedger compares the database with itself, which no loss in Redis excuses.
func checkLedger(r *report, saleEvents map[string][]op) {
	promise := r.promise("ledger: each event is booked once, with the shop's row", "events and sales")
	for _, copies := range groupBy(r.ops[stockBooked], func(e op) string { return fmt.Sprint(e.M, e.N) }) {
		promise.judge(len(copies) == 1, false, "%v", copies)
	}
	for _, level := range r.of(stockLedger) {
		rows := sum(saleEvents[level.Key])
		promise.judge(maps.Equal(rows, level.Items), false, "the shop's rows say %v: %v", rows, level)
	}
}
