package gate_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/stock/gate"
)

func TestInstancesShareOneBudget(t *testing.T) {
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		cfg := hourly(t, 10)
		callers := []string{"ann", "ann ", "{a}*\x00\xff\r\n", strings.Repeat("x", 1024)}
		passed := make([]atomic.Int64, len(callers))
		var calling sync.WaitGroup
		for range 3 {
			l := openLimiter(t, srv.Client(t), cfg)
			for i := range 12 * len(callers) {
				calling.Go(func() {
					if err := l.Allow(t.Context(), callers[i%len(callers)]); err == nil {
						passed[i%len(callers)].Add(1)
					} else {
						assert.ErrorIs(t, err, gate.ErrLimited)
					}
				})
			}
		}
		calling.Wait()
		for i := range passed {
			assert.EqualValues(t, 10, passed[i].Load(), "caller %d", i)
		}
	})
}

// A window of one second would let this caller make 20 calls within any moment that spans its edge.
func TestCallsComeBackOneAtATime(t *testing.T) {
	redistest.EachReal(t, func(t *testing.T, srv *redistest.Server) {
		cfg := gate.LimiterConfig{Name: redistest.Name(t), Rate: 10}
		fleet := []*gate.Limiter{openLimiter(t, srv.Client(t), cfg), openLimiter(t, srv.Client(t), cfg)}
		type span struct{ from, to time.Time }
		var passed []span
		for i := 0; len(passed) < 23; i++ {
			from := time.Now()
			err := fleet[i%2].Allow(t.Context(), "ann")
			if err != nil {
				time.Sleep(min(retryAfter(t, err, gate.ErrLimited), 10*time.Millisecond))
				continue
			}
			passed = append(passed, span{from, time.Now()})
		}
		for i, first := range passed {
			for more, last := range passed[i:] {
				require.Less(t, more, 10+int(last.to.Sub(first.from)/(100*time.Millisecond)))
			}
		}
	})
}

func TestACallerWhoWaitsAsToldIsAdmitted(t *testing.T) {
	redistest.EachReal(t, func(t *testing.T, srv *redistest.Server) {
		cfg := gate.LimiterConfig{Name: redistest.Name(t), Rate: 20, Burst: 1}
		fleet := []*gate.Limiter{openLimiter(t, srv.Client(t), cfg), openLimiter(t, srv.Client(t), cfg)}
		// The refusal comes from Redis on the instance that did not admit the last call, and otherwise from memory.
		for i, refusals := 0, 0; refusals < 8; i++ {
			l := fleet[i/2%2]
			if err := l.Allow(t.Context(), "ann"); err != nil {
				refusals++
				time.Sleep(retryAfter(t, err, gate.ErrLimited))
				require.NoError(t, l.Allow(t.Context(), "ann"))
			}
		}
	})
}

func TestABotThatHammersCostsRedisNothing(t *testing.T) {
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		cfg := hourly(t, 5)
		require.Equal(t, 5, admitted(t, openLimiter(t, srv.Client(t), cfg), "bot", 5))
		client, charges := countCharges(srv.Client(t))
		l := openLimiter(t, client, cfg)
		assert.Zero(t, admitted(t, l, "bot", 200))
		assert.EqualValues(t, 1, charges.Load())
		assert.InDelta(t, time.Hour, retryAfter(t, l.Allow(t.Context(), "bot"), gate.ErrLimited), float64(time.Minute), "refusals cost nothing")
		assert.Equal(t, gate.LimiterStats{Limited: 201}, l.Stats())
	})
}

func TestWithoutRedisAnInstanceLimitsOnItsOwn(t *testing.T) {
	for name, fault := range map[string]func(*redistest.Link){"down": (*redistest.Link).Cut, "silent": (*redistest.Link).Silence} {
		t.Run(name, func(t *testing.T) {
			redistest.EachReal(t, func(t *testing.T, srv *redistest.Server) {
				cfg := hourly(t, 5)
				client, link := srv.Link(t)
				l := openLimiter(t, client, cfg)
				require.Equal(t, 2, admitted(t, openLimiter(t, srv.Client(t), cfg), "ann", 2))
				require.Equal(t, 1, admitted(t, l, "ann", 1))
				fault(link)
				defer link.Restore()

				// The deadline is far shorter than RedisTimeout. The answer comes before it, unless the machine stands still.
				allow := func(caller string) error {
					ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
					defer cancel()
					return l.Allow(ctx, caller)
				}
				var passed, late int
				for err := allow("ann"); !errors.Is(err, gate.ErrLimited); err = allow("ann") {
					if err == nil {
						passed++
					} else {
						late++
					}
					require.LessOrEqual(t, passed, 2, "it goes on from what Redis last said")
					require.Less(t, late, 20, err)
				}
				assert.GreaterOrEqual(t, passed+late, 2)
				for n := 0; allow(fmt.Sprint(n)) != nil; n++ {
					require.Less(t, n, 20)
				}
				assert.Positive(t, l.Stats().Alone)
			})
		})
	}
}

func TestAFullRedisGetsNoBudgetsAndStillTakesBlocks(t *testing.T) {
	t.Parallel()
	srv, cfg := redistest.Start(t, redistest.Single), hourly(t, 3)
	srv.OnEach(t, "CONFIG", "SET", "maxmemory", "1")
	l := openLimiter(t, srv.Client(t), cfg)
	assert.Equal(t, 3, admitted(t, l, "ann", 10))
	assert.EqualValues(t, 3, l.Stats().Alone)
	assert.Zero(t, budgetsIn(t, srv, srv.Client(t), cfg.Name))
	require.NoError(t, l.Block(t.Context(), "bot", time.Hour))
	assert.ErrorIs(t, openLimiter(t, srv.Client(t), cfg).Allow(t.Context(), "bot"), gate.ErrBlocked)
}

func TestAFloodOfCallersFreesNobody(t *testing.T) {
	for _, burst := range []int{1, 3} {
		t.Run(fmt.Sprint("burst ", burst), func(t *testing.T) {
			redistest.EachReal(t, func(t *testing.T, srv *redistest.Server) {
				cfg, client := hourly(t, burst), srv.Client(t)
				cfg.MaxCallers = 40
				l := openLimiter(t, client, cfg)
				require.Equal(t, burst, admitted(t, l, "bot", burst))
				require.NoError(t, l.Block(t.Context(), "blocked", time.Hour))
				var flood sync.WaitGroup
				for i := range 500 {
					flood.Go(func() { assert.NoError(t, l.Allow(t.Context(), fmt.Sprint(i))) })
				}
				flood.Wait()
				assert.EqualValues(t, 40, budgetsIn(t, srv, client, cfg.Name))
				assert.EqualValues(t, 461, l.Stats().Forgotten)

				later := openLimiter(t, client, cfg)
				assert.ErrorIs(t, later.Allow(t.Context(), "bot"), gate.ErrLimited)
				assert.ErrorIs(t, later.Allow(t.Context(), "blocked"), gate.ErrBlocked)
			})
		})
	}
}

func TestBudgetsAndBlocksLeaveRedisByThemselves(t *testing.T) {
	redistest.EachReal(t, func(t *testing.T, srv *redistest.Server) {
		cfg := gate.LimiterConfig{Name: redistest.Name(t), Rate: 10}
		l := openLimiter(t, srv.Client(t), cfg)
		require.NoError(t, l.Allow(t.Context(), "ann"))
		require.NoError(t, l.Block(t.Context(), "bot", 50*time.Millisecond))
		require.Eventually(t, func() bool {
			left := strings.Join(srv.Keys(t, "gate:"+cfg.Name+":"), " ")
			return !strings.Contains(left, ":budgets") && !strings.Contains(left, ":records")
		}, unhurried, 100*time.Millisecond)
		assert.NoError(t, l.Allow(t.Context(), "bot"))
	})
}

func TestLimiterRefusesBadInput(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t, redistest.Mini).Client(t)
	for field, cfg := range map[string]gate.LimiterConfig{
		"Name":             {Rate: 1},
		"Rate is required": {Name: "a"},
		"Rate is -1":       {Name: "a", Rate: -1},
		"Per":              {Name: "a", Rate: 1, Per: 60},
		"Burst is -1":      {Name: "a", Rate: 1, Burst: -1},
		"Burst of":         {Name: "a", Rate: 1, Per: time.Hour, Burst: 1e9},
		"MaxCallers":       {Name: "a", Rate: 1, MaxCallers: -1},
	} {
		_, err := gate.NewLimiter(client, cfg)
		assert.ErrorIs(t, err, shopcache.ErrInvalid)
		assert.ErrorContains(t, err, field)
	}
	_, err := gate.NewLimiter(nil, hourly(t, 1))
	assert.ErrorIs(t, err, gate.ErrInvalid)

	ctx, l := t.Context(), openLimiter(t, client, hourly(t, 1))
	assert.ErrorIs(t, l.Allow(ctx, ""), gate.ErrInvalid)
	assert.ErrorIs(t, l.Unblock(ctx, strings.Repeat("x", 1025)), gate.ErrInvalid)
	assert.ErrorIs(t, l.Block(ctx, "ann", 0), gate.ErrInvalid)
	ended, cancel := context.WithCancel(ctx)
	cancel()
	assert.ErrorIs(t, l.Allow(ended, "ann"), context.Canceled)
	assert.NoError(t, l.Allow(ctx, "ann"), "none of that spent a call")
	require.NoError(t, l.Close())
	assert.ErrorIs(t, l.Allow(ctx, "ann"), shopcache.ErrClosed)
	assert.ErrorIs(t, l.Block(ctx, "ann", time.Hour), gate.ErrClosed)
}

func TestLimiterMiddleware(t *testing.T) {
	t.Parallel()
	l := openLimiter(t, redistest.Start(t, redistest.Mini).Client(t), hourly(t, 1))
	require.NoError(t, l.Block(t.Context(), "bot", 2*time.Hour))
	behind := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusCreated) })
	handler := l.Middleware(func(r *http.Request) string { return r.URL.Query().Get("user") })(behind)
	for i, want := range []struct {
		user   string
		status int
		wait   time.Duration
	}{{"ann", 201, 0}, {"ann", 429, time.Hour}, {"bob", 201, 0}, {"bot", 429, 2 * time.Hour}, {"", 400, 0}} {
		w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/?user="+want.user, nil)
		r.Header.Set("X-Forwarded-For", fmt.Sprint("192.0.2.", i))
		handler.ServeHTTP(w, r)
		assert.Equal(t, want.status, w.Code, want.user)
		wait, _ := time.ParseDuration(w.Header().Get("Retry-After") + "s")
		assert.InDelta(t, want.wait, wait, float64(want.wait/60), want.user)
	}
}
