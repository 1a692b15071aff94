package local

import (
	"math/bits"
	"sync/atomic"
)

const (
	// slotsPerCopy keeps about one copy in ten from sharing a slot with another.
	slotsPerCopy = 4
	maxSlots     = 1 << 24
)

// front is a shortcut to the copies in the store: a table in which a hash has one slot.
// A hit there saves the store's lookup and bookkeeping, which is half of its time.
// The store still decides what stays. A copy that is not in the front is found there.
type front struct {
	slots atomic.Pointer[[]atomic.Pointer[Header]]
}

func (f *front) slot(hash uint64) *atomic.Pointer[Header] {
	slots := *f.slots.Load()
	// An integer key is its own hash, and IDs may all end alike.
	return &slots[(hash*0x9E3779B97F4A7C15>>40)&uint64(len(slots)-1)]
}

// fit makes room for so many copies. A new table starts empty, and hits fill it again.
func (f *front) fit(copies int) {
	wanted := min(copies*slotsPerCopy, maxSlots)
	if len(*f.slots.Load()) < wanted {
		f.reset(1 << bits.Len(uint(wanted-1)))
	}
}

func (f *front) reset(size int) { f.slots.Store(new(make([]atomic.Pointer[Header], size))) }

// offer puts a copy into its slot. The copy may have left the store since it was found
// there. Either drop then sees it in the slot, or offer sees that it is gone.
func offer(slot *atomic.Pointer[Header], c *Header) {
	slot.Store(c)
	if c.gone.Load() {
		slot.CompareAndSwap(c, nil)
	}
}

// drop lets go of a copy that has left the store.
func (f *front) drop(hash uint64, gone item) {
	if c, ok := gone.(interface{ header() *Header }); ok {
		c.header().gone.Store(true)
		f.slot(hash).CompareAndSwap(c.header(), nil)
	}
}
