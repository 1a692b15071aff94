// Package counter counts events on paths where cores must not share a cache line.
package counter

import (
	"sync/atomic"
	"unsafe"
)

const cellBits = 6

// Striped is a counter that is cheap to raise from many goroutines and slower
// to read. The zero value counts from 0.
type Striped struct {
	cells [1 << cellBits]struct {
		n atomic.Int64
		_ [56]byte
	}
}

// Inc adds one.
func (c *Striped) Inc() { c.cells[Stripe(cellBits)].n.Add(1) }

// Stripe returns a number of so many bits that mostly differs between goroutines. It
// comes from the address of a stack variable, the cheapest way to tell them apart.
func Stripe(bits uint) uint64 {
	var onStack byte
	const spread = 0x9E3779B97F4A7C15
	return uint64(uintptr(unsafe.Pointer(&onStack))) * spread >> (64 - bits)
}

// Load returns the count.
func (c *Striped) Load() int64 {
	var total int64
	for i := range c.cells {
		total += c.cells[i].n.Load()
	}
	return total
}
