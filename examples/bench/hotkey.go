package main

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/shopcache/shopcache/examples/bench/harness"
	"github.com/shopcache/shopcache/hotkey"
)

func hotkeyRows() []harness.Row {
	return []harness.Row{
		recordRow("10,000 keys, 1 goroutine", catalogSize, 1, 1),
		recordRow("10,000 keys, 8 goroutines", catalogSize, 8, 2),
		recordRow("one key, 8 goroutines", 1, 8, 2),
		sampleRow("not pipelined", 1),
		sampleRow("pipelined by 256 goroutines", 256),
	}
}

func recordRow(label string, keyCount, goroutines int, target float64) harness.Row {
	drive := func(t *harness.Turn, record func(key string)) (harness.Figures, error) {
		keys := productKeys(keyCount)
		figures, _, err := t.Drive(harness.Load{Goroutines: goroutines, Op: func(n int) error {
			record(keys[scatter(n, len(keys))])
			return nil
		}})
		return figures, err
	}
	ours := func(t *harness.Turn) (harness.Figures, error) {
		detector, err := hotkey.New(nil, hotkey.Config{})
		if err != nil {
			return nil, err
		}
		t.Cleanup(detector.Close)
		figures, err := drive(t, detector.Record)
		if err != nil {
			return nil, err
		}
		return figures, waitUntil("the Detector counted a key", func() (bool, error) { return len(detector.Top(1)) == 1, nil })
	}
	// The peer has no window, and grows with the number of keys.
	lockedMap := func(t *harness.Turn) (harness.Figures, error) {
		var mu sync.Mutex
		counts := map[string]int64{}
		return drive(t, func(key string) {
			mu.Lock()
			counts[key]++
			mu.Unlock()
		})
	}
	return harness.Row{
		Name:   "hotkey: Record, " + label,
		Metric: harness.Rate,
		Also:   []harness.Metric{harness.Time, harness.Allocs},
		// Not quite zero, because the end of each slice counts too.
		Limits: map[harness.Metric]harness.Bound{harness.Allocs: harness.AtMost(0.01)},
		Sides: []harness.Side{
			{Name: "shopcache", Run: ours},
			{Name: "a map under a mutex", Run: lockedMap, Target: harness.AtLeast(target)},
		},
	}
}

// sampleRow shows what Sample costs a server. Sample runs in this process, so on
// few cores the figure includes its own work.
func sampleRow(label string, goroutines int) harness.Row {
	gets := func(t *harness.Turn) (harness.Figures, error) {
		client, err := newRueidis(t)
		if err != nil {
			return nil, err
		}
		ctx, key := context.Background(), productKey(0)
		if err := client.Do(ctx, client.B().Set().Key(key).Value("1").Build()).Error(); err != nil {
			return nil, err
		}
		figures, _, err := t.Drive(harness.Load{Goroutines: goroutines, Op: func(int) error {
			return client.Do(ctx, client.B().Get().Key(key).Build()).Error()
		}})
		return figures, err
	}
	sampled := func(t *harness.Turn) (harness.Figures, error) {
		if err := startSampling(t); err != nil {
			return nil, err
		}
		return gets(t)
	}
	return harness.Row{
		Name:    "hotkey: GETs during Sample, " + label,
		Against: harness.Itself,
		Metric:  harness.Rate,
		Sides:   []harness.Side{{Name: "sampled", Run: sampled}, {Name: "not sampled", Run: gets}},
	}
}

// startSampling returns once the server is being watched, which lasts for the turn.
func startSampling(t *harness.Turn) error {
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() {
		var err error
		for err == nil {
			_, err = hotkey.Sample(ctx, rueidisOption(t.Addr()), time.Minute)
		}
		ended <- err
	}()
	t.Cleanup(func() error {
		cancel()
		if err := <-ended; !errors.Is(err, context.Canceled) {
			return err
		}
		return nil
	})
	return waitUntil("MONITOR began", func() (bool, error) {
		clients, err := t.Admin().Do(ctx, t.Admin().B().ClientList().Build()).ToString()
		return strings.Contains(clients, "cmd=monitor"), err
	})
}
