package cache

import (
	"github.com/maypok86/otter/v2"
)

// private holds the rows that this instance cannot share through Redis: those that
// the codec would change, and those whose key is taken by a release with another
// type of value.
//
// Each row is tied to a witness, an entry that Redis held before the row was loaded
// or that its own fill put there. Every invalidation removes that entry, and no later
// one equals it. So a read that finds the witness still in Redis knows that the row is
// current, exactly as if it had read the row there. Strict reads, stale values and
// expiry therefore work as usual, at one load for each instance.
type private[V any] struct {
	rows *otter.Cache[string, *privateRow] // by id
}

// privateRow has no type parameter, since the compiler would build all of otter
// once more for each type of value that a program caches.
type privateRow struct {
	row        any // a *row[V], or nil if the id has only been contested
	size       uint32
	witness    uint64
	freshUntil int64 // Redis time, Unix milliseconds
}

// newPrivate is bounded like the local level, with which it shares its values. It
// is not turned off with that level, since every read of it has been checked in Redis.
func newPrivate[V any](size int, bytes int64) (private[V], error) {
	options := &otter.Options[string, *privateRow]{MaximumSize: size}
	switch {
	case bytes > 0:
		options.MaximumWeight = uint64(bytes)
		options.Weigher = func(id string, r *privateRow) uint32 { return copyOverhead + uint32(len(id)) + r.size }
	case size < 0:
		options.MaximumSize = defaultLocalSize
	}
	rows, err := otter.New(options)
	return private[V]{rows}, err
}

func (p private[V]) put(id string, r row[V], witness uint64, freshUntil int64) {
	p.rows.Set(id, &privateRow{row: &r, size: r.size, witness: witness, freshUntil: freshUntil})
}

// under returns the id's row if e is its witness, and then changes e to describe that row.
func (p private[V]) under(id string, e *entry) *row[V] {
	r, ok := p.rows.GetIfPresent(id)
	if !ok || r.witness != e.witness() {
		return nil
	}
	own, ok := r.row.(*row[V])
	if ok {
		e.kind, e.freshUntil = own.kind(), min(e.freshUntil, r.freshUntil)
	}
	return own
}

// contested is asked when another release's entry is in the way, and reports whether
// that has happened to the id before. The first time, the entry is replaced, so that
// a new release takes the cache over. After that it is left alone and serves as a
// witness, or the two releases would replace each other's entry at every read.
func (p private[V]) contested(id string) bool {
	_, first := p.rows.SetIfAbsent(id, &privateRow{})
	return !first
}

func (p private[V]) close() { p.rows.InvalidateAll() }
