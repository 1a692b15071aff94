package main

import (
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/shopcache/shopcache"
	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/examples/bench/harness"
)

const (
	idleLoaders = 200
	idleFor     = 5 * time.Second

	idleMemory      harness.Metric = "MB"
	idleConnections harness.Metric = "connections"
	idleCommands    harness.Metric = "commands/s"
)

// idleAfter is how long new Loaders take to enrol, and so to become idle.
const idleAfter = 3 * time.Second

func idleRows() []harness.Row {
	return []harness.Row{{
		Name: "cache: 200 idle Loaders on one client",
		Note: "Idle Loaders have the default Config and no entries. Memory is the live heap and the goroutines' stacks, " +
			"with the client's. Commands include those that scripts run.",
		Against: harness.Nothing,
		Metric:  idleMemory,
		Also:    []harness.Metric{idleConnections, idleCommands},
		Limits: map[harness.Metric]harness.Bound{
			idleMemory:      harness.AtMost(60),
			idleConnections: harness.AtMost(10),
			idleCommands:    harness.AtMost(20),
		},
		MaxRounds: 3,
		Sides:     []harness.Side{{Name: "shopcache", Run: measureIdle}},
	}}
}

func measureIdle(t *harness.Turn) (harness.Figures, error) {
	empty, err := readInfo(t.Context(), t.Admin())
	if err != nil {
		return nil, err
	}
	memoryBefore := liveMemory()
	if err := openIdleLoaders(t); err != nil {
		return nil, err
	}

	time.Sleep(t.Span(idleAfter))
	first, err := readInfo(t.Context(), t.Admin())
	if err != nil {
		return nil, err
	}
	began := time.Now()
	time.Sleep(t.Span(idleFor))
	last, err := readInfo(t.Context(), t.Admin())
	if err != nil {
		return nil, err
	}
	elapsed := time.Since(began)
	commands := last.number("total_commands_processed") - first.number("total_commands_processed") - 1 // our first INFO
	return harness.Figures{
		idleMemory:      (liveMemory() - memoryBefore) / 1e6,
		idleConnections: last.number("connected_clients") - empty.number("connected_clients"),
		idleCommands:    commands / elapsed.Seconds(),
	}, nil
}

// openIdleLoaders returns once all are subscribed. The turn fails if one is not at its end.
func openIdleLoaders(t *harness.Turn) error {
	client, err := shopcache.Connect(t.Addr())
	if err != nil {
		return err
	}
	closeWithTurn(t, client.Close)
	loaders := make([]*cache.Loader[string, product], t.Size(idleLoaders))
	for i := range loaders {
		loaders[i], err = cache.New(client, cache.Config[string, product]{Name: fmt.Sprint("idle", i), Load: new(source).load})
		if err != nil {
			return err
		}
		t.Cleanup(loaders[i].Close)
	}
	allSubscribed := func() bool {
		for _, loader := range loaders {
			if !loader.Stats().Subscribed {
				return false
			}
		}
		return true
	}
	t.Cleanup(func() error {
		if !allSubscribed() {
			return errors.New("an idle Loader lost its subscription")
		}
		return nil
	})
	return waitUntil("the Loaders subscribed", func() (bool, error) { return allSubscribed(), nil })
}

func liveMemory() float64 {
	heap := harness.LiveHeap()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return heap + float64(stats.StackInuse)
}
