package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/examples/bench/harness"
)

const (
	cacheGoroutines = 64
	largestBatch    = 100_000

	// A local level that fits the catalog with room to spare, so that no side's
	// eviction policy turns a hit into a miss; and the Loader's default.
	roomyLocal   = 2 * catalogSize
	defaultLocal = 10_000

	heapGrowth harness.Metric = "MB of heap"

	sharedNote = "A local hit is measured with `SharedValues`, since otter and sturdyc make no copy, " +
		"except in the row with a private copy."
)

type cacheWork func(*harness.Turn, reader, *source) (harness.Figures, error)

// A cacheSide is a side before a row gives it work.
type cacheSide struct {
	name   string
	open   cacheOpener
	target harness.Bound
}

var shopcacheSide = cacheSide{name: "shopcache", open: openShopcache}

func pipelinedSide(target float64) cacheSide {
	return cacheSide{name: "go-redis/cache, AutoPipeline", open: openPipelinedGoRedisCache, target: harness.AtLeast(target)}
}

func cacheRows() []harness.Row {
	return []harness.Row{
		localHitRow("1 goroutine", catalogSize, 1),
		localHitRow("100,000 keys, 1 goroutine", 10*catalogSize, 1),
		localHitRow("all cores", catalogSize, runtime.GOMAXPROCS(0)),
		privateCopyRow(),
		redisHitRow(jsonCodec, 1.1),
		redisHitRow(msgpackCodec, 1.25),
		coldFillRow("local level on", cacheSetup{jsonCodec, defaultLocal}),
		coldFillRow("local level on", cacheSetup{msgpackCodec, defaultLocal}),
		coldFillRow("local level off", cacheSetup{jsonCodec, noLocal}),
		coldFillRow("local level off", cacheSetup{msgpackCodec, noLocal}),
		missingKeysRow(),
		getManyRow("cold", false),
		getManyRow("from Redis", true),
		clearRow(),
	}
}

// cacheSides gives every side the same setup and the same work, on a source of its own.
func cacheSides(setup cacheSetup, sides []cacheSide, work cacheWork) []harness.Side {
	working := make([]harness.Side, len(sides))
	for i, side := range sides {
		working[i] = harness.Side{Name: side.name, Target: side.target, Run: func(t *harness.Turn) (harness.Figures, error) {
			src := new(source)
			r, err := side.open(t, setup, src)
			if err != nil {
				return nil, err
			}
			return work(t, r, src)
		}}
	}
	return working
}

// fillCatalog reads so many keys once. It returns how many there are, and an
// operation that reads them again in a scattered order.
func fillCatalog(t *harness.Turn, r reader, size int) (count int, reread func(n int) error, err error) {
	keys := productKeys(t.Size(size))
	err = t.Each(len(keys), cacheGoroutines, func(id int) error { return r.read(keys[id], id) })
	if err == nil && r.filled != nil {
		err = r.filled()
	}
	return len(keys), func(n int) error {
		id := scatter(n, len(keys))
		return r.read(keys[id], id)
	}, err
}

// scatter spreads successive n evenly from 0 to size-1, in two multiplications.
func scatter(n, size int) int {
	const goldenRatio = 0x9E3779B97F4A7C15 // its fractional part, times 2^64
	return int((uint64(n) * goldenRatio >> 32) * uint64(size) >> 32)
}

func localHitRow(label string, keys, goroutines int) harness.Row {
	sides := []cacheSide{
		{name: "shopcache", open: openShared},
		{name: "otter with expiry", open: openOtter, target: harness.AtMost(1.1)},
		{name: "sturdyc", open: openSturdyc},
	}
	return harness.Row{
		Name:   "cache: local hit, " + label,
		Note:   sharedNote,
		Metric: harness.Time,
		Also:   []harness.Metric{harness.Allocs},
		// Not quite zero, because background goroutines count too.
		Limits: map[harness.Metric]harness.Bound{harness.Allocs: harness.AtMost(0.01)},
		Sides:  cacheSides(cacheSetup{msgpackCodec, 2 * keys}, sides, localHits(keys, goroutines)),
	}
}

// privateCopyRow is the default local hit, beside the peer that also gives each caller its own value.
func privateCopyRow() harness.Row {
	sides := []cacheSide{shopcacheSide, {name: "go-redis/cache", open: openGoRedisCache, target: harness.AtLeast(5)}}
	return harness.Row{
		Name:   "cache: local hit with a private copy, 1 goroutine",
		Metric: harness.Rate,
		Also:   []harness.Metric{harness.Allocs},
		Sides:  cacheSides(cacheSetup{msgpackCodec, roomyLocal}, sides, localHits(catalogSize, 1)),
	}
}

// localHits times reads of keys that are all in process memory.
func localHits(keys, goroutines int) cacheWork {
	return func(t *harness.Turn, r reader, src *source) (harness.Figures, error) {
		count, reread, err := fillCatalog(t, r, keys)
		if err != nil {
			return nil, err
		}
		// With Redis empty, anything but a peer's local hit shows as a load. A Loader
		// counts its hits, and would answer the wipe by dropping its copies.
		if r.stats == nil {
			if err := t.FlushRedis(); err != nil {
				return nil, err
			}
		}
		figures, calls, err := t.Drive(harness.Load{Goroutines: goroutines, Op: reread})
		if err == nil && r.stats != nil {
			err = expect("local hits", r.stats().LocalHits, calls)
		}
		return figures, errors.Join(err, expect("loads", src.reads.Load(), count))
	}
}

func redisHitRow(c codec, target float64) harness.Row {
	sides := []cacheSide{
		shopcacheSide,
		{name: "go-redis/cache", open: openGoRedisCache, target: harness.AtLeast(target)},
		pipelinedSide(1.1),
		{name: "raw GET on rueidis, not decoded", open: openRawGet},
	}
	return throughputRow(fmt.Sprintf("cache: Redis hit, %s, %d goroutines", c.name, cacheGoroutines),
		cacheSides(cacheSetup{c, noLocal}, sides, redisHits(catalogSize)))
}

// redisHits times reads of keys that are all in Redis.
func redisHits(keys int) cacheWork {
	return func(t *harness.Turn, r reader, src *source) (harness.Figures, error) {
		count, reread, err := fillCatalog(t, r, keys)
		if err != nil {
			return nil, err
		}
		figures, calls, err := t.Drive(harness.Load{Goroutines: cacheGoroutines, Latency: true, Op: reread})
		if err == nil && r.stats != nil {
			err = expect("Redis hits", r.stats().RedisHits, calls)
		}
		return figures, errors.Join(err, expect("loads", src.reads.Load(), count))
	}
}

func coldFillRow(label string, setup cacheSetup) harness.Row {
	target := harness.AtLeast(1.25)
	sides := []cacheSide{shopcacheSide, {name: "go-redis/cache", open: openGoRedisCache, target: target}, pipelinedSide(1)}
	if setup.localSize != noLocal {
		sides = append(sides, cacheSide{name: "rueidisaside", open: openRueidisaside, target: target})
	}
	work := func(t *harness.Turn, r reader, src *source) (harness.Figures, error) {
		figures, calls, err := t.Drive(harness.Load{
			Goroutines: cacheGoroutines,
			Latency:    true,
			Op:         func(id int) error { return r.read(productKey(id), id) },
		})
		if err == nil && r.stats != nil {
			err = expect("misses", r.stats().Misses, calls)
		}
		if err != nil {
			return nil, err
		}
		return figures, errors.Join(expect("loads", src.reads.Load(), calls), expectStored(t, calls))
	}
	return throughputRow(fmt.Sprintf("cache: cold fill, %s, %s, %d goroutines", setup.codec.name, label, cacheGoroutines),
		cacheSides(setup, sides, work))
}

// expectStored checks that fills reached Redis. A cache that fails to store a
// value still returns it, and would only look faster.
func expectStored(t *harness.Turn, want int) error {
	const countProducts = `return #redis.call('KEYS', ARGV[1])`
	admin := t.Admin()
	command := admin.B().Eval().Script(countProducts).Numkeys(0).Arg("*" + keyPrefix + "*").Build()
	stored, err := admin.Do(t.Context(), command).AsInt64()
	if err != nil {
		return fmt.Errorf("count the products in Redis: %w", err)
	}
	return expect("products in Redis", stored, want)
}

func missingKeysRow() harness.Row {
	return harness.Row{
		Name:      "cache: heap after distinct missing keys",
		Against:   harness.Itself,
		Metric:    heapGrowth,
		MaxRounds: 1,
		Sides: []harness.Side{
			{Name: "1,000,000 keys", Run: heapAfterMissing(1_000_000)},
			{Name: "100,000 keys", Run: heapAfterMissing(100_000), Target: harness.AtMost(1.1)},
		},
	}
}

// heapAfterMissing yields the heap that a Loader and its client hold after
// reading keys that do not exist.
func heapAfterMissing(keys int) func(*harness.Turn) (harness.Figures, error) {
	return func(t *harness.Turn) (harness.Figures, error) {
		before := harness.LiveHeap()
		src := new(source)
		r, err := openShopcache(t, cacheSetup{jsonCodec, defaultLocal}, src)
		if err != nil {
			return nil, err
		}
		count := t.Size(keys)
		err = t.Each(count, cacheGoroutines, func(n int) error {
			id := -1 - n
			if err := r.read(productKey(id), id); !errors.Is(err, cache.ErrNotFound) {
				return errors.Join(fmt.Errorf("product %d was not reported missing", id), err)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
		return harness.Figures{heapGrowth: (harness.LiveHeap() - before) / 1e6}, expect("loads", src.reads.Load(), count)
	}
}

func getManyRow(label string, warm bool) harness.Row {
	flat := harness.AtMost(1.5)
	return harness.Row{
		Name:      "cache: GetMany " + label + ", per key",
		Against:   harness.Itself,
		Metric:    harness.Time,
		Also:      []harness.Metric{harness.Allocs},
		MaxRounds: 3,
		Sides: []harness.Side{
			{Name: "100,000 keys a call", Run: getMany(largestBatch, warm)},
			{Name: "10,000 keys a call", Run: getMany(10_000, warm), Target: flat},
			{Name: "1,000 keys a call", Run: getMany(1_000, warm), Target: flat},
		},
	}
}

// getMany reads the same keys whatever the batch size. The local level is off,
// or it would hold the whole of a small batch and little of a large one.
func getMany(batchSize int, warm bool) func(*harness.Turn) (harness.Figures, error) {
	return func(t *harness.Turn) (harness.Figures, error) {
		src := new(source)
		loader, err := newLoader(t, cacheSetup{jsonCodec, noLocal}, cache.Config[string, product]{LoadMany: src.loadMany})
		if err != nil {
			return nil, err
		}
		keys := productKeys(t.Size(largestBatch))
		warmUp, hits := keys[:t.Size(1_000)], 0
		if warm {
			warmUp, hits = keys, len(keys)
		}
		if err := readBatches(loader, warmUp, t.Size(batchSize)); err != nil {
			return nil, err
		}
		if !warm {
			if err := loader.Invalidate(t.Context(), warmUp...); err != nil {
				return nil, err
			}
		}
		figures, err := t.Measure(func() (int, error) { return len(keys), readBatches(loader, keys, t.Size(batchSize)) })
		if err != nil {
			return nil, err
		}
		return figures, errors.Join(
			expect("Redis hits", loader.Stats().RedisHits, hits),
			expect("loaded keys", src.reads.Load(), len(warmUp)+len(keys)-hits),
			expectStored(t, len(keys)))
	}
}

// readBatches reads and checks keys, which are those of the products from 0 on.
func readBatches(loader *cache.Loader[string, product], keys []string, batchSize int) error {
	id := 0
	for batch := range slices.Chunk(keys, batchSize) {
		products, err := loader.GetMany(context.Background(), batch)
		for _, key := range batch {
			p := products[key]
			if err := p.check(id, err); err != nil {
				return err
			}
			id++
		}
	}
	return nil
}
