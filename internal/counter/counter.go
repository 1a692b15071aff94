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

// Inc adds one. The address of a stack variable picks the cell: it differs
// between goroutines, and costs less than any other way to tell them apart.
func (c *Striped) Inc() {
	var onStack byte
	const spread = 0x9E3779B97F4A7C15
	c.cells[uint64(uintptr(unsafe.Pointer(&onStack)))*spread>>(64-cellBits)].n.Add(1)
}

// Load returns the count.
func (c *Striped) Load() int64 {
	var total int64
	for i := range c.cells {
		total += c.cells[i].n.Load()
	}
	return total
}
