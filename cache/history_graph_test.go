package cache_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

// step runs one random operation. Most changes are low in the graph, and are followed
// by a read high in it, before any message about them can have come round.
func (in *graphInstance) step(ctx context.Context, random *rand.Rand) error {
	switch n := random.IntN(100); {
	case n < 75:
		return in.read(ctx, random.IntN(graphNodes), n < 30)
	case n < 85:
		return in.readLayer(ctx, random.IntN(graphLayers))
	}
	methods := []string{
		"Invalidate", "Invalidate", "Invalidate", "InvalidateTags", "InvalidateTags", "InvalidateTags",
		"Write", "Write", "Refresh", "InvalidatePrefix", "Clear",
	}
	method, verb := methods[random.IntN(len(methods))], historyCommit
	node := random.IntN(1 + random.IntN(graphNodes))
	if deletable(node) && method == "InvalidateTags" {
		method, verb = "Invalidate", historyDelete
	}
	err := in.change(ctx, method, verb, node)
	return errors.Join(err, in.read(ctx, graphNodes-1-random.IntN(2*graphPerLayer), random.IntN(4) == 0))
}

func TestHistoryOfAGraph(t *testing.T) {
	runGraphHistory(t, 1, func(*graphConfig) {})
}

// Entries are so brief that stale values and reloads race with the changes.
func TestHistoryOfAGraphWithFeatures(t *testing.T) {
	runGraphHistory(t, 2, func(c *graphConfig) {
		c.TTL, c.StaleWhileRevalidate, c.HotKeys = 20*time.Millisecond, time.Minute, allHot{}
	})
}

func runGraphHistory(t *testing.T, seed uint64, configure func(*graphConfig)) {
	redistest.EachReal(t, func(t *testing.T, srv *redistest.Server) {
		shop, f := newGraphShop(seed), newFixture(t, srv)
		var instances []*graphInstance
		for number := range historyInstances {
			instances = append(instances, shop.instance(f, number, configure))
		}
		var workers sync.WaitGroup
		for i := range uint64(historyWorkers) {
			workers.Go(func() {
				random := rand.New(rand.NewPCG(seed, i))
				for range graphSteps {
					assert.NoError(t, instances[i%historyInstances].step(t.Context(), random))
				}
			})
		}
		workers.Wait()
		require.Equal(t, porcupine.Ok, historyCheck(shop.history))

		var hits int64
		for _, in := range instances {
			top := in.loaders[graphLayers-1].Stats()
			hits += top.LocalHits + top.RedisHits
		}
		assert.Positive(t, hits, "a Loader that caches no built value would pass the check")
	})
}

// Each case takes from a real cache the one thing that carries a change up the graph.
func TestHistoryOfAGraphCanFail(t *testing.T) {
	const leaf, middle, top = 1, graphPerLayer + 1, graphNodes - 1
	untagged := func(c *graphConfig) { c.Tags = func(int, []sighting) []string { return nil } }
	untracked := func(c *graphConfig) {
		load := c.Load
		c.Load = func(ctx context.Context, node int) ([]sighting, error) { return load(cache.Untracked(ctx), node) }
	}
	for name, c := range map[string]struct {
		configure func(*graphConfig)
		method    string
		strict    bool
		want      porcupine.CheckResult
	}{
		"whole":                   {func(*graphConfig) {}, "InvalidateTags", false, porcupine.Ok},
		"no tags":                 {untagged, "InvalidateTags", true, porcupine.Illegal},
		"no dependencies":         {untracked, "Invalidate", false, porcupine.Illegal},
		"no dependencies, Strict": {untracked, "Invalidate", true, porcupine.Illegal},
	} {
		t.Run(name, func(t *testing.T) {
			shop := newGraphShop(1)
			shop.children[top], shop.children[middle] = []int{middle}, []int{leaf}
			in := shop.instance(newFixture(t, redistest.Start(t, redistest.Mini)), 0, c.configure)
			require.NoError(t, in.read(t.Context(), top, false))
			require.NoError(t, in.change(t.Context(), c.method, historyCommit, leaf))
			require.NoError(t, in.read(t.Context(), top, c.strict))
			assert.Equal(t, c.want, historyCheck(shop.history))
		})
	}
}
