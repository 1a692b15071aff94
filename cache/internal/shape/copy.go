package shape

import (
	"reflect"
	"sync"
	"unsafe"
)

// Copier returns a function that makes a deep copy, unexported fields included,
// or nil if an assignment of T shares nothing that can change.
//
// Cycles and pointers to one target keep their form, and mutexes come unlocked.
// The copy shares strings, funcs, channels, errors held in interfaces, resources
// such as a *sql.DB, and the insides of time.Time, reflect.Type, unique.Handle
// and their like.
func Copier[T any]() func(T) T { return copier[T](references) }

// Keeper is like Copier, but copies the bytes of strings too. It is for a value
// that a caller hands in, whose strings may lie over a buffer that is reused.
func Keeper[T any]() func(T) T { return copier[T](references | texts) }

// Detacher returns a function whose result is == its argument and shares no
// string bytes with it, or nil if K cannot hold a string. A pointer in a key is
// compared by address, so it is kept and not followed.
func Detacher[K comparable]() func(K) K { return copier[K](texts) }

func copier[T any](r reach) func(T) T {
	l := layoutOf(reflect.TypeFor[T](), r)
	if len(l.slots) == 0 {
		return nil
	}
	return func(original T) T {
		var c copying
		for {
			value := original
			if r&texts != 0 {
				c.texts = make(textBlock, 0, textSize(l, unsafe.Pointer(&value), measuredDepth))
			}
			c.lists = listsFor(l, unsafe.Pointer(&value))
			c.separate(l, unsafe.Pointer(&value))
			if !c.again {
				return value
			}
			c = copying{owners: c.owners}
		}
	}
}

// copying is the state of one copy.
type copying struct {
	copies map[target]unsafe.Pointer
	texts  textBlock
	lists  listBlock

	// A pointer may lead into the middle of another value, as the last element of
	// a container/list does. If it is met before that value, its target is copied
	// alone, by mistake. The copy then starts again, and knows the owner this time.
	owners map[target]owner
	again  bool
}

// A target is what a pointer, slice or map of the original refers to.
type target struct {
	address unsafe.Pointer
	typ     reflect.Type
	length  int // of a slice, or pointerTarget or mapTarget
}

const (
	pointerTarget = -1
	mapTarget     = -2
)

// An owner is the largest value seen that a target lies inside.
type owner struct {
	address unsafe.Pointer
	layout  *layout
	offset  uintptr
}

type sliceHeader struct {
	data             unsafe.Pointer
	length, capacity int
}

// separate turns the shallow copy at base into a deep one. It passes only the
// contents of slots to package reflect, so that base can stay on the stack.
func (c *copying) separate(l *layout, base unsafe.Pointer) {
	for i := range l.slots {
		s := &l.slots[i]
		p := unsafe.Add(base, s.offset)
		switch s.kind {
		case stringSlot:
			*(*string)(p) = c.texts.clone(*(*string)(p))
		case interfaceSlot:
			*(*[2]unsafe.Pointer)(p) = c.copyInterface(s.typ, l.reach, *(*[2]unsafe.Pointer)(p))
		case pointerSlot:
			*(*unsafe.Pointer)(p) = c.copyPointer(s.elem(), *(*unsafe.Pointer)(p))
		case sliceSlot:
			*(*sliceHeader)(p) = c.copySlice(s, *(*sliceHeader)(p))
		case mapSlot:
			*(*unsafe.Pointer)(p) = c.copyMap(s, *(*unsafe.Pointer)(p))
		case syncMapSlot:
			c.separateSyncMap(l.reach, (*[1]sync.Map)(p)[:])
		case mutexSlot:
			*(*sync.Mutex)(p) = sync.Mutex{}
		case rwMutexSlot:
			*(*sync.RWMutex)(p) = sync.RWMutex{}
		}
	}
}

func (c *copying) remember(original target, copied unsafe.Pointer) {
	if c.copies == nil {
		c.copies = make(map[target]unsafe.Pointer)
	}
	c.copies[original] = copied
}

func (c *copying) copyPointer(elem *layout, original unsafe.Pointer) unsafe.Pointer {
	if original == nil {
		return nil
	}
	id := target{original, elem.typ, pointerTarget}
	if o, ok := c.owners[id]; ok {
		return unsafe.Add(c.copyPointer(o.layout, o.address), o.offset)
	}
	if copied, ok := c.copies[id]; ok {
		return copied
	}
	copied := reflect.New(elem.typ)
	copied.Elem().Set(reflect.NewAt(elem.typ, original).Elem())
	c.remember(id, copied.UnsafePointer())
	c.claimNested(elem, original)
	c.separate(elem, copied.UnsafePointer())
	return copied.UnsafePointer()
}

// claimNested records the value at original as the owner of the structs inside it.
func (c *copying) claimNested(l *layout, original unsafe.Pointer) {
	for _, n := range l.nested {
		id := target{unsafe.Add(original, n.offset), n.typ, pointerTarget}
		if o, ok := c.owners[id]; ok && len(o.layout.nested) >= len(l.nested) {
			continue
		}
		if c.owners == nil {
			c.owners = make(map[target]owner)
		}
		c.owners[id] = owner{original, l, n.offset}
		if _, copiedAlone := c.copies[id]; copiedAlone {
			c.again = true
		}
	}
}

func (c *copying) copySlice(s *slot, original sliceHeader) sliceHeader {
	length := original.length
	if length == 0 {
		// Without spare capacity, an append cannot write to the original's array.
		return sliceHeader{data: original.data}
	}
	elem := s.elem()
	if len(elem.slots) == 0 {
		return c.cloneArray(s, original)
	}
	id := target{original.data, elem.typ, length}
	if data, ok := c.copies[id]; ok {
		return sliceHeader{data, length, length}
	}
	copied := c.cloneArray(s, original)
	if elem.refers {
		c.remember(id, copied.data)
	}
	size := elem.typ.Size()
	for i := range uintptr(length) {
		c.separate(elem, unsafe.Add(copied.data, i*size))
	}
	return copied
}

// cloneArray is slices.Clone for the slice in a slot. It allocates once at most, where
// reflect.MakeSlice allocates twice.
func (c *copying) cloneArray(s *slot, original sliceHeader) sliceHeader {
	switch s.elemKind {
	case reflect.String:
		return cloneInto(c.lists.take(original.length), original)
	case reflect.Uint8:
		return cloneInto(make([]byte, original.length), original)
	}
	var copied sliceHeader
	slice := reflect.NewAt(s.typ, unsafe.Pointer(&copied)).Elem()
	slice.Grow(original.length)
	copied.length, copied.capacity = original.length, original.length
	reflect.Copy(slice, reflect.NewAt(s.typ, unsafe.Pointer(&original)).Elem())
	return copied
}

// cloneInto is the quicker way for the commonest elements.
func cloneInto[E string | byte](copied []E, original sliceHeader) sliceHeader {
	copy(copied, unsafe.Slice((*E)(original.data), original.length))
	return sliceHeader{unsafe.Pointer(&copied[0]), len(copied), len(copied)}
}

func (c *copying) copyMap(s *slot, original unsafe.Pointer) unsafe.Pointer {
	if original == nil {
		return nil
	}
	id := target{original, s.typ, mapTarget}
	if copied, ok := c.copies[id]; ok {
		return copied
	}
	variable := original
	from := reflect.NewAt(s.typ, unsafe.Pointer(&variable)).Elem()
	to := reflect.MakeMapWithSize(s.typ, from.Len())
	c.remember(id, to.UnsafePointer())
	key, elem := reflect.New(s.typ.Key()), reflect.New(s.typ.Elem())
	for entry := from.MapRange(); entry.Next(); {
		key.Elem().SetIterKey(entry)
		elem.Elem().SetIterValue(entry)
		c.separate(s.key(), key.UnsafePointer())
		c.separate(s.elem(), elem.UnsafePointer())
		to.SetMapIndex(key.Elem(), elem.Elem())
	}
	return to.UnsafePointer()
}

// copyInterface takes and returns the two words of an interface of type t.
func (c *copying) copyInterface(t reflect.Type, r reach, original [2]unsafe.Pointer) [2]unsafe.Pointer {
	if original[0] == nil {
		return original
	}
	words := original
	variable := reflect.NewAt(t, unsafe.Pointer(&words)).Elem()
	variable.Set(reflect.ValueOf(c.copyAny(r, variable.Interface())))
	return words
}

func (c *copying) copyAny(r reach, original any) any {
	_, isError := original.(error)
	if original == nil || isError && r&references != 0 {
		return original // errors.Is compares addresses
	}
	l := layoutOf(reflect.TypeOf(original), r)
	if len(l.slots) == 0 {
		return original
	}
	copied := reflect.New(l.typ)
	copied.Elem().Set(reflect.ValueOf(original))
	c.separate(l, copied.UnsafePointer())
	return copied.Elem().Interface()
}

// separateSyncMap refills the one sync.Map in m. It gets a slice because a
// sync.Map can be moved only with copy.
func (c *copying) separateSyncMap(r reach, m []sync.Map) {
	var from, to [1]sync.Map
	copy(from[:], m)
	for key, value := range from[0].Range {
		to[0].Store(c.copyAny(r, key), c.copyAny(r, value))
	}
	copy(m, to[:])
}
