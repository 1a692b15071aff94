package main

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/stock"
)

// ms gives a span in milliseconds since the start of a made-up history.
func ms(start, end int) span {
	return span{time.Hour + instant(start)*time.Millisecond, time.Hour + instant(end)*time.Millisecond}
}

func only(slot uint16) slotSet { return slotSet{slotRange{First: slot, Last: slot}} }

// orphaning is a loss of writes with which process 1 died.
func orphaning(slot uint16, s span) *fault {
	return &fault{span: s, Slots: only(slot), Died: 1, Lost: s}
}

// pausing is a loss of writes during which process 1 was paused.
func pausing(slot uint16, s span) *fault { return &fault{span: s, Slots: only(slot), Away: 1, Lost: s} }

// change is process 1 committing version 2. Every read and load gets version 1.
func change(s span, key string) op {
	return op{Kind: cacheChange, Proc: 1, span: s, Key: key, N: 2, Result: ok}
}

func read(kind string, proc int, s span, key string) op {
	return op{Kind: kind, Proc: proc, span: s, Key: key, N: 1, ID: "load", Result: ok}
}

func load(proc int, s span) op {
	return op{Kind: cacheLoad, Proc: proc, span: s, Inner: ms(0, 0), Key: "row0", N: 1, ID: "load", Result: ok}
}

// tagged is process 1 committing version 2 of node 0, on whose version 1 every built value rests.
func tagged(result string) op {
	return op{Kind: tagsChange, Proc: 1, span: ms(0, 10), Key: nodeRow(0), N: 2, Result: result}
}

func readBuilt(kind string, proc int, s span) op {
	return op{Kind: kind, Proc: proc, span: s, Key: nodeRow(9), Items: map[string]int64{nodeRow(9): 7, nodeRow(0): 1}, Result: ok}
}

func holding(s span, token int64) op {
	return op{Kind: lockHold, span: s, Inner: s, Key: "a", N: token}
}

func sharing(s span, key string, limit int64) op {
	return op{Kind: lockShare, span: s, Inner: s, Key: key, M: limit}
}

func job(kind string, proc int, s span) op {
	return op{Kind: kind, Proc: proc, span: s, Key: "job", N: 1, Result: ok}
}

func spend(proc, at int) op {
	return op{Kind: limiterSpend, Proc: proc, span: ms(at, at+1), Key: "bot"}
}

// obeying is process 1 calling Block or Unblock, and process 2 giving an answer after that.
func obeying(due, answer string) []op {
	return []op{
		{Kind: limiterChange, Proc: 1, span: ms(0, 1), Key: "eve", Who: due, Result: ok},
		{Kind: limiterAsk, Proc: 2, span: ms(2, 3), Key: "eve", Result: answer},
	}
}

// crowd is a full room, and one more visitor who has a place from one time and gets in at another.
func crowd(joins, admitted int) []op {
	visit := func(joins, admitted, leaves int) op {
		return op{Kind: roomVisit, span: ms(joins, leaves), N: int64(ms(joins, joins).End), Inner: ms(admitted, leaves), Result: ok}
	}
	return append(slices.Repeat([]op{visit(2, 3, 10)}, roomUnits), visit(joins, admitted, 20))
}

func forgetful(slot uint16) *fault { return &fault{span: ms(0, 5), Slots: only(slot), Forgets: true} }

func hits(proc int) op { return op{Kind: hotkeyHits, Proc: proc, span: ms(0, 1), Key: "k", N: burst} }

func inCart(kind string, s span, id string, items map[string]int64) op {
	return op{Kind: kind, Proc: 1, span: s, Key: "ada", ID: id, N: 5, Items: items, Result: ok}
}

// sale is the history of one SKU, given its orders, with the level and the books that they add up to.
func sale(orders ...[]op) []op {
	ops := slices.Concat(orders...)
	level := map[string]int64{available: saleUnits, held: 0, sold: 0}
	for _, o := range ops {
		if o.Kind == stockFinal && o.Result == sold {
			level[available], level[sold] = level[available]-o.N, level[sold]+o.N
		}
	}
	ops = append(ops, op{Kind: stockLevel, Items: level},
		op{Kind: stockBooked, span: ms(-9, -8), Result: "created", N: -1, Items: map[string]int64{available: saleUnits}})
	for i := range ops {
		ops[i].Key = "sale1"
	}
	return ops
}

// placed is an order that was answered with result at a given time, and ends as final.
func placed(id, who string, at int, units int64, result, final string) []op {
	ops := []op{
		{Kind: stockPlace, Proc: 1, span: ms(at, at+1), ID: id, Who: who, N: units, Result: result},
		{Kind: stockFinal, ID: id, Who: who, Result: final},
	}
	if final == sold {
		ops[1].N = units
		ops = append(ops, op{
			Kind: stockBooked, span: ms(at, at+2), ID: id, Result: sold, N: int64(at),
			Items: map[string]int64{available: -units, sold: units},
		})
	}
	return ops
}

// ranOut is a hold of which the books have some expiries, although its buyer was told of another end.
func ranOut(told string, expiries int) []op {
	ops := []op{
		{Kind: stockPlace, Proc: 1, span: ms(0, 1), ID: "1", Who: "ada", N: 1, Result: held},
		{Kind: stockEnd, Proc: 1, span: ms(2, 3), ID: "1", Who: "ada", N: 1, Result: told},
		{Kind: stockFinal, ID: "1", Who: "ada", N: 1, Result: expired},
		{Kind: stockBooked, span: ms(0, 2), ID: "1", Result: held, Items: map[string]int64{available: -1, held: 1}},
	}
	expiry := op{Kind: stockBooked, span: ms(8, 9), ID: "1", Result: expired, Items: map[string]int64{available: 1, held: -1}}
	return sale(ops, slices.Repeat([]op{expiry}, expiries))
}

func payment(result string) op {
	return op{Kind: stockPay, Proc: 1, span: ms(2, 3), ID: "1", Who: "ada", Result: result}
}

// Each history violates a promise. Where a fault voids that promise, it must excuse
// the history, and must stop doing so when it is moved to another slot or time.
func TestEachCheckerFindsItsViolation(t *testing.T) {
	home := buyerSlot("ada")
	forgotten := placed("1", "ada", 0, 1, sold, noOrder)
	for _, c := range []struct {
		promise string
		ops     []op
		excuse  *fault
	}{
		{
			"cache 1",
			[]op{load(2, ms(0, 30)), change(ms(10, 20), "row0"), read(cacheGet, 3, ms(40, 41), "row0")},
			nil,
		},
		{
			"cache 2",
			[]op{change(ms(0, 10), "row0"), read(cacheGet, 1, ms(11, 12), "row0")},
			nil,
		},
		{"cache 3", []op{read(cacheGet, 1, ms(0, 9), "row0"), load(1, ms(1, 2)), load(1, ms(3, 4)), load(1, ms(5, 6)), load(1, ms(7, 8))}, nil},
		{
			"cache 4",
			[]op{change(ms(0, 10), "row0"), read(cacheGet, 2, ms(1011, 1012), "row0")},
			nil,
		},
		{
			"cache 5",
			[]op{change(ms(0, 10), "row0"), read(cacheStrict, 2, ms(11, 12), "row0")},
			nil,
		},
		{
			"cache 6",
			[]op{load(1, ms(0, 10)), load(2, ms(5, 15)), read(cacheGet, 1, ms(0, 11), "row0")},
			&fault{span: ms(0, 3), Slots: only(cacheSlot("row0")), Procs: []int{2}},
		},
		{"cache 7", []op{read(cacheGet, 2, ms(0, 1), "brief1"), change(ms(400, 410), "brief1"), read(cacheGet, 2, ms(411, 412), "brief1")}, nil},
		{
			"cache 7",
			[]op{
				read(cacheGet, 2, ms(0, 1), "brief1"), read(cacheGet, 2, ms(600, 650), "brief1"), change(ms(610, 620), "brief1"),
				{Kind: cacheLoad, Proc: 2, span: ms(601, 640), Inner: ms(600, 600), Key: "brief1", Result: cacheResults[errSource]},
			},
			nil,
		},
		{"cache 8", []op{{Kind: cacheGet, Key: "row0", Result: failed + "connection refused"}}, nil},
		{"cache 8", []op{read(cacheGet, 1, ms(0, 1), "row0"), {Kind: cacheLoad, Key: "row0", M: maxLoads + 1}}, nil},
		{"outbox 1", []op{{Kind: outboxOwn, N: 1, M: 2, Result: ok}}, nil},
		{"outbox 2", []op{{Kind: outboxDrained, N: 1, M: 2, Result: ok}}, nil},
		{"tags 1", []op{tagged(pending), readBuilt(tagsGet, 1, ms(11, 12))}, nil},
		{"tags 2", []op{tagged(ok), readBuilt(tagsStrict, 2, ms(11, 12))}, nil},
		{"tags 3", []op{tagged(ok), readBuilt(tagsGet, 2, ms(1011, 1012))}, nil},
		{"tags 4", []op{{Kind: tagsGet, Result: failed + "connection refused"}}, nil},
		{
			"bloom",
			[]op{{Kind: bloomAdd, Proc: 1, span: ms(0, 1), Key: "k", Result: ok}, {Kind: bloomAsk, Proc: 2, span: ms(3002, 3003), Key: "k", Result: absent}},
			nil,
		},
		{"bloom", []op{{Kind: bloomAdd, Proc: 1, span: ms(0, 1), Key: "k", Result: pending}, {Kind: bloomAsk, Proc: 1, span: ms(2, 3), Key: "k", Result: absent}}, nil},
		{"lock: a holder", []op{holding(ms(0, 10), 1), holding(ms(9, 20), 2)}, nil},
		{"lock: fencing", []op{holding(ms(0, 10), 2), holding(ms(11, 20), 2)}, nil},
		{"lock: a semaphore", []op{sharing(ms(0, 10), semaphoreKey, 2), sharing(ms(1, 20), semaphoreKey, 2), sharing(ms(9, 20), semaphoreKey, 2)}, nil},
		{"lock: readers", []op{sharing(ms(0, 10), readKey, readersLimit), {Kind: lockHold, Key: readKey, N: 1, Inner: ms(9, 20)}}, nil},
		{"lock: readers", []op{sharing(ms(9, 20), readKey, readersLimit), {Kind: lockHold, Key: readKey, N: 1, Inner: ms(0, 10)}}, nil},
		{"lock: a job that is done", []op{job(jobRun, 1, ms(1, 2)), job(jobCall, 1, ms(0, 3)), job(jobRun, 2, ms(4, 5))}, nil},
		{"lock: a job is called done", []op{job(jobCall, 1, ms(0, 3))}, nil},
		{"hotkey: counts", []op{hits(1), {Kind: hotkeyCount, span: ms(5, 6), Key: "k", N: burst + 1}}, nil},
		{"hotkey: every", []op{hits(1), hits(2), hits(3)}, &fault{span: ms(0, 500), Slots: only(hotkeySlot)}},
		{"stock 1", sale(placed("1", "ada", 0, saleUnits, sold, sold), placed("2", "bob", 5, 1, sold, sold)), orphaning(home, ms(0, 5))},
		{"stock 1", sale(placed("1", "ada", 0, saleUnits, sold, sold), placed("2", "bob", 5, 1, sold, sold)), pausing(home, ms(0, 5))},
		{"stock 2", sale(placed("1", "ada", 0, 2, sold, sold), placed("2", "bob", 5, 1, insufficient, noOrder)), orphaning(home, ms(0, 5))},
		{"stock 3", sale(forgotten), orphaning(home, ms(0, 5))},
		{"stock 3", sale(placed("1", "ada", 0, 1, "unavailable", sold)), nil},
		{"stock 3", sale(placed("1", "ada", 0, 1, unknown, sold), []op{{Kind: stockEnd, span: ms(5, 6), ID: "1", Result: barred}}), nil},
		{"stock 3", sale(placed("1", "ada", 0, 1, sold, sold), placed("1", "ada", 5, 1, sold, sold)[:1]), nil},
		{"stock 4", sale(placed("1", "ada", 0, perBuyer, sold, sold), placed("2", "ada", 5, 1, sold, sold)), nil},
		{"stock 4", sale(placed("1", "ada", 0, 1, overLimit, noOrder)), nil},
		{"stock 4", sale(placed("1", "ada", 0, perBuyer, unknown, noOrder), placed("2", "ada", 2, 1, overLimit, noOrder)), forgetful(home)},
		{"stock 5", sale(placed("1", "ada", 0, 1, held, sold), []op{{Kind: stockEnd, span: ms(5, 6), ID: "1", Result: cancelled}}), nil},
		{"stock 5", ranOut(cancelled, 1), pausing(home, ms(0, 5))},
		{"stock 6: a shard", []op{{Kind: stockBooked, span: ms(0, 1), N: 2}, {Kind: stockBooked, span: ms(0, 2), N: 1}}, pausing(shardSlots[0], ms(0, 5))},
		{"stock 6: every", sale(placed("1", "ada", 0, 1, sold, sold)[:2]), nil},
		{"stock 7", sale(placed("1", "ada", 0, 1, held, expired), []op{payment(unknown), {Kind: stockPaid, ID: "1"}}), nil},
		{"stock 7", sale(placed("1", "ada", 0, 1, held, sold), []op{payment(errRolledBack.Error())}), nil},
		{"ledger", []op{{Kind: stockBooked, N: 1}, {Kind: stockBooked, N: 1}}, nil},
		{"ledger", sale(placed("1", "ada", 0, 1, sold, sold), []op{{Kind: stockLedger, Items: levelItems(stock.Level{Available: saleUnits})}}), nil},
		{"cart: an update", []op{inCart(cartGet, ms(0, 1), "", map[string]int64{"1": 2, total: 2})}, nil},
		{"cart: an update", []op{inCart(cartGet, ms(0, 1), "", map[string]int64{"1": 1})}, nil},
		{
			"cart: no update",
			[]op{inCart(cartUpdate, ms(0, 1), "1", map[string]int64{"1": 1, total: 1}), inCart(cartGet, ms(9, 10), "", nil), {Kind: cartSaved, span: ms(7, 7), Key: "ada", N: 5}},
			orphaning(cartSlot("ada"), ms(0, 5)),
		},
		{"cart: the database", []op{inCart(cartFinal, ms(0, 1), "", nil)}, nil},
		{"gate: a caller has", []op{spend(1, 0), spend(2, 1), spend(3, 2), spend(1, 190)}, nil},
		{"gate: and never", []op{spend(1, 0), spend(1, 1), spend(1, 2), spend(1, 190)}, nil},
		{"gate: every instance", obeying(blocked, ok), &fault{span: ms(0, 5), Slots: only(blocksSlot), Procs: []int{2}}},
		{"gate: every instance", obeying(ok, blocked), nil},
		{"gate: a Room admits no more", crowd(4, 5), forgetful(roomSlot)},
		{"gate: a Room admits in order", crowd(0, 11), forgetful(roomSlot)},
		{"Everything works", []op{{Kind: orderRecover, Result: failed + "no answer"}}, nil},
		{"Goroutines", []op{{Kind: usageOp, N: 1}}, nil},
		{"Goroutines", []op{{Kind: usageOp, M: heapSlack + 1}}, nil},
	} {
		t.Run(c.promise, func(t *testing.T) {
			violated, _ := counts(c.promise, c.ops)
			assert.Positive(t, violated)
			if c.excuse == nil {
				return
			}
			violated, excused := counts(c.promise, c.ops, *c.excuse)
			assert.Zero(t, violated, "under the fault")
			assert.Positive(t, excused, "under the fault")

			elsewhere := *c.excuse
			elsewhere.Slots = only(c.excuse.Slots[0].First + 1)
			violated, _ = counts(c.promise, c.ops, elsewhere)
			assert.Positive(t, violated, "with the fault on another slot")

			later := fault{span: ms(9000, 9001), Slots: c.excuse.Slots, Forgets: true, Died: 1, Lost: ms(9000, 9001)}
			violated, _ = counts(c.promise, c.ops, later)
			assert.Positive(t, violated, "with the fault at another time")
		})
	}
}

func counts(promise string, ops []op, faults ...fault) (violated, excused int) {
	h := &history{faults: faults}
	h.add(ops...)
	for _, t := range check("test", h).tallies {
		if strings.HasPrefix(t.promise, promise) {
			violated, excused = violated+t.violated, excused+t.excused+t.unwitnessed[late]+t.unwitnessed[gone]
		}
	}
	return violated, excused
}

func TestFaultsExcuseNothingThatTheyDoNotVoid(t *testing.T) {
	home := buyerSlot("ada")
	forgotten := sale(placed("1", "ada", 0, 1, sold, noOrder))
	for name, c := range map[string]struct {
		promise string
		ops     []op
		fault   *fault
	}{
		"a loss that the instance survived":       {"stock 3", forgotten, &fault{span: ms(0, 5), Slots: allSlots}},
		"a loss with which another instance died": {"stock 3", forgotten, &fault{span: ms(0, 5), Slots: only(home), Died: 2, Lost: ms(0, 5)}},
		"a late witness, for an order of its own": {"stock 3", forgotten, pausing(home, ms(0, 5))},
		"a late witness, for a second expiry":     {"stock 5", ranOut(expired, 2), pausing(home, ms(0, 5))},
		"a late witness, for a sale that is gone": {"stock 5", ranOut(sold, 1), pausing(home, ms(0, 5))},
		"a dead instance, for a payment": {
			"stock 7", sale(placed("1", "ada", 0, 1, held, noOrder), []op{payment(sold), {Kind: stockPaid, ID: "1"}}), orphaning(home, ms(0, 5)),
		},
		"a dead instance, for a lock": {
			"lock", []op{holding(ms(0, 10), 1), holding(ms(9, 20), 2)}, orphaning(lockSlot("a"), ms(0, 5)),
		},
		"a dead instance, for an invalidation": {
			"cache 5", []op{change(ms(0, 10), "row0"), read(cacheStrict, 2, ms(11, 12), "row0")}, orphaning(cacheSlot("row0"), ms(0, 15)),
		},
		"a loss, for a refusal that no unknown order explains": {"stock 4", sale(placed("1", "ada", 0, 1, overLimit, noOrder)), forgetful(home)},
		"a lost Block, for an instance that had heard of it": {
			"gate: every", obeying(blocked, ok), &fault{span: ms(0, 1), Slots: allSlots, Lost: ms(0, 1), Mended: ms(9, 9).End},
		},
		"an outage that began after a Block": {"gate: every", obeying(blocked, ok), &fault{span: ms(2, 9), Slots: allSlots}},
		"an outage, for a load that another instance serves": {
			"cache 1", []op{load(2, ms(0, 30)), change(ms(10, 20), "row0"), read(cacheGet, 3, ms(40, 41), "row0")}, &fault{span: ms(0, 50), Slots: allSlots},
		},
		"a loss after the save": {
			"cart: no update",
			[]op{inCart(cartUpdate, ms(0, 1), "1", map[string]int64{"1": 1, total: 1}), inCart(cartGet, ms(9, 10), "", nil), {Kind: cartSaved, span: ms(2, 2), Key: "ada", N: 5}},
			orphaning(cartSlot("ada"), ms(0, 5)),
		},
		"another process's silent link": {
			"cache 6",
			[]op{load(1, ms(0, 10)), load(2, ms(5, 15)), read(cacheGet, 1, ms(0, 11), "row0")},
			&fault{span: ms(0, 20), Slots: allSlots, Procs: []int{3}},
		},
	} {
		violated, _ := counts(c.promise, c.ops, *c.fault)
		assert.Positive(t, violated, name)
	}
}

func TestAPendingChangeAllowsALoadUntilItIsDelivered(t *testing.T) {
	retried := change(ms(-900, -800), "row0")
	retried.Result = pending
	ops := []op{retried, load(2, ms(0, 10)), load(2, ms(50, 60)), read(cacheGet, 2, ms(0, 11), "row0"), {Kind: cacheUnwell, Proc: 1, span: ms(-850, -400)}}
	violated, _ := counts("cache 6", ops)
	assert.Positive(t, violated)
	violated, _ = counts("cache 6", append(ops, op{Kind: cacheUnwell, Proc: 1, span: ms(-400, 20)}))
	assert.Zero(t, violated)
}

func TestOnlyAPendingChangeAllowsALoadBeforeTheNextLook(t *testing.T) {
	for result, want := range map[string]int{pending: 0, ok: 1} {
		c := change(ms(-900, -100), "row0")
		c.Result = result
		violated, _ := counts("cache 6", []op{c, load(1, ms(0, 10)), load(2, ms(5, 15)), read(cacheGet, 2, ms(0, 11), "row0")})
		assert.Equal(t, want, violated, result)
	}
}

func TestTheClearThatEndsARollCallAllowsALoad(t *testing.T) {
	ops := []op{load(2, ms(0, 10)), load(2, ms(50, 60)), read(cacheGet, 2, ms(0, 11), "row0")}
	violations := func(name string, at int) int {
		text := `msg="Redis may have lost writes that no running instance can vouch for" cache=` + name + " cause=restart"
		violated, _ := counts("cache 6", append(ops, op{Kind: logged, Proc: 1, span: ms(at, at), Result: text}))
		return violated
	}
	assert.Zero(t, violations("rows", 30))
	assert.Positive(t, violations("rows", -1), "it was over before the first load")
	assert.Positive(t, violations("nodes", 30), "another cache was cleared")
}

func TestAKilledProcessGoesUnansweredOnEverySlot(t *testing.T) {
	h := &history{faults: []fault{*orphaning(7, ms(0, 10))}}
	assert.True(t, h.unanswered(1, 8, ms(5, 6)))
	assert.True(t, h.unanswered(anyProc, 8, ms(5, 6)))
	assert.False(t, h.unanswered(2, 8, ms(5, 6)))
}

func TestAMergeIsNoWitnessOfAnUpdateThatItRead(t *testing.T) {
	const guest = guestLine + "1"
	both := map[string]int64{guest: 1, "tea": 1, total: 1}
	violations := func(left map[string]int64) int {
		violated, _ := counts("cart: no update", []op{
			{Kind: cartMerge, Proc: 2, span: ms(0, 4), Key: "ada", ID: guest, Who: guest, N: 2, Items: both, Result: ok},
			{Kind: cartUpdate, Proc: 1, span: ms(1, 2), Key: "ada", ID: "tea", N: 2, Items: both, Result: ok},
			{Kind: cartGet, Proc: 2, span: ms(9, 10), Key: "ada", N: 1, Items: left, Result: ok},
		}, *orphaning(cartSlot("ada"), ms(0, 5)))
		return violated
	}
	assert.Zero(t, violations(map[string]int64{guest: 1}))
	assert.Equal(t, 1, violations(nil), "the merge itself is gone")
}

func TestABuiltValueMayBeOldUntilItsChangeIsDue(t *testing.T) {
	for name, ops := range map[string][]op{
		"during the change":         {tagged(ok), readBuilt(tagsStrict, 1, ms(9, 12))},
		"elsewhere, for a while":    {tagged(ok), readBuilt(tagsGet, 2, ms(11, 12))},
		"elsewhere, while it pends": {tagged(pending), readBuilt(tagsStrict, 2, ms(2000, 2001))},
	} {
		violated, _ := counts("tags", ops)
		assert.Zero(t, violated, name)
	}
}

func TestARefreshThatFailsBehindAStaleReadDoesNotCountAgainstIt(t *testing.T) {
	violated, _ := counts("cache 7", []op{
		read(cacheGet, 2, ms(0, 1), "brief1"), read(cacheGet, 2, ms(300, 350), "brief1"), change(ms(310, 320), "brief1"),
		{Kind: cacheLoad, Proc: 2, span: ms(301, 340), Inner: ms(300, 300), Key: "brief1", Result: cacheResults[errSource]},
	})
	assert.Zero(t, violated)
}

func TestAPoolsSpareGoroutinesCountOnlyAfterClose(t *testing.T) {
	const (
		main  = "goroutine 1 [running]:\nmain.main()\n"
		spare = "\ngoroutine 2 [select]:\nservice.(*Pool).work(0x1)\n"
		stuck = "\ngoroutine 3 [select]:\ncache.drive()\n\tlookup.go:1\nservice.(*Pool).work(0x1)\n"
	)
	before := usageOf(main, 0)
	assert.Zero(t, usageOf(main+spare, 0).gained(before, false))
	assert.EqualValues(t, 1, usageOf(main+spare, 0).gained(before, true))
	assert.EqualValues(t, 1, usageOf(main+spare+stuck, 0).gained(before, false))
	assert.Equal(t, map[string]int64{"a spare": 1, "cache.drive": 1}, usageOf(main+spare+stuck, 0).newJobs(before))
}

func TestAPromiseIsUncheckedUntilItHasACase(t *testing.T) {
	const tokens = "lock: fencing tokens rise"
	h := &history{}
	assert.Contains(t, checkWorkloads(h.snapshot()).unchecked(), tokens)
	h.add(holding(ms(0, 10), 1))
	assert.NotContains(t, checkWorkloads(h.snapshot()).unchecked(), tokens)
}

func TestARunThatCheckedNothingFails(t *testing.T) {
	assert.ErrorContains(t, check("test", &history{}).verdict(), "was never checked")
}

func TestAViolationFailsTheRunAndShowsInTheTable(t *testing.T) {
	r := &report{history: &history{}, deployment: "test"}
	promise := r.promise("it holds", "cases")
	promise.judge(true, false, "")
	promise.judge(false, true, "")
	promise.judgeKept(false, late, "")
	promise.judgeKept(false, gone, "")
	require.NoError(t, r.verdict())
	promise.judge(false, false, "case %d", 3)
	assert.ErrorContains(t, r.verdict(), "case 3")
	var table strings.Builder
	r.print(&table)
	assert.Contains(t, table.String(), "| it holds | cases | 2 | 1 | 1 | 1 | 1 |\n")
}

func TestBadFlagsAreNamed(t *testing.T) {
	for args, want := range map[string]string{
		"-faults wipe,flood": `"flood" is none of`,
		"-on ring":           `"ring" is none of address, cluster, sentinel`,
		"-duration 3h":       "from 0 to 2h",
		"20m":                `unexpected argument "20m"`,
	} {
		_, err := parseFlags(strings.Fields(args))
		assert.ErrorContains(t, err, want)
	}
}
