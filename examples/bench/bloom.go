package main

import (
	"context"
	"fmt"
	"strconv"

	peer "github.com/bits-and-blooms/bloom/v3"
	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/bloom"
	"github.com/shopcache/shopcache/examples/bench/harness"
)

const (
	bloomRate = 0.01
	// bloomProbes is how many keys are asked for, half of them present.
	bloomProbes = 1 << 20

	falsePositives harness.Metric = "% false positives"
)

// A bloomOpener returns the lookup of a filter that holds the keys 0 to count-1.
type bloomOpener func(t *harness.Turn, count int) (mayContain func(key string) bool, err error)

func bloomRows() []harness.Row {
	return []harness.Row{bloomRow("a million", 1_000_000, 0), bloomRow("ten million", 10_000_000, 3)}
}

func bloomRow(label string, count, maxRounds int) harness.Row {
	return harness.Row{
		Name:      "bloom: MayContain, " + label + " keys",
		Metric:    harness.Rate,
		Also:      []harness.Metric{harness.Allocs, falsePositives},
		MaxRounds: maxRounds,
		Limits: map[harness.Metric]harness.Bound{
			harness.Allocs: harness.AtMost(0.01), // not quite zero, because background goroutines count too
			falsePositives: harness.AtMost(1.2 * 100 * bloomRate),
		},
		Sides: []harness.Side{
			{Name: "shopcache", Run: askFilter(openFilter, count)},
			{Name: "bits-and-blooms", Run: askFilter(openPeerFilter, count), Target: harness.AtLeast(1)},
		},
	}
}

func askFilter(open bloomOpener, fullCount int) func(*harness.Turn) (harness.Figures, error) {
	return func(t *harness.Turn) (harness.Figures, error) {
		count := t.Size(fullCount)
		mayContain, err := open(t, count)
		if err != nil {
			return nil, err
		}
		probes, passed := make([]string, t.Size(bloomProbes)&^1), 0
		for i := 0; i < len(probes); i += 2 {
			probes[i], probes[i+1] = strconv.Itoa(scatter(i/2, count)), strconv.Itoa(count+i)
			if mayContain(probes[i+1]) {
				passed++
			}
		}
		figures, _, err := t.Drive(harness.Load{Goroutines: 1, Op: func(n int) error {
			if key := probes[n%len(probes)]; !mayContain(key) && n%2 == 0 {
				return fmt.Errorf("key %s was added, and is called absent", key)
			}
			return nil
		}})
		if err != nil {
			return nil, err
		}
		figures[falsePositives] = 100 * float64(passed) / float64(len(probes)/2)
		return figures, nil
	}
}

// openFilter goes through Redis, so that what answers is a downloaded copy.
func openFilter(t *harness.Turn, count int) (func(string) bool, error) {
	client, err := newRueidis(t)
	if err != nil {
		return nil, err
	}
	filter, err := buildFilter(t, client, count, strconv.Itoa)
	ctx := context.Background()
	return func(key string) bool { return filter.MayContain(ctx, key) }, err
}

// buildFilter returns a filter of the keys from 0 to count-1, which lasts for the turn.
func buildFilter(t *harness.Turn, client rueidis.Client, count int, spell func(id int) string) (*bloom.Filter, error) {
	filter, err := bloom.New(client, bloom.Config{Name: "bench", Capacity: count, FalsePositiveRate: bloomRate, RedisTimeout: patience})
	if err != nil {
		return nil, err
	}
	t.Cleanup(filter.Close)
	err = filter.Rebuild(t.Context(), func(yield func(string, error) bool) {
		for id := range count {
			if !yield(spell(id), nil) {
				return
			}
		}
	})
	if err == nil && !filter.Ready() {
		err = fmt.Errorf("the filter of %d keys is not ready", count)
	}
	return filter, err
}

func openPeerFilter(_ *harness.Turn, count int) (func(string) bool, error) {
	filter := peer.NewWithEstimates(uint(count), bloomRate)
	for id := range count {
		filter.AddString(strconv.Itoa(id))
	}
	return filter.TestString, nil
}
