package shape

import (
	"reflect"
	"strings"
	"unsafe"
)

// A textBlock lets the strings of one value share one allocation.
type textBlock []byte

// clone copies s into the block, or by itself if the block has no room.
func (b *textBlock) clone(s string) string {
	start := len(*b)
	if s == "" || len(s) > cap(*b)-start {
		return strings.Clone(s)
	}
	*b = append(*b, s...)
	return unsafe.String(&(*b)[start], len(s))
}

// measuredDepth is how many slices deep textSize looks. A slice may contain itself.
const measuredDepth = 2

// textSize adds up the strings that are quick to find: those of the value at
// base, and of its slices.
func textSize(l *layout, base unsafe.Pointer, depth int) (size int) {
	for i := range l.slots {
		s := &l.slots[i]
		p := unsafe.Add(base, s.offset)
		switch {
		case s.kind == stringSlot:
			size += len(*(*string)(p))
		case s.kind == sliceSlot && depth > 0 && len(s.elem().slots) > 0:
			slice, elem := *(*sliceHeader)(p), s.elem()
			for n := range uintptr(slice.length) {
				size += textSize(elem, unsafe.Add(slice.data, n*elem.typ.Size()), depth-1)
			}
		}
	}
	return size
}

// A listBlock lets the slices of strings in one value share one allocation.
type listBlock []string

// listsFor returns a block for the slices that lie in the value at base itself.
func listsFor(l *layout, base unsafe.Pointer) listBlock {
	size := 0
	for i := range l.slots {
		if s := &l.slots[i]; s.elemKind == reflect.String {
			size += (*sliceHeader)(unsafe.Add(base, s.offset)).length
		}
	}
	return make(listBlock, size)
}

// take returns n strings of the block, or new ones if the block has no room.
func (b *listBlock) take(n int) []string {
	if n > len(*b) {
		return make([]string, n)
	}
	taken := (*b)[:n]
	*b = (*b)[n:]
	return taken
}
