package hotkey

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

// eachWindow runs a test in a bubble, which starts at the beginning of a slice.
func eachWindow(t *testing.T, test func(t *testing.T, d *Detector, slice time.Duration, slices int)) {
	for _, cfg := range []Config{{Window: 5 * time.Second, Slices: 10}, {Window: 5 * time.Minute, Slices: 5}} {
		t.Run(cfg.Window.String(), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cfg.Threshold = 100
				test(t, open(t, nil, cfg), cfg.Window/time.Duration(cfg.Slices), cfg.Slices)
			})
		})
	}
}

func TestKeyIsHotForOneWindow(t *testing.T) {
	eachWindow(t, func(t *testing.T, d *Detector, slice time.Duration, slices int) {
		hit(d, "hot", 100)
		hit(d, "nearly", 99)
		for range slices {
			pass(slice)
			require.True(t, d.IsHot("hot"))
			require.False(t, d.IsHot("nearly"))
			require.Equal(t, Stats{Hot: 1, TurnedHot: 1}, d.Stats())
		}
		pass(slice)
		assert.False(t, d.IsHot("hot"))
		assert.Empty(t, d.Top(5))
	})
}

func TestWindowSlidesOneSliceAtATime(t *testing.T) {
	eachWindow(t, func(t *testing.T, d *Detector, slice time.Duration, slices int) {
		for n := 1; n <= 3*slices; n++ {
			hit(d, "a", n)
			pass(slice)
			var want int64
			for earlier := max(1, n-slices+1); earlier <= n; earlier++ {
				want += int64(earlier)
			}
			require.Equal(t, []Entry{{"a", want}}, d.Top(5))
		}
	})
}

func TestBurstAcrossAnyBoundaryIsFound(t *testing.T) {
	eachWindow(t, func(t *testing.T, d *Detector, slice time.Duration, slices int) {
		pass(slice - time.Millisecond)
		for n := range 2 * slices {
			key := fmt.Sprint("burst", n)
			hit(d, key, 50)
			pass(2 * time.Millisecond)
			require.False(t, d.IsHot(key))
			hit(d, key, 50)
			pass(slice)
			require.True(t, d.IsHot(key))
			pass(2*slice - 2*time.Millisecond)
		}
	})
}

func TestKeyCoolsBelowThreeQuarters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var events []string
		d := open(t, nil, Config{
			Window: time.Second, Slices: 1, Threshold: 100,
			OnHot:  func(e Entry) { events = append(events, fmt.Sprint("hot ", e.Count)) },
			OnCool: func(e Entry) { events = append(events, fmt.Sprint("cool ", e.Count)) },
		})
		var hot []bool
		for _, hits := range []int{99, 100, 75, 74, 99, 101, 0} {
			hit(d, "a", hits)
			pass(time.Second)
			hot = append(hot, d.IsHot("a"))
		}
		assert.Equal(t, []bool{false, true, true, false, false, true, false}, hot)
		assert.Equal(t, []string{"hot 100", "cool 74", "hot 101", "cool 0"}, events)
	})
}

func TestCallbacksRunOneAtATimeAndHoldUpNoCounting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, release := make(chan string, 8), make(chan struct{})
		held := func(what string) func(Entry) {
			return func(e Entry) { began <- what + e.Key; <-release }
		}
		d := open(t, nil, Config{Window: time.Second, Slices: 1, Threshold: 1, OnHot: held("+"), OnCool: held("-")})
		hit(d, "a", 2)
		hit(d, "b", 1)
		pass(time.Second)
		d.Record("c")
		pass(time.Second)
		assert.True(t, d.IsHot("c"))
		for _, want := range []string{"+a", "+b", "-a", "-b", "+c"} {
			synctest.Wait()
			assert.Len(t, began, 1)
			assert.Equal(t, want, <-began)
			release <- struct{}{}
		}
	})
}

func TestPanicInACallbackIsLoggedOnceWithItsStack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		calls := 0
		onHot := func(Entry) {
			calls++
			panic("oops")
		}
		d := open(t, nil, Config{Threshold: 1, OnHot: onHot, Logger: slog.New(slog.NewTextHandler(&log, nil))})
		d.Record("a")
		d.Record("b")
		pass(time.Second)
		assert.Equal(t, 1, strings.Count(log.String(), "oops"))
		assert.Contains(t, log.String(), "detector_test.go")
		assert.Equal(t, 2, calls)
	})
}

func TestTopIsOrderedBoundedAndTheCallers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, want := open(t, nil, Config{}), numbered("k", 1100)
		for _, e := range want {
			hit(d, e.Key, int(e.Count))
		}
		pass(time.Second)
		d.Top(1)[0].Key = "changed"
		assert.Equal(t, want[:1000], d.Top(5000))
		assert.Equal(t, want[:3], d.Top(3))
		assert.Empty(t, d.Top(-1))
	})
}

func TestKeysAreAnyBytesUpToTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, longest := open(t, nil, Config{Threshold: 1}), strings.Repeat("\xff", 1024)
		for _, key := range []string{"", longest, longest + "x"} {
			d.Record(key)
		}
		pass(time.Second)
		assert.Equal(t, []Entry{{"", 1}, {longest, 1}}, d.Top(5))
		assert.EqualValues(t, 1, d.Stats().TooLong)
	})
}

func TestDefaults(t *testing.T) {
	assert.Equal(t, Config{Window: 5 * time.Second, Slices: 10, Threshold: 5000, RankingHalfLife: time.Hour, RedisTimeout: 2 * time.Second}, open(t, nil, Config{}).cfg)
}

func TestBadConfigNamesItsField(t *testing.T) {
	client := redistest.Start(t, redistest.Mini).Client(t)
	for field, configs := range map[string][]Config{
		"Name":            {{}, {Name: "a{b}"}},
		"Window":          {{Name: "n", Window: -time.Second}, {Name: "n", Window: 5}, {Name: "n", Window: 99 * time.Millisecond}},
		"Slices":          {{Name: "n", Slices: -1}, {Name: "n", Slices: 101}},
		"Threshold":       {{Name: "n", Threshold: -1}, {Name: "n", Threshold: 1 << 62}},
		"RankingHalfLife": {{Name: "n", RankingHalfLife: -1}},
		"RedisTimeout":    {{Name: "n", RedisTimeout: -1}},
	} {
		for _, cfg := range configs {
			_, err := New(client, cfg)
			assert.ErrorIs(t, err, ErrInvalid)
			assert.ErrorContains(t, err, field)
		}
	}
	_, err := New(nil, Config{RankingHalfLife: time.Hour})
	assert.ErrorContains(t, err, "needs a client")
	_, err = open(t, nil, Config{}).Ranking(t.Context(), 1)
	assert.ErrorIs(t, err, ErrInvalid)
}

func TestCloseWaitsForACallbackAndStartsNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		finished := 0
		d := open(t, nil, Config{Threshold: 1, OnHot: func(Entry) { time.Sleep(2 * time.Second); finished++ }})
		d.Record("a")
		d.Record("b")
		pass(time.Second)
		require.NoError(t, d.Close())
		assert.Equal(t, 1, finished)

		d.Record("a")
		pass(time.Second)
		assert.False(t, d.IsHot("a"))
		assert.Empty(t, d.Top(1))
	})
}

func TestCloseReportsACallbackThatHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		defer close(release)
		d, err := New(nil, Config{Threshold: 1, OnHot: func(Entry) { <-release }})
		require.NoError(t, err)
		d.Record("a")
		pass(time.Second)
		start := time.Now()
		assert.ErrorContains(t, d.Close(), "still running")
		assert.LessOrEqual(t, time.Since(start), 5*time.Second)
	})
}
