package cache

import (
	"hash/maphash"
	"math/bits"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"
)

// local is the level in process memory.
//
// A message names a Redis key, which cannot be turned back into a K. So nothing
// is deleted: each id hashes to a counter, and a copy is good only while that
// counter and the epoch stand where they stood before Redis was asked. The same
// check keeps out a reply that was overtaken by an invalidation.
type local[K comparable, V any] struct {
	copies  *otter.Cache[K, *localCopy[V]] // nil when the level is off
	epoch   atomic.Uint32
	trusted atomic.Bool
	closed  atomic.Bool
	stripes []atomic.Uint32
	seed    maphash.Seed
	started time.Time
}

// stamp records what this instance had heard about an id at one moment.
type stamp struct {
	stripe       *atomic.Uint32
	count, epoch uint32
}

// localCopy is an answer, with the conditions under which it can be given again.
type localCopy[V any] struct {
	stamp   stamp
	expires time.Duration // since local.started
	row[V]
	renewAt atomic.Int64 // like expires: when to replace it, if the key is hot
	spelled string
}

// copyOverhead is about what a copy takes beside its key and value.
const copyOverhead = 200

// newLocal returns a level that is bounded in bytes if those are given, and else in entries.
func newLocal[K comparable, V any](size int, bytes int64) (*local[K, V], error) {
	options := &otter.Options[K, *localCopy[V]]{MaximumSize: size}
	if bytes > 0 {
		size = int(min(bytes/copyOverhead, 1<<22))
		options.MaximumWeight = uint64(bytes)
		options.Weigher = func(_ K, c *localCopy[V]) uint32 { return copyOverhead + uint32(len(c.spelled)) + c.size }
	}
	// With two stripes or more to a copy, few copies go with a neighbour.
	stripes := 1 << min(max(bits.Len(uint(max(size, 0)))+1, 14), 22)
	l := &local[K, V]{stripes: make([]atomic.Uint32, stripes), seed: maphash.MakeSeed(), started: time.Now()}
	if size < 0 {
		return l, nil
	}
	// Expiry is checked in current. otter's own would read the clock a second time.
	var err error
	l.copies, err = otter.New(options)
	return l, err
}

// get returns the key's copy if it is current, and the time since l.started.
func (l *local[K, V]) get(key K) (*localCopy[V], time.Duration) {
	if l.copies == nil {
		return nil, 0
	}
	now := time.Since(l.started) // first: later, it would wait for the lookup's cache misses
	if c, ok := l.copies.GetIfPresent(key); ok && now < c.expires && l.unmoved(c.stamp) {
		return c, now
	}
	return nil, now
}

// peek is get without a say in what is evicted.
func (l *local[K, V]) peek(key K) *localCopy[V] {
	if l.copies != nil {
		if e, ok := l.copies.GetEntryQuietly(key); ok && l.current(e.Value) {
			return e.Value
		}
	}
	return nil
}

func (l *local[K, V]) current(c *localCopy[V]) bool {
	return l.unmoved(c.stamp) && time.Since(l.started) < c.expires
}

func (l *local[K, V]) unmoved(s stamp) bool {
	return s.stripe.Load() == s.count && l.epoch.Load() == s.epoch
}

func (l *local[K, V]) put(key K, c *localCopy[V]) {
	// If trust is withdrawn after this check, the epoch moves after it too.
	if l.copies != nil && l.current(c) && l.trusted.Load() && !l.closed.Load() {
		l.copies.Set(key, c)
	}
}

func (l *local[K, V]) stripe(id string) *atomic.Uint32 {
	return &l.stripes[maphash.String(l.seed, id)&uint64(len(l.stripes)-1)]
}

func (l *local[K, V]) stamp(id string) stamp {
	stripe := l.stripe(id)
	return stamp{stripe: stripe, count: stripe.Load(), epoch: l.epoch.Load()}
}

func (l *local[K, V]) outdate(id string) { l.stripe(id).Add(1) }

func (l *local[K, V]) outdateAll() { l.epoch.Add(1) }

// trust says whether copies may be kept. Withdrawing it drops those that were.
func (l *local[K, V]) trust(trusted bool) {
	l.trusted.Store(trusted)
	if !trusted {
		l.outdateAll()
	}
}

func (l *local[K, V]) size() int {
	if l.copies == nil {
		return 0
	}
	return l.copies.EstimatedSize()
}

// close drops the copies for good, and their memory with them.
func (l *local[K, V]) close() {
	l.closed.Store(true)
	l.outdateAll()
	if l.copies != nil {
		l.copies.InvalidateAll()
	}
}
