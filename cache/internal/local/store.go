package local

import (
	"github.com/maypok86/otter/v2"
)

// itemOverhead is about what an item takes beside its key and value.
const itemOverhead = 200

// Bound limits a store: in bytes if those are given, and else in entries.
type Bound struct {
	Entries int
	Bytes   int64
}

type item interface{ weight() uint32 }

// store is a bounded map from the hash of a key to an item, which holds the key itself.
// Two keys with one hash displace each other.
//
// It is an interface so that otter is compiled once, here. The compiler builds all of a
// generic type again in each package that can reach it through the fields of a struct.
type store interface {
	GetIfPresent(hash uint64) (item, bool)
	Set(hash uint64, it item) (item, bool)
	SetIfAbsent(hash uint64, it item) (item, bool)
	EstimatedSize() int
	InvalidateAll()
	// peek is GetIfPresent without a say in what is evicted.
	peek(hash uint64) item
}

type otterStore struct{ *otter.Cache[uint64, item] }

func (s otterStore) peek(hash uint64) item {
	e, _ := s.GetEntryQuietly(hash)
	return e.Value
}

// newStore sets no expiry, since otter's would read the clock a second time at each hit.
//
//go:noinline
func newStore(bound Bound, onRemoval func(hash uint64, gone item)) (store, error) {
	options := &otter.Options[uint64, item]{MaximumSize: bound.Entries}
	if bound.Bytes > 0 {
		options.MaximumWeight = uint64(bound.Bytes)
		options.Weigher = func(_ uint64, it item) uint32 { return itemOverhead + it.weight() }
	}
	if onRemoval != nil {
		options.OnAtomicDeletion = func(e otter.DeletionEvent[uint64, item]) { onRemoval(e.Key, e.Value) }
	}
	items, err := otter.New(options)
	return otterStore{items}, err
}
