package harness

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func TestMain(m *testing.M) { redistest.Main(m) }

var errWrong = errors.New("wrong result")

func testConfig(t *testing.T) Config {
	return Config{Admin: redistest.Start(t, redistest.Single).Client(t), Rounds: 3}
}

func TestSidesTakeTurnsOnAnEmptyRedis(t *testing.T) {
	var events string
	side := func(name string) Side {
		return Side{Name: name, Run: func(turn *Turn) (Figures, error) {
			events += name
			turn.Cleanup(func() error { events += "."; return nil })
			visits, err := turn.Admin().Do(turn.Context(), turn.Admin().B().Incr().Key("visits").Build()).AsInt64()
			assert.EqualValues(t, 1, visits)
			return Figures{Rate: float64(len(events))}, err
		}}
	}
	cfg := testConfig(t)
	row := Row{Metric: Rate, Sides: []Side{side("a"), side("b"), side("c")}}
	result, err := Run(t.Context(), cfg, row)
	require.NoError(t, err)
	assert.Equal(t, "a.b.c."+"b.c.a."+"c.a.b.", events)
	assert.Equal(t, []float64{1, 11, 15}, result.series(0, Rate))

	events, row.MaxRounds = "", 1
	_, err = Run(t.Context(), cfg, row)
	require.NoError(t, err)
	assert.Equal(t, "a.b.c.", events)
}

func TestFaultsFailTheRun(t *testing.T) {
	cfg := testConfig(t)
	for want, run := range map[string]func(*Turn) (Figures, error){
		"work: ours: wrong result": func(*Turn) (Figures, error) { return Figures{Rate: 1}, errWrong },
		"ours: no figure":          func(*Turn) (Figures, error) { return Figures{Time: 1}, nil },
		"no figure for ops/s":      func(*Turn) (Figures, error) { return Figures{Rate: math.NaN()}, nil },
		"unclean": func(turn *Turn) (Figures, error) {
			turn.Cleanup(func() error { return errors.New("unclean") })
			return Figures{Rate: 1}, nil
		},
	} {
		_, err := Run(t.Context(), cfg, Row{Name: "work", Metric: Rate, Sides: []Side{{Name: "ours", Run: run}}})
		require.ErrorContains(t, err, want)
	}
	_, err := Run(t.Context(), cfg, Row{Metric: Rate, Limits: map[Metric]Bound{Allocs: AtMost(0)}})
	require.ErrorContains(t, err, "limit on allocs/op")
}

func TestZeroIsRefusedOnlyAsADivisor(t *testing.T) {
	cfg := testConfig(t)
	side := func(name string, rate float64) Side {
		return Side{Name: name, Run: func(*Turn) (Figures, error) { return Figures{Rate: rate}, nil }}
	}
	zero, one := side("zero", 0), side("one", 1)
	_, err := Run(t.Context(), cfg, Row{Name: "work", Metric: Rate, Sides: []Side{one, zero}})
	require.EqualError(t, err, "work: zero: 0 ops/s gives no ratio")

	for _, row := range []Row{
		{Metric: Rate, Sides: []Side{zero, one}},
		{Metric: Rate, Sides: []Side{one, zero}, Against: Nothing},
	} {
		result, err := Run(t.Context(), cfg, row)
		require.NoError(t, err)
		_, err = json.Marshal(result.Summary())
		require.NoError(t, err)
	}
}

func TestOnlyTheFirstSideIsProfiled(t *testing.T) {
	cfg := testConfig(t)
	cfg.Rounds, cfg.Profile = 1, new(Profile)
	side := Side{Run: func(turn *Turn) (Figures, error) {
		return turn.Measure(func() (int, error) { return 1, nil })
	}}
	_, err := Run(t.Context(), cfg, Row{Metric: Allocs, Against: Nothing, Sides: []Side{side, side}})
	require.NoError(t, err)
	assert.Len(t, cfg.Profile.parts, 1)
}

func TestDriveCountsCallsAndNeverRepeatsANumber(t *testing.T) {
	var mu sync.Mutex
	seen := map[int]bool{}
	turn := &Turn{ctx: t.Context(), cfg: Config{TurnTime: 4 * time.Millisecond}}
	figures, calls, err := turn.Drive(Load{Goroutines: 3, Latency: true, Op: func(n int) error {
		mu.Lock()
		defer mu.Unlock()
		if seen[n] {
			return errWrong
		}
		seen[n] = true
		return nil
	}})
	require.NoError(t, err)
	assert.Equal(t, len(seen), calls)
	assert.Contains(t, figures, P99)
}

func TestDriveStopsEarly(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	turn := &Turn{ctx: ctx, cfg: Config{TurnTime: time.Hour}}

	_, _, err := turn.Drive(Load{Goroutines: 2, Op: func(n int) error {
		if n == 5 {
			return errWrong
		}
		return nil
	}})
	require.ErrorIs(t, err, errWrong)

	_, _, err = turn.Drive(Load{Goroutines: 2, Op: func(int) error { interrupt(); return nil }})
	require.ErrorIs(t, err, context.Canceled)
}

func TestEach(t *testing.T) {
	turn := &Turn{ctx: t.Context()}
	visits := make([]int, 5)
	require.NoError(t, turn.Each(len(visits), 2, func(n int) error { visits[n]++; return nil }))
	assert.Equal(t, []int{1, 1, 1, 1, 1}, visits)
	require.ErrorIs(t, turn.Each(5, 2, func(int) error { return errWrong }), errWrong)
}

func TestARowThatRunsLateIsStopped(t *testing.T) {
	cfg := testConfig(t)
	cfg.Timeout = time.Second
	release := make(chan struct{})
	defer close(release)
	entered := make(chan struct{})
	row := Row{Name: "work", Sides: []Side{{Run: func(*Turn) (Figures, error) {
		close(entered)
		<-release
		return nil, errWrong
	}}}}
	_, err := Run(t.Context(), cfg, row)
	require.ErrorContains(t, err, "work: not done after 1s")
	select {
	case <-entered:
		require.ErrorIs(t, err, ErrStuck)
	default: // a busy machine used up the time before the side began
	}
}

func TestPaceChargesAStallToTheCallsBehindIt(t *testing.T) {
	const stall = 100 * time.Millisecond
	turn := &Turn{ctx: t.Context()}
	figures, calls, err := turn.Pace(1000, 20*time.Millisecond, 1, func(n int) error {
		if n == 0 {
			time.Sleep(stall)
		}
		return nil
	})
	require.NoError(t, err)
	assert.Equal(t, 20, calls)
	assert.GreaterOrEqual(t, figures[P50], milliseconds(stall)-20)
}

func TestPaceIsNeverAheadOfItsRate(t *testing.T) {
	turn := &Turn{ctx: t.Context()}
	figures, _, err := turn.Pace(1000, 20*time.Millisecond, 4, func(int) error { return nil })
	require.NoError(t, err)
	assert.LessOrEqual(t, figures[Rate], 1000.0)

	_, _, err = turn.Pace(1000, time.Minute, 4, func(int) error { return errWrong })
	require.ErrorIs(t, err, errWrong)
}
