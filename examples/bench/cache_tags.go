package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/examples/bench/harness"
)

const (
	linksPerEntry = 5   // tags or dependencies
	linkChoices   = 100 // for each of them
	tagsPerCall   = 1_000

	bothMemories harness.Metric = "MB in all"
	redisGrowth  harness.Metric = "MB in Redis"

	linksNote = "Tags and dependencies that no entry has are invalidated between the fill and the hits, so that the log has moved on."
)

func tagRows() []harness.Row {
	return []harness.Row{
		linkedHitRow("local", "tags", openTagged, roomyLocal, localHits(catalogSize, 1)),
		linkedHitRow("local", "dependencies", openDependent, roomyLocal, localHits(catalogSize, 1)),
		linkedHitRow("Redis", "tags", openTagged, noLocal, redisHits(catalogSize)),
		linkedHitRow("Redis", "dependencies", openDependent, noLocal, redisHits(catalogSize)),
		invalidateTagsRow(),
		distinctTagsRow(),
	}
}

// linkedHitRow makes no copies on either side, since they would hide the cost of the links.
func linkedHitRow(level, links string, open cacheOpener, localSize int, work cacheWork) harness.Row {
	sides := []cacheSide{{name: "with them", open: open}, {name: "with none", open: openShared, target: harness.AtMost(1.2)}}
	return harness.Row{
		Name:    fmt.Sprintf("cache: %s hit with %d %s", level, linksPerEntry, links),
		Note:    linksNote,
		Against: harness.Itself,
		Metric:  harness.Time,
		Also:    []harness.Metric{harness.Allocs},
		Sides:   cacheSides(cacheSetup{msgpackCodec, localSize}, sides, work),
	}
}

// linksOf names a product's brand, category and so on, each of which it shares with others.
func linksOf(id int) []string {
	links := make([]string, linksPerEntry)
	for kind := range links {
		links[kind] = fmt.Sprintf("group%d:%d", kind, scatter(id*linksPerEntry+kind, linkChoices))
	}
	return links
}

// unrelated returns names that linksOf never gives.
func unrelated() []string { return productKeys(linkChoices) }

func openTagged(t *harness.Turn, setup cacheSetup, src *source) (reader, error) {
	loader, err := newLoader(t, setup, cache.Config[string, product]{
		Load: src.load, SharedValues: true,
		Tags: func(_ string, p product) []string { return linksOf(p.ID) },
	})
	if err != nil {
		return reader{}, err
	}
	return linkedReader(t, loader, loader.InvalidateTags), nil
}

func openDependent(t *harness.Turn, setup cacheSetup, src *source) (reader, error) {
	client, err := newRueidis(t)
	if err != nil {
		return reader{}, err
	}
	groups, err := startLoader(t, client, cache.Config[string, int]{Name: "groups", LoadMany: keyLengths, TTL: cacheTTL, RedisTimeout: patience})
	if err != nil {
		return reader{}, err
	}
	load := func(ctx context.Context, key string) (product, error) {
		p, err := src.load(ctx, key)
		if err == nil {
			_, err = groups.GetMany(ctx, linksOf(p.ID))
		}
		return p, err
	}
	loader, err := startLoader(t, client, setup.apply(cache.Config[string, product]{Load: load, SharedValues: true}))
	if err != nil {
		return reader{}, err
	}
	return linkedReader(t, loader, groups.Invalidate), nil
}

// linkedReader fails its turn unless invalidating one of an entry's links makes it a miss.
func linkedReader(t *harness.Turn, loader *cache.Loader[string, product], invalidate func(context.Context, ...string) error) reader {
	r := loaderReader(loader)
	r.filled = func() error { return invalidate(t.Context(), unrelated()...) }
	t.Cleanup(func() error {
		before := loader.Stats().Misses
		err := errors.Join(invalidate(t.Context(), linksOf(0)[0]), r.read(productKey(0), 0))
		return errors.Join(err, expect("misses after an invalidation", loader.Stats().Misses-before, 1))
	})
	return r
}

func invalidateTagsRow() harness.Row {
	const tag = "everything"
	tags := func(string, int) []string { return []string{tag} }
	invalidateTag := func(ctx context.Context, l *numberLoader) error { return l.InvalidateTags(ctx, tag) }
	return overAMillionRow("InvalidateTags", overAMillion(tags, invalidateTag))
}

func distinctTagsRow() harness.Row {
	return harness.Row{
		Name:      "cache: memory after distinct tags",
		Note:      "Two instances read 1,000 keys, whose tags are new at each load, while one of them invalidates the distinct tags.",
		Against:   harness.Itself,
		Metric:    bothMemories,
		Also:      []harness.Metric{heapGrowth, redisGrowth},
		MaxRounds: 1,
		Sides: []harness.Side{
			{Name: "10,000,000 tags", Run: memoryAfterTags(10_000_000)},
			{Name: "1,000,000 tags", Run: memoryAfterTags(1_000_000), Target: harness.AtMost(1.1)},
		},
	}
}

// memoryAfterTags yields what the instances and Redis hold after so many tags were invalidated.
func memoryAfterTags(count int) func(*harness.Turn) (harness.Figures, error) {
	return func(t *harness.Turn) (harness.Figures, error) {
		empty, err := readInfo(t.Context(), t.Admin())
		if err != nil {
			return nil, err
		}
		heapBefore := harness.LiveHeap()
		if err := churnTags(t, max(t.Size(count)/tagsPerCall, 1)); err != nil {
			return nil, err
		}
		full, err := readInfo(t.Context(), t.Admin())
		if err != nil {
			return nil, err
		}
		heap := (harness.LiveHeap() - heapBefore) / 1e6
		redis := (full.number("used_memory") - empty.number("used_memory")) / 1e6
		return harness.Figures{bothMemories: heap + redis, heapGrowth: heap, redisGrowth: redis}, nil
	}
}

// churnTags goes through rounds. A value is the round that loaded it, and has some of the
// tags which the next round invalidates. So a read must never give an earlier round.
func churnTags(t *harness.Turn, rounds int) error {
	var round atomic.Int64
	tagsOf := func(round, count int) []string {
		tags := make([]string, count)
		for i := range tags {
			tags[i] = "tag:" + strconv.Itoa(round*tagsPerCall+i)
		}
		return tags
	}
	var instances [2]*numberLoader
	for i := range instances {
		client, err := newRueidis(t)
		if err != nil {
			return err
		}
		instances[i], err = startLoader(t, client, cache.Config[string, int]{
			Load: func(context.Context, string) (int, error) { return int(round.Load()), nil },
			Tags: func(_ string, round int) []string { return tagsOf(round, linksPerEntry) },
			TTL:  cacheTTL, LocalTTL: cacheTTL, RedisTimeout: patience,
		})
		if err != nil {
			return err
		}
	}
	writer, other, keys := instances[0], instances[1], productKeys(1_000)
	for n := 1; n <= rounds; n++ {
		round.Store(int64(n))
		if err := writer.InvalidateTags(t.Context(), tagsOf(n-1, tagsPerCall)...); err != nil {
			return err
		}
		key := keys[n%len(keys)]
		got, err := writer.Get(t.Context(), key)
		if err == nil {
			_, err = other.Get(t.Context(), key)
		}
		if err := errors.Join(err, expect("rounds in a value", int64(got), n)); err != nil {
			return err
		}
	}
	return nil
}
