// Package generation keeps the log that says which of a cache's entries still count.
//
// The log is one key, and each instance mirrors it. An entry carries a mark: the log's
// era and position as its instance knew them before the load began. Clear begins a new
// era and raises the floor, which makes every entry a miss at once, on any shard.
//
// The log also records invalidated tags, and keys that other entries may be built on.
// Those entries lie in any slot, so nothing is deleted: their readers search the records.
//
// A log that is missing, or has gone back, begins a new era too. So forgetting it may
// cost loads, and never brings an entry back.
package generation

import (
	"context"
	_ "embed"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shopcache/shopcache/cache/internal/basis"
	"github.com/shopcache/shopcache/cache/internal/entry"
	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/pipeline"
)

//go:embed log.lua
var source string

var script = command.NewScript(source)

// Log is one instance's mirror of a cache's log.
type Log struct {
	pipe    *pipeline.Pipeline
	keys    []string
	channel string
	cache   basis.Cache
	latest  atomic.Pointer[View]
	doubts  atomic.Uint64
	used    atomic.Bool

	mu              sync.Mutex
	serial, adopted uint64   // of the last reading to begin, and of latest
	seen            int64    // the highest position that Redis has shown
	shared          *Reading // the last to begin
}

// moment is when a reading began.
type moment struct{ serial, doubts, openings, news uint64 }

// New returns the mirror of a cache's log. It reads nothing yet.
func New(pipe *pipeline.Pipeline, keys entry.Keyspace) *Log {
	return &Log{pipe: pipe, keys: []string{keys.Log()}, channel: keys.Channel(), cache: basis.CacheOf(keys.Prefix())}
}

// KeepApart is for a log on a Redis that this process reads nothing from, such as another
// region's. Its news then ends no copy here. It must come before any other use.
func (l *Log) KeepApart() { l.cache = basis.CacheOf(l.Key()) }

// Key returns the log's key.
func (l *Log) Key() string { return l.keys[0] }

// Doubt says that the log may have changed. It must come before the instance drops its copies.
func (l *Log) Doubt() { l.doubts.Add(1) }

// Current returns the mirror, or nil if the log must be read first.
func (l *Log) Current() *View {
	if !l.used.Load() {
		l.used.Store(true)
	}
	if v := l.latest.Load(); v != nil && l.holds(v.asked) {
		return v
	}
	return nil
}

// Latest returns the last view, however doubtful, or nil.
func (l *Log) Latest() *View { return l.latest.Load() }

func (l *Log) holds(m moment) bool {
	return m.doubts == l.doubts.Load() && m.openings == l.pipe.Openings()
}

// Steady reports whether no roll call has ended since the view was asked for. One may
// end with a Clear, and the entries that it lets through may have come back from the dead.
func (l *Log) Steady(v *View) bool { return v.asked.openings == l.pipe.Openings() }

// Used reports whether the mirror was consulted since the last call.
func (l *Log) Used() bool { return l.used.Swap(false) }

// Reading is a look at the log that is on its way. Many may wait for it.
type Reading struct {
	log   *Log
	call  pipeline.Call
	asked moment
	began time.Time
	ended atomic.Bool

	once sync.Once
	view *View
	err  error
}

// Read returns a reading that sees every Clear which has returned. It does not block.
// One that has yet to leave will do, so a batch of commands needs only one.
func (l *Log) Read() *Reading {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.shared == nil || !l.holds(l.shared.asked) || !l.shared.call.Waiting() {
		l.shared = l.begin()
	}
	return l.shared
}

// Mirror is Read for those who found no Current view. One that has left will do too.
func (l *Log) Mirror() *Reading {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.shared == nil || l.shared.ended.Load() || !l.holds(l.shared.asked) {
		l.shared = l.begin()
	}
	return l.shared
}

// ReadAfter returns a reading that began after the time, so that many checks can share one.
func (l *Log) ReadAfter(t time.Time) *Reading {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.shared == nil || !l.holds(l.shared.asked) || !l.shared.began.After(t) && !l.shared.call.Waiting() {
		l.shared = l.begin()
	}
	return l.shared
}

func (l *Log) begin() *Reading { return l.start(l.command()) }

func (l *Log) start(c command.Command) *Reading {
	l.serial++
	r := &Reading{log: l, asked: moment{l.serial, l.doubts.Load(), l.pipe.Openings(), basis.Now()}, began: time.Now()}
	r.call = l.pipe.Start(c)
	return r
}

func newName() string { return strconv.FormatUint(rand.Uint64()>>13, 36) }

// Await is Wait that gives up when ctx ends.
func (r *Reading) Await(ctx context.Context) (*View, error) {
	if !r.Ready(ctx) {
		return nil, ctx.Err()
	}
	return r.Wait()
}

// Ready waits for the reply, or returns false when ctx ends first.
func (r *Reading) Ready(ctx context.Context) bool { return r.call.Ready(ctx) }

// Wait returns what the reading found, within the pipeline's timeout, and brings the mirror up to it.
func (r *Reading) Wait() (*View, error) {
	r.once.Do(func() {
		defer r.ended.Store(true)
		var hashes []uint64
		r.view, hashes, r.err = parseView(r.call.Wait(context.Background()), r.asked)
		if r.err == nil {
			r.log.adopt(r.view, hashes)
		}
	})
	return r.view, r.err
}

// adopt keeps the view that was asked for last, since replies arrive in any order.
func (l *Log) adopt(v *View, hashes []uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	before, last := l.latest.Load(), v.asked.serial > l.adopted
	same := before != nil && before.series == v.series
	if same {
		v.records = before.records
	} else {
		v.records = &records{cache: l.cache}
	}
	v.records.take(hashes, v.count, true)

	// Commands can also run in another order than they were asked for. Unless it is
	// plain which of two differing replies is the later, only a third can tell.
	if before != nil && (!same || v.watched != before.watched) {
		plain := last && (v.position > before.position || same && before.watched == 0)
		if !plain {
			l.Doubt()
		}
	}
	l.seen = max(l.seen, v.position)
	if !last {
		return
	}
	l.adopted = v.asked.serial
	l.latest.Store(v)
	if before != nil && (!same || before.watched != 0 && before.watched != v.watched) {
		l.cache.OutdateAll()
	}
}
