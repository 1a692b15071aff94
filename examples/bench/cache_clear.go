package main

import (
	"context"
	"errors"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/examples/bench/harness"
)

type numberLoader = cache.Loader[string, int]

func clearRow() harness.Row {
	clearAll := func(ctx context.Context, l *numberLoader) error { return l.Clear(ctx) }
	return overAMillionRow("Clear", overAMillion(nil, clearAll))
}

func overAMillionRow(method string, run func(*harness.Turn) (harness.Figures, error)) harness.Row {
	invalidate := func(ctx context.Context, l *numberLoader) error { return l.Invalidate(ctx, productKey(0)) }
	return harness.Row{
		Name:      "cache: " + method + " over a million entries",
		Against:   harness.Itself,
		Metric:    harness.Time,
		MaxRounds: 1,
		Sides: []harness.Side{
			{Name: method, Run: run},
			{Name: "Invalidate of one key", Run: overAMillion(nil, invalidate), Target: harness.AtMost(3)},
		},
	}
}

// overAMillion times a call that invalidates product 0, with a million small entries in Redis.
func overAMillion(
	tags func(string, int) []string, invalidate func(context.Context, *numberLoader) error,
) func(*harness.Turn) (harness.Figures, error) {
	return func(t *harness.Turn) (harness.Figures, error) {
		client, err := newRueidis(t)
		if err != nil {
			return nil, err
		}
		loader, err := startLoader(t, client, cache.Config[string, int]{LoadMany: keyLengths, Tags: tags, TTL: cacheTTL, RedisTimeout: patience})
		if err != nil {
			return nil, err
		}
		keys := productKeys(t.Size(1_000_000))
		const batch = 1_000
		err = t.Each((len(keys)+batch-1)/batch, 4, func(n int) error {
			_, err := loader.GetMany(t.Context(), keys[n*batch:min(n*batch+batch, len(keys))])
			return err
		})
		if err = errors.Join(err, expectStored(t, len(keys))); err != nil {
			return nil, err
		}
		figures, _, err := t.Drive(harness.Load{Goroutines: 1, Op: func(int) error { return invalidate(t.Context(), loader) }})
		if err != nil {
			return nil, err
		}
		_, err = loader.Get(t.Context(), keys[0])
		return figures, errors.Join(err, expect("misses", loader.Stats().Misses, len(keys)+1))
	}
}

func keyLengths(_ context.Context, keys []string) (map[string]int, error) {
	lengths := make(map[string]int, len(keys))
	for _, key := range keys {
		lengths[key] = len(key)
	}
	return lengths, nil
}
