package local

import (
	"hash/maphash"
	"reflect"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/shopcache/shopcache/cache/internal/basis"
	"github.com/shopcache/shopcache/cache/internal/entry"
)

// Header is the part of a copy that has no type parameter.
type Header struct {
	Spelled string       // the key, as the application spelled it
	RenewAt atomic.Int64 // as in Terms; a reader that starts a renewal puts it off
	stamp   Stamp
	Expires time.Duration
	watch   *basis.Watch
	quietAt atomic.Uint64 // the tick of the news at which the watch was last found quiet
	size    uint32
	told    atomic.Uint32 // hits that the store has heard of, up to fullyTold
	gone    atomic.Bool   // it has left the store
	Found   bool
}

func (h *Header) header() *Header { return h }

func (h *Header) weight() uint32 { return uint32(len(h.Spelled)) + h.size + h.watch.Size() }

// stands reports whether there has been no news of what the row was built on.
// While there is no news at all, that takes one comparison.
func (h *Header) stands() bool { return h.quietAt.Load() == basis.Now() || h.lookAgain() }

func (h *Header) lookAgain() bool {
	now := basis.Now()
	if !h.watch.Quiet() {
		return false
	}
	h.quietAt.Store(now)
	return true
}

// Copy is a row in memory. It is one allocation, so that a hit follows one pointer.
type Copy[K comparable, V any] struct {
	Header
	key   K
	Value V
}

// Copies is a Memory under the application's types. All users of one Memory have the same.
type Copies[K comparable, V any] struct {
	*Memory
	wordKeys bool // K is an integer of 64 bits
	textKeys bool // K is a string
}

// NewCopies returns the typed view of a Memory.
func NewCopies[K comparable, V any](m *Memory) Copies[K, V] {
	zero := reflect.Zero(reflect.TypeFor[K]())
	wordKeys := (zero.CanInt() || zero.CanUint()) && zero.Type().Size() == 8
	return Copies[K, V]{Memory: m, wordKeys: wordKeys, textKeys: zero.Kind() == reflect.String}
}

// hash lets the commonest keys stand for themselves, since the store hashes once more.
func (m Copies[K, V]) hash(key K) uint64 {
	if m.wordKeys {
		return *(*uint64)(unsafe.Pointer(&key))
	}
	return maphash.Comparable(m.seed, key)
}

// Get returns the key's copy if it is valid, or nil, and the time.
func (m Copies[K, V]) Get(key K) (*Copy[K, V], time.Duration) {
	if m.copies == nil {
		return nil, 0
	}
	now := m.Now() // first: later, it would wait for the lookup's cache misses
	hash := m.hash(key)
	slot := m.front.slot(hash)
	// The Header is a Copy's first field, and only this type puts one there.
	c := (*Copy[K, V])(unsafe.Pointer(slot.Load()))
	if c != nil && c.key == key && now < c.Expires && m.unmoved(c.stamp) && !sampled(now) && (c.watch == nil || c.stands()) {
		return c, now
	}

	it, _ := m.copies.GetIfPresent(hash)
	found, ok := it.(*Copy[K, V])
	if !ok || found.key != key || now >= found.Expires || !m.unmoved(found.stamp) || found.watch != nil && !found.stands() {
		if c != nil && c.key == key {
			slot.CompareAndSwap(&c.Header, nil)
		}
		return nil, now
	}
	// Two keys that share a slot must not take it from each other at every hit.
	switch {
	case found.told.Load() < fullyTold:
		found.told.Add(1)
	case c == nil || c != found && (c.key == key || sampled(now)):
		offer(slot, &found.Header)
	}
	return found, now
}

// The store evicts by how often it has seen a key, and counts up to 15. So a copy's first
// hits all go through the store, and after that enough of them to keep it known as popular.
const fullyTold = 8

// sampled picks one moment in sixteen.
func sampled(now time.Duration) bool { return uint64(now)*0x9E3779B97F4A7C15>>60 == 0 }

// Peek is Get without a say in what is evicted.
func (m Copies[K, V]) Peek(key K) *Copy[K, V] {
	if m.copies == nil {
		return nil
	}
	c, ok := m.copies.peek(m.hash(key)).(*Copy[K, V])
	if ok && c.key == key && m.Valid(Terms{Stamp: c.stamp, Expires: c.Expires, Watch: c.watch}) {
		return c
	}
	return nil
}

// Put keeps a row under a key, which is a K, unless its terms have ended already.
func (m Copies[K, V]) Put(key any, spelled string, row entry.Row, t Terms) {
	if !m.admits(t) {
		return
	}
	typed, _ := key.(K)
	c := m.newCopy(typed, spelled)
	c.stamp, c.Expires, c.watch = t.Stamp, t.Expires, t.Watch
	c.size, c.Found = row.Size, row.Found
	c.RenewAt.Store(int64(t.RenewAt))
	c.Value, _ = row.Value.(V)
	m.copies.Set(m.hash(c.key), c)
	m.front.fit(m.copies.EstimatedSize())
}

// shortKey has room for a UUID.
const shortKey = 40

// newCopy puts the bytes of a short string key into the copy's own allocation. Every hit
// compares them, and would otherwise wait for one more line of memory.
func (m Copies[K, V]) newCopy(key K, spelled string) *Copy[K, V] {
	if !m.textKeys || len(spelled) > shortKey || *(*string)(unsafe.Pointer(&key)) != spelled {
		return &Copy[K, V]{Header: Header{Spelled: spelled}, key: key}
	}
	both := new(struct {
		text [shortKey]byte
		Copy[K, V]
	})
	both.Spelled = unsafe.String(&both.text[0], copy(both.text[:], spelled))
	*(*string)(unsafe.Pointer(&both.key)) = both.Spelled
	return &both.Copy
}
