package basis

import (
	"sync"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"
)

// news is what this process has heard of invalidations, in all caches. Copies in memory
// go by it and not by the logs, so that they also obey what Redis has not been told yet.
//
// Each name hashes to a cell, which holds the tick of the last news of it. Names that
// share a cell cost each other a read of Redis, where the log tells them apart.
var news struct {
	clock atomic.Uint64
	_     [120]byte // every hit reads the clock, so it has its cache lines to itself

	mu     sync.Mutex
	names  [1 << 18]atomic.Uint64
	caches [1 << 12]struct{ all, any atomic.Uint64 }
}

// Hash stands for a name in the logs, where it has 48 bits.
func Hash(name string) uint64 { return xxhash.Sum64String(name) >> 16 }

// Cache is a cache's place in the news.
type Cache uint64

// CacheOf returns that of the cache whose ids have this start.
func CacheOf(start string) Cache { return Cache(xxhash.Sum64String(start)) }

func (c Cache) name(hash uint64) *atomic.Uint64 {
	return &news.names[(uint64(c)^hash)%uint64(len(news.names))]
}

func (c Cache) all() *atomic.Uint64 { return &news.caches[c%Cache(len(news.caches))].all }
func (c Cache) any() *atomic.Uint64 { return &news.caches[c%Cache(len(news.caches))].any }

// Now returns the tick of the last news.
func Now() uint64 { return news.clock.Load() }

// Outdate ends the watches on the name with that hash.
func (c Cache) Outdate(hash uint64) { c.announce(c.name(hash)) }

// OutdateAll ends all watches on the cache.
func (c Cache) OutdateAll() { c.announce(c.all()) }

// OutdatedSince reports whether OutdateAll was called after the tick.
func (c Cache) OutdatedSince(tick uint64) bool { return c.all().Load() > tick }

// announce moves the clock last, so that whoever has seen a tick sees its cells too.
func (c Cache) announce(cell *atomic.Uint64) {
	news.mu.Lock()
	defer news.mu.Unlock()
	tick := news.clock.Load() + 1
	cell.Store(tick)
	c.any().Store(tick)
	news.clock.Store(tick)
}

// Watch tells whether there has been news of a basis. A nil one never has any.
type Watch struct {
	since uint64
	cells []*atomic.Uint64
	room  [6]*atomic.Uint64
}

// Watch looks out for news after the tick.
func (b Basis) Watch(since uint64) *Watch {
	if b == nil {
		return nil
	}
	w := &Watch{since: since}
	w.cells = w.room[:0]
	for _, g := range b {
		cache := CacheOf(g.Cache)
		if len(g.Names) == 0 {
			w.cells = append(w.cells, cache.any())
			continue
		}
		w.cells = append(w.cells, cache.all())
		for _, name := range g.Names {
			w.cells = append(w.cells, cache.name(Hash(name)))
		}
	}
	return w
}

// Quiet reports whether there has been no news.
func (w *Watch) Quiet() bool {
	if w == nil {
		return true
	}
	for _, cell := range w.cells {
		if cell.Load() > w.since {
			return false
		}
	}
	return true
}

// Size returns about how many bytes the watch takes.
func (w *Watch) Size() uint32 {
	if w == nil {
		return 0
	}
	return 32 + 8*uint32(cap(w.cells))
}
