package main

import (
	"errors"
	"strconv"
	"time"

	"github.com/go-redis/redis_rate/v10"

	"github.com/shopcache/shopcache/examples/bench/harness"
	"github.com/shopcache/shopcache/stock/gate"
)

const (
	limiterGoroutines = 256
	limiterCallers    = 10_000
	// generous is a number of calls that no caller reaches in a turn. They come back at one a second.
	generous = 100_000

	inProcess harness.Metric = "MB in the process"
	inRedis   harness.Metric = "MB in Redis"
)

func limiterRows() []harness.Row {
	allow := throughputRow("gate: Allow, 10,000 callers, 256 goroutines", []harness.Side{
		{Name: "shopcache", Run: allowWithGate},
		{Name: "go-redis/redis_rate", Run: allowWithRedisRate, Target: harness.AtLeast(2)},
	})
	allow.Note = "Every call is admitted, and so reaches Redis. The CPU time is that of one call."
	allow.Also = append(allow.Also, redisCPU, ownCPU)
	return []harness.Row{allow, {
		Name:    "gate: memory after ten million callers",
		Note:    "Each caller makes one call, which takes an hour to come back. So only MaxCallers, at its default, bounds Redis.",
		Against: harness.Itself, Metric: inRedis, Also: []harness.Metric{inProcess}, MaxRounds: 1,
		Sides: []harness.Side{
			{Name: "ten million", Run: floodOf(10_000_000)},
			{Name: "one million", Run: floodOf(1_000_000), Target: harness.AtMost(1.1)},
		},
	}}
}

func callerOf(n int) string { return "account-" + strconv.Itoa(n) }

// openLimiter fails the turn if any call was admitted without Redis.
func openLimiter(t *harness.Turn, cfg gate.LimiterConfig) (*gate.Limiter, error) {
	client, err := newRueidis(t)
	if err != nil {
		return nil, err
	}
	cfg.Name, cfg.RedisTimeout = "bench", patience
	limiter, err := gate.NewLimiter(client, cfg)
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() error {
		return errors.Join(expect("calls that did not reach Redis", limiter.Stats().Alone, 0), limiter.Close())
	})
	return limiter, nil
}

func allowWithGate(t *harness.Turn) (harness.Figures, error) {
	limiter, err := openLimiter(t, gate.LimiterConfig{Rate: 1, Burst: generous})
	if err != nil {
		return nil, err
	}
	return driveCallers(t, func(caller string) error { return limiter.Allow(t.Context(), caller) })
}

func allowWithRedisRate(t *harness.Turn) (harness.Figures, error) {
	limiter := redis_rate.NewLimiter(newGoRedis(t, limiterGoroutines))
	return driveCallers(t, func(caller string) error {
		result, err := limiter.Allow(t.Context(), caller, redis_rate.Limit{Rate: 1, Period: time.Second, Burst: generous})
		if err != nil {
			return err
		}
		return expect("calls admitted", int64(result.Allowed), 1)
	})
}

func driveCallers(t *harness.Turn, allow func(caller string) error) (harness.Figures, error) {
	figures, _, err := driveOrders(t, t.Admin(), limiterGoroutines, func(n int) error { return allow(callerOf(scatter(n, limiterCallers))) })
	return figures, err
}

func floodOf(callers int) func(*harness.Turn) (harness.Figures, error) {
	return func(t *harness.Turn) (harness.Figures, error) {
		empty, err := readInfo(t.Context(), t.Admin())
		if err != nil {
			return nil, err
		}
		before := harness.LiveHeap()
		limiter, err := openLimiter(t, gate.LimiterConfig{Rate: 1, Per: time.Hour, Burst: 10})
		if err != nil {
			return nil, err
		}
		if err := t.Each(t.Size(callers), 4*limiterGoroutines, func(n int) error { return limiter.Allow(t.Context(), callerOf(n)) }); err != nil {
			return nil, err
		}
		full, err := readInfo(t.Context(), t.Admin())
		return harness.Figures{
			inProcess: (harness.LiveHeap() - before) / 1e6,
			inRedis:   (full.number("used_memory") - empty.number("used_memory")) / 1e6,
		}, err
	}
}
