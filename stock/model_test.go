package stock_test

import (
	"context"
	"errors"
	"flag"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/stock"
)

// These are defaults. For a longer search, pass -rapid.seed=0 -rapid.checks=2000.
func init() {
	for name, value := range map[string]string{"seed": "1", "checks": "20", "steps": "40", "nofailfile": "true", "shrinktime": "5s"} {
		if err := flag.Set("rapid."+name, value); err != nil {
			panic(err)
		}
	}
}

// modelShortageLasts is how old a shortage may be and still refuse.
const modelShortageLasts = 100 * time.Millisecond

// TestModel makes random calls from two Stores, with faults between their steps.
// Every answer must be one that the model allows, every level must be the
// model's, and in the end one order must be able to buy exactly what is left.
func TestModel(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		client := srv.Client(t)
		rapid.Check(t, func(rt *rapid.T) {
			m := modelStart(rt, client, redistest.Name(t))
			for sku := range modelSKUs {
				m.do(rt, sku, modelCreate(sku, modelDrawItem(rt)), modelDrawFault(rt))
			}
			if modelPick(rt, 4) == 3 {
				m.raceDelete(rt)
			}
			rt.Repeat(map[string]func(*rapid.T){"step": m.step})
			m.awaitMigration(rt)
			m.sellOut(rt)
		})
	})
}

// modelAuditor is the index of a third Store, which meets no faults.
const modelAuditor = 2

type modelRun struct {
	cfg     stock.Config
	network modelNetwork
	stores  [3]*stock.Store
	// shortages has those that each Store has met, by SKU.
	shortages [3][len(modelSKUs)][]modelShortage

	worlds   []modelWorld
	calls    []*modelCall
	fellBack bool // to format v1
}

type modelShortage struct {
	left int64
	seen time.Time
}

func modelStart(t *rapid.T, client rueidis.Client, name string) *modelRun {
	m := &modelRun{network: modelNetwork{direct: client}, worlds: []modelWorld{{}}}
	m.cfg = stock.Config{Name: name, Shards: 1 + modelPick(t, 5), Journal: true, HoldTTL: time.Hour, RedisTimeout: time.Minute}
	t.Logf("%d shards", m.cfg.Shards)
	for i := range m.stores {
		m.open(t, i)
	}
	t.Cleanup(func() {
		for _, s := range m.stores {
			assert.NoError(t, s.Close())
		}
	})
	return m
}

func (m *modelRun) open(t *rapid.T, store int) {
	s, err := stock.New(redistest.Tap(m.network.direct, m.network.tap(store)), m.cfg)
	require.NoError(t, err)
	m.stores[store], m.shortages[store] = s, [len(modelSKUs)][]modelShortage{}
}

func (m *modelRun) step(t *rapid.T) {
	if len(m.calls) > 10 && modelPick(t, 60) == 59 {
		m.fallBack(t)
	}
	var call *modelCall
	switch kind := modelPick(t, 20); {
	case kind == 19:
		m.outwaitHolds(t)
		return
	case kind < 2:
		call = modelDrawAmend(t, m.worlds[0])
	case kind < 5:
		call = modelDrawShelfCall(t)
	case kind >= 16: // a caller tries again
		call = new(*m.calls[len(m.calls)-1-modelPick(t, min(len(m.calls), 4))])
	default:
		call = modelDrawCall(t, m.worlds[0])
	}
	m.do(t, modelPick(t, 2), call, modelDrawFault(t))
}

// raceDelete is an opening that chance would seldom find. One Delete crashes
// once the owner is frozen, buyers on other shards get holds, and the next
// Delete crashes once the owner has thawed.
func (m *modelRun) raceDelete(t *rapid.T) {
	for round := range 2 {
		m.do(t, 0, modelDelete(0), modelFault{failAt: (round+1)*m.cfg.Shards + 1, arrives: true, crash: true})
		if round == 1 {
			m.do(t, 0, modelDelete(0), modelFault{})
		}
		for buyer := range modelBuyers {
			m.do(t, 1, modelPlace(round*len(modelBuyers)+buyer, modelOrder{state: stock.Held, lines: modelUnits{1}}), modelFault{})
		}
	}
}

func (m *modelRun) outwaitHolds(t *rapid.T) {
	t.Log("the brief holds run out")
	time.Sleep(modelBriefHold + 2*time.Millisecond)
	for i := range m.worlds {
		for j, o := range m.worlds[i].orders {
			m.worlds[i].orders[j].overdue = o.brief
		}
	}
}

// do makes a call, and then checks the levels.
func (m *modelRun) do(t *rapid.T, store int, call *modelCall, fault modelFault) {
	m.calls = append(m.calls, call)
	m.check(t, store, call, fault)
	m.check(t, modelAuditor, modelLevels(0, 1), modelFault{})
}

// check makes a call, and keeps the worlds in which its answer is right.
func (m *modelRun) check(t *rapid.T, store int, call *modelCall, fault modelFault) modelAnswer {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	began := time.Now()
	m.network.begin(store, call, fault)
	got := call.run(ctx, m.stores[store])
	trouble := m.network.end()
	t.Logf("Store %d: %s gave %v, with %+v", store, call.name, got, fault)
	if trouble.copied != nil {
		t.Logf("a script of %s arrived meanwhile", trouble.copied.name)
		require.NoError(t, trouble.copyErr)
	}

	call.unknown = errors.Is(got.err, stock.ErrOutcomeUnknown)
	failed := call.unknown || errors.Is(got.err, stock.ErrUnavailable)
	require.False(t, failed && !trouble.failed, "%s failed without a fault: %v", call.name, got.err)

	before, stale := modelDrift(m.worlds, trouble.copied), m.metShortage(store, call.wants, began)
	var after []modelWorld
	allowed := map[modelAnswer]bool{}
	for _, w := range before {
		if failed {
			after = append(after, w)
		}
		if call.unknown {
			after = append(after, call.effects(w)...)
		}
		for _, outcome := range call.whole(w, stale) {
			if allowed[outcome.answer] = true; outcome.answer == got {
				after = append(after, outcome.world)
			}
		}
	}
	if len(after) == 0 {
		t.Fatalf("%s gave %v; the model allows %v", call.name, got, slices.Collect(maps.Keys(allowed)))
	}
	m.worlds = modelDrift(after, trouble.copied)
	m.noteShortages(store, call, got, slices.Concat(before, m.worlds))

	if trouble.failed && fault.replace {
		require.NoError(t, m.stores[store].Close())
		m.open(t, store)
	}
	return got
}

// effects lists what one of the call's scripts may do when nobody sees the answer:
// no more than sending the call again would. A change of definition that gave
// an answer is over for good.
func (c *modelCall) effects(w modelWorld) (worlds []modelWorld) {
	var outcomes []modelOutcome
	if c.part == nil {
		outcomes = c.whole(w, false)
	} else if c.unknown {
		outcomes = c.part(w)
	}
	for _, outcome := range outcomes {
		worlds = append(worlds, outcome.world)
	}
	return worlds
}

// modelDrift adds the worlds that come about unseen: brief holds expire, and a
// script of the late call, if there is one, arrives.
func modelDrift(from []modelWorld, late *modelCall) (worlds []modelWorld) {
	seen := map[modelWorld]bool{}
	add := func(more ...modelWorld) {
		for _, w := range more {
			if !seen[w] {
				seen[w], worlds = true, append(worlds, w)
			}
		}
	}
	add(from...)
	for i := 0; i < len(worlds); i++ {
		for order, o := range worlds[i].orders {
			if o.brief {
				add(worlds[i].end(order, stock.Expired))
			}
		}
		if late != nil {
			add(late.effects(worlds[i])...)
		}
	}
	return worlds
}

// metShortage reports whether the Store has lately met a shortage that would refuse these units.
func (m *modelRun) metShortage(store int, wants modelUnits, began time.Time) bool {
	for sku, shortages := range m.shortages[store] {
		for _, s := range shortages {
			if s.left < wants[sku] && began.Sub(s.seen) < modelShortageLasts {
				return true
			}
		}
	}
	return false
}

func (m *modelRun) noteShortages(store int, call *modelCall, got modelAnswer, worlds []modelWorld) {
	for sku, units := range call.wants {
		left := units
		for _, w := range worlds {
			if w.skus[sku].exists {
				left = min(left, max(w.skus[sku].available(), 0))
			}
		}
		if shortages := &m.shortages[store][sku]; left < units {
			*shortages = append(*shortages, modelShortage{left, time.Now()})
		} else if got.err == nil && call.restocks != nil && call.restocks(got)[sku] > 0 {
			*shortages = nil
		}
	}
}

// sellOut checks every order, and that the units which Level counts can be bought.
func (m *modelRun) sellOut(t *rapid.T) {
	m.outwaitHolds(t)
	for order := range modelOrders {
		m.check(t, modelAuditor, modelLookup(order), modelFault{})
	}
	s := m.stores[modelAuditor]
	for sku, level := range m.check(t, modelAuditor, modelLevels(0, 1), modelFault{}).levels {
		if !level.exists {
			continue
		}
		name := modelSKUs[sku]
		require.NoError(t, s.SetRules(t.Context(), name, stock.Rules{}))
		require.NoError(t, s.SetBackorderLimit(t.Context(), name, 0))
		if level.Available > 0 {
			_, err := s.Deduct(t.Context(), stock.Order{Buyer: "last", ID: name, Lines: []stock.Line{{SKU: name, Units: level.Available}}})
			require.NoError(t, err)
		}
		_, err := s.Deduct(t.Context(), stock.Order{Buyer: "late", ID: name, Lines: []stock.Line{{SKU: name, Units: 1}}})
		require.ErrorIs(t, err, stock.ErrInsufficient)
		final, err := s.Level(t.Context(), name)
		require.NoError(t, err)
		require.Equal(t, stock.Level{Available: min(level.Available, 0), Held: level.Held, Sold: level.Sold + max(level.Available, 0)}, final)
	}
}
