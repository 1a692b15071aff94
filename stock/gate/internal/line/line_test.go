package line

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/batch"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func TestAnOldReadingOfTheStockAdmitsNobodyExtra(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		r := newRig(t, srv, 2, nil)
		r.supply.Units = 1
		require.Equal(t, Admitted, r.ask(r.lines[0], "buyer").Outcome)
		r.ask(r.lines[0], "next")

		// The last unit is reserved, and its buyer leaves, between a reading and its step.
		r.read = func() (Supply, error) {
			r.read = func() (Supply, error) { return Supply{}, nil }
			r.leave(r.lines[1], "buyer")
			return Supply{Units: 1}, nil
		}
		r.tick(r.lines[0])
		assert.Equal(t, Waiting, r.ask(r.lines[0], "next").Outcome)
	})
}

func TestAPlaceThatAnotherInstanceFreedIsFilledAtOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, redistest.Start(t, redistest.Mini), 1, nil)
	r.supply.Units = 1
	r.ask(r.lines[0], "looker")
	r.leave(r.lines[0], "looker")
	assert.Equal(t, Admitted, r.ask(r.start(r.admin), "next").Outcome, "by an instance that had heard of nothing")
}

func TestEarlyVisitorsAreShuffledOnce(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		const early = 100
		draw := func() (*rig, []string) {
			r := newRig(t, srv, 2, nil)
			r.supply = Supply{Units: 10, Opens: epoch.Add(2 * time.Second)}
			r.crowd(r.lines[0], early)
			return r, r.members(inLine)
		}
		r, order := draw()
		_, other := draw()
		assert.NotEqual(t, order, other, "the same names must draw other lots in another sale")
		late := 0
		for i := early / 2; i < early; i++ {
			if slices.Contains(order[:early/2], stored(fmt.Sprint(i))) {
				late++
			}
		}
		assert.InDelta(t, early/4, late, 17, "of the later half in the first half") // seven deviations

		for i := range 5 {
			r.leave(r.lines[0], fmt.Sprint(i))
			assert.EqualValues(t, early-1, r.ask(r.lines[1], fmt.Sprint(i)).Ahead, "the lot is not told")
			assert.EqualValues(t, early-1, r.ask(r.lines[0], fmt.Sprint(i)).Ahead, "nor from memory")
		}
		require.Equal(t, order, r.members(inLine))

		r.run(2 * time.Second)
		assert.ElementsMatch(t, order[:10], r.members(called))
		assert.EqualValues(t, early-10, r.ask(r.lines[0], "punctual").Ahead)
		for i := range early {
			a, rank := r.ask(r.lines[1], fmt.Sprint(i)), slices.Index(order, stored(fmt.Sprint(i)))
			assert.Equal(t, rank < 10, a.Outcome == Admitted)
			assert.EqualValues(t, max(rank-10, 0), a.Ahead)
		}
	})
}

// Each ask goes to another instance than the last, so none could learn of a visitor by itself.
func TestPollsCostRedisNothing(t *testing.T) {
	t.Parallel()
	redistest.EachReal(t, func(t *testing.T, srv *redistest.Server) {
		const visitors, rounds = 3000, 6
		r := newRig(t, srv, 3, nil)
		r.crowd(r.lines[0], visitors)
		for round := range rounds {
			r.run(time.Second)
			for i := range visitors {
				l := r.lines[(i+round)%3]
				a, known := l.mirror.answer(idOf(fmt.Sprint(i)), r.now())
				require.True(t, known, "visitor %d in round %d", i, round)
				require.EqualValues(t, i, a.Ahead)
			}
		}

		r.supply.SoldOut = true
		r.run(time.Second)
		l := r.lines[0]
		before := l.steps.Load()
		for range 100 {
			require.Equal(t, SoldOut, r.ask(l, "7").Outcome)
		}
		assert.EqualValues(t, 1, l.steps.Load()-before)
		r.supply = Supply{Units: 1}
		r.pass(tickEvery)
		assert.EqualValues(t, visitors-2, r.ask(l, "7").Ahead, "those who were not told keep their places")
	})
}

func TestAVisitorOutlastsTheInstanceThatAnswered(t *testing.T) {
	t.Parallel()
	r := newRig(t, redistest.Start(t, redistest.Mini), 2, func(c *Config) { c.Patience = MinPatience })
	r.ask(r.lines[0], "ann")
	// Whenever an answer comes from memory, Redis must hold the place without that instance.
	for range 30 {
		r.run(time.Second)
		a := r.ask(r.lines[0], "ann")
		due, err := r.do("ZSCORE", r.lines[0].keys[2], stored("ann")).AsFloat64()
		require.NoError(t, err)
		require.GreaterOrEqual(t, time.Duration(due)*time.Millisecond, r.now().Sub(epoch)+a.Pause+MinPatience)
	}
	assert.Greater(t, r.lines[0].Stats().Remembered, int64(20))
}

func TestAFloodOfArrivalsHoldsUpNobodyWhoHasAPlace(t *testing.T) {
	t.Parallel()
	r := newRig(t, redistest.Start(t, redistest.Mini), 1, nil)
	l := r.lines[0]
	r.crowd(l, 2)
	r.supply.Units = 1
	r.tick(l)
	r.pass(trustedFor)

	works, stuck, resume := r.read, make(chan struct{}), make(chan struct{})
	r.read = func() (Supply, error) {
		r.read = works
		close(stuck)
		<-resume
		return works()
	}
	arrival := l.arrivals.Add(idOf("newcomer"), 1)
	<-stuck
	assert.Equal(t, Waiting, r.ask(l, "1").Outcome)
	assert.Equal(t, Admitted, r.ask(l, "0").Outcome)
	close(resume)
	_, err := arrival.Wait(t.Context())
	require.NoError(t, err)
}

func TestAnOutageCostsNobodyTheirPlace(t *testing.T) {
	t.Parallel()
	r := newRig(t, redistest.Start(t, redistest.Mini), 1, nil)
	r.crowd(r.lines[0], 3)
	r.pass(10 * time.Minute)
	_, known := r.lines[0].mirror.answer(idOf("2"), r.now())
	assert.False(t, known)
	r.run(time.Second)
	assert.EqualValues(t, 2, r.ask(r.lines[0], "2").Ahead)
}

func TestAnInstanceThatIsCutOffStopsAnswering(t *testing.T) {
	t.Parallel()
	r := newRig(t, redistest.Start(t, redistest.Mini), 1, nil)
	r.ask(r.lines[0], "ann")
	r.pass(trustedFor)
	_, known := r.lines[0].mirror.answer(idOf("ann"), r.now())
	assert.False(t, known, "her turn may have come")
}

func TestAMirrorThatMissedNewsForgets(t *testing.T) {
	t.Parallel()
	m, ann := newMirror(Timing{Stay: time.Minute, Patience: MinPatience}), idOf("ann")
	m.apply(news{totals: totals{version: 1, waiting: 1}, events: []event{{visitor: ann, due: 60_000}}})
	m.confirm(report{sent: epoch}, nil)
	_, known := m.answer(ann, epoch)
	require.True(t, known)
	m.apply(news{previous: 2, totals: totals{version: 3, waiting: 1}})
	_, known = m.answer(ann, epoch)
	assert.False(t, known)
}

func TestVisitorsJoinAnewWhenRedisLosesTheLine(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		r := newRig(t, srv, 2, nil)
		r.supply.Units = 1
		r.crowd(r.lines[0], 4)
		for _, key := range r.lines[0].keys {
			ttl, _ := r.do("PTTL", key).AsInt64()
			assert.Negative(t, ttl, "a volatile-* policy could evict %s", key)
			r.do("DEL", key)
		}
		r.run(time.Second)
		assert.Equal(t, Admitted, r.ask(r.lines[1], "3").Outcome)
		assert.Equal(t, Answer{Pause: time.Second}, r.ask(r.lines[0], "2"))
	})
}

func TestTheLineKeepsItsOrderWhileTheStockCannotBeRead(t *testing.T) {
	t.Parallel()
	r := newRig(t, redistest.Start(t, redistest.Mini), 1, nil)
	l, works := r.lines[0], r.read
	fails := func() (Supply, error) { return Supply{}, errors.New("down") }
	r.supply.Units, r.read = 1, fails
	_, err := l.Ask(t.Context(), "ann")
	require.ErrorIs(t, err, batch.ErrNotSent, "nobody knows yet whether the sale has opened")

	r.read = works
	r.ask(l, "ann")
	r.read = fails
	r.leave(l, "ann")
	assert.Equal(t, Waiting, r.ask(l, "bob").Outcome)
	r.read = works
	r.run(time.Second)
	assert.Equal(t, Waiting, r.ask(l, "cy").Outcome)
	assert.Equal(t, Admitted, r.ask(l, "bob").Outcome)
}

func TestAStepDoesBoundedWork(t *testing.T) {
	t.Parallel()
	redistest.EachReal(t, func(t *testing.T, srv *redistest.Server) {
		const most = 512
		r := newRig(t, srv, 1, func(c *Config) { c.MaxWaiting = 3 * most })
		l := r.lines[0]
		r.crowd(l, 3*most+10)
		assert.Equal(t, Full, r.ask(l, "late").Outcome)
		r.supply.Units = 1_000_000
		r.tick(l)
		assert.Len(t, r.members(called), most)
		assert.Len(t, l.hurry, 1, "the rest must not wait for a tick")

		r.supply.Units = 0
		r.do("HSET", l.keys[0], "clock", fmt.Sprint(time.Hour.Milliseconds()))
		r.tick(l)
		assert.Len(t, r.members(inLine), most)
		r.tick(l)
		assert.Equal(t, Stats{Steps: l.steps.Load()}, l.Stats())
		assert.Len(t, srv.Keys(t, "gate:"+r.cfg.Name+":"), 2, "the state, and the test's clock")
	})
}

func FuzzNews(f *testing.F) {
	f.Add("1 2 3 4 5 6 7|AAAAAAAAAAAAAAAA BBBBBBBBBBBBBBBB-1:5000")
	f.Add("1 2 3 4 5 6 7|AAAA")
	f.Fuzz(func(t *testing.T, text string) {
		n, err := parseNews(text)
		if err != nil {
			require.Zero(t, n)
		}
		m := newMirror(Timing{})
		m.apply(n)
		require.LessOrEqual(t, len(m.places), len(text)/len(id{}))
	})
}

func TestALaterInstanceClearsTheLineThoughNobodyAsks(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		r := newRig(t, srv, 1, nil)
		r.supply = Supply{Units: 1}
		require.Equal(t, Admitted, r.ask(r.lines[0], "ann").Outcome)
		later := r.start(srv.Client(t)) // on a shared subscription, it might yet hear of her
		r.pass(r.cfg.Stay)
		later.svc.Go(later.tick)
		require.Eventually(t, func() bool { return len(r.members(inside)) == 0 }, 30*time.Second, 5*time.Millisecond)
	})
}
