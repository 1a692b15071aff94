package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"

	"github.com/shopcache/shopcache/bloom"
	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/examples/bench/harness"
	"github.com/shopcache/shopcache/hotkey"
)

const (
	pageGoroutines = 16
	// pageFills is a count and not a time, since Redis keeps every page.
	pageFills = 2_000

	storedBytes harness.Metric = "B in Redis"

	pageNote = "The 100 KB page is generated HTML: a template, product cards with random image names, and reviews " +
		"whose words follow a Zipf distribution. It is stored with `cache.Raw`, with the local level off. " +
		"On loopback, compression saves no network time."
)

// featureRows show what the Loader's options cost.
func featureRows() []harness.Row {
	size := compressionRow("size", storedBytes, weighPages)
	size.MaxRounds = 1
	return []harness.Row{
		attachedRow("10,000 keys, 1 goroutine", catalogSize, 1),
		attachedRow("one key, 1 goroutine", 1, 1),
		attachedRow("one key, all cores", 1, runtime.GOMAXPROCS(0)),
		size,
		compressionRow("Redis hit", harness.Rate, hitPages),
		compressionRow("cold fill", harness.Rate, fillPages),
	}
}

func attachedRow(label string, keys, goroutines int) harness.Row {
	sides := []cacheSide{
		{name: "with both", open: openAttached},
		{name: "bare", open: openShared, target: harness.AtMost(1.6)},
	}
	return harness.Row{
		Name:    "cache: local hit with a Filter and HotKeys, " + label,
		Against: harness.Itself,
		Metric:  harness.Time,
		Also:    []harness.Metric{harness.Allocs},
		Sides:   cacheSides(cacheSetup{msgpackCodec, roomyLocal}, sides, localHits(keys, goroutines)),
	}
}

// openAttached shares the filter and the detector through Redis, as a fleet would.
func openAttached(t *harness.Turn, setup cacheSetup, src *source) (reader, error) {
	client, err := newRueidis(t)
	if err != nil {
		return reader{}, err
	}
	filter, err := buildFilter(t, client, catalogSize, productKey)
	if err != nil {
		return reader{}, err
	}
	detector, err := hotkey.New(client, hotkey.Config{Name: "bench"})
	if err != nil {
		return reader{}, err
	}
	t.Cleanup(detector.Close)
	// A copy would hide the cost of the filter and the detector.
	cfg := cache.Config[string, product]{Load: src.load, SharedValues: true, Filter: filter, HotKeys: detector}
	loader, err := newLoader(t, setup, cfg)
	if err != nil {
		return reader{}, err
	}
	t.Cleanup(func() error {
		return waitUntil("the Detector counted a key", func() (bool, error) { return len(detector.Top(1)) == 1, nil })
	})
	return loaderReader(loader), checkFiltered(t, loader, filter, src)
}

// checkFiltered shows that the Loader asks the filter.
func checkFiltered(t *harness.Turn, loader *cache.Loader[string, product], filter *bloom.Filter, src *source) error {
	absent := catalogSize
	for filter.MayContain(t.Context(), productKey(absent)) {
		absent++
	}
	if _, err := loader.Get(t.Context(), productKey(absent)); !errors.Is(err, cache.ErrNotFound) {
		return errors.Join(errors.New("the filter let an absent key through"), err)
	}
	return expect("loads", src.reads.Load(), 0)
}

// A pageCache holds rendered pages. Product n has page n modulo their number.
type pageCache struct {
	*cache.Loader[string, string]
	pages []string
}

type pageWork func(*harness.Turn, pageCache) (harness.Figures, error)

func compressionRow(label string, metric harness.Metric, work pageWork) harness.Row {
	side := func(name string, compressAbove int) harness.Side {
		return harness.Side{Name: name, Run: func(t *harness.Turn) (harness.Figures, error) {
			c, err := openPages(t, compressAbove)
			if err != nil {
				return nil, err
			}
			return work(t, c)
		}}
	}
	return harness.Row{
		Name:    "cache: 100 KB page, " + label,
		Note:    pageNote,
		Against: harness.Itself,
		Metric:  metric,
		Sides:   []harness.Side{side("compressed", 0), side("not compressed", -1)},
	}
}

// openPages returns a cache that holds each page once.
func openPages(t *harness.Turn, compressAbove int) (pageCache, error) {
	client, err := newRueidis(t)
	if err != nil {
		return pageCache{}, err
	}
	c := pageCache{pages: make([]string, t.Size(100))}
	for id := range c.pages {
		c.pages[id] = renderPage(id)
	}
	src := new(source)
	c.Loader, err = startLoader(t, client, cache.Config[string, string]{
		Load: func(ctx context.Context, key string) (string, error) {
			p, err := src.load(ctx, key)
			return c.pages[p.ID%len(c.pages)], err
		},
		Codec: cache.Raw[string]{}, CompressAbove: compressAbove, LocalSize: noLocal, RedisTimeout: patience,
	})
	if err != nil {
		return pageCache{}, err
	}
	if err := t.Each(len(c.pages), pageGoroutines, c.read); err != nil {
		return pageCache{}, err
	}
	entry, err := c.Inspect(t.Context(), productKey(0))
	if err == nil && (!entry.InRedis || entry.Compressed != (compressAbove >= 0)) {
		err = fmt.Errorf("with CompressAbove %d a page is stored as %+v", compressAbove, entry)
	}
	return c, err
}

func (c pageCache) read(id int) error {
	page, err := c.Get(context.Background(), productKey(id))
	if err == nil && page != c.pages[id%len(c.pages)] {
		err = fmt.Errorf("page %d came back changed", id)
	}
	return err
}

func weighPages(t *harness.Turn, c pageCache) (harness.Figures, error) {
	var total int
	for id := range c.pages {
		entry, err := c.Inspect(t.Context(), productKey(id))
		if err != nil {
			return nil, err
		}
		total += entry.Size
	}
	return harness.Figures{storedBytes: float64(total) / float64(len(c.pages))}, nil
}

func hitPages(t *harness.Turn, c pageCache) (harness.Figures, error) {
	figures, calls, err := t.Drive(harness.Load{Goroutines: pageGoroutines, Op: func(n int) error {
		return c.read(scatter(n, len(c.pages)))
	}})
	if err != nil {
		return nil, err
	}
	return figures, expect("Redis hits", c.Stats().RedisHits, calls)
}

func fillPages(t *harness.Turn, c pageCache) (harness.Figures, error) {
	fills := t.Size(pageFills)
	figures, err := t.Measure(func() (int, error) {
		return fills, t.Each(fills, pageGoroutines, func(n int) error { return c.read(len(c.pages) + n) })
	})
	if err != nil {
		return nil, err
	}
	return figures, expectStored(t, len(c.pages)+fills)
}
