package shape

import (
	"reflect"
	"strings"
	"sync"
)

// A reach says which memory a copy stops sharing with its original.
type reach uint8

const (
	references reach = 1 << iota // what pointers, slices and maps refer to
	texts                        // the bytes of strings
)

// A layout lists the places in a type that an assignment leaves shared.
type layout struct {
	typ    reflect.Type
	reach  reach
	slots  []slot
	nested []nestedStruct
	refers bool // some slot is not a string, and so may lead to a cycle
}

// A slot is one such place, at any depth of structs and arrays.
type slot struct {
	offset   uintptr
	kind     slotKind
	typ      reflect.Type
	elemKind reflect.Kind // of a slice
	// These are found on first use, because a type may refer to itself.
	key, elem func() *layout
}

type slotKind uint8

const (
	stringSlot slotKind = iota
	interfaceSlot
	pointerSlot
	sliceSlot
	mapSlot
	syncMapSlot
	mutexSlot
	rwMutexSlot
)

// A nestedStruct lies inside another value, and has slots.
type nestedStruct struct {
	offset uintptr
	typ    reflect.Type
}

// layouts holds, for each reach, a *layout by reflect.Type.
var layouts [(references | texts) + 1]sync.Map

func layoutOf(t reflect.Type, r reach) *layout {
	if known, ok := layouts[r].Load(t); ok {
		return known.(*layout)
	}
	l := &layout{typ: t, reach: r}
	l.add(t, 0)
	layouts[r].Store(t, l)
	return l
}

// add lists the slots of a t that lies at offset.
func (l *layout) add(t reflect.Type, offset uintptr) {
	switch t.Kind() {
	case reflect.String:
		l.addSlot(texts, stringSlot, t, offset)
	case reflect.Interface:
		l.addSlot(texts|references, interfaceSlot, t, offset)
	case reflect.Slice:
		l.addSlot(references, sliceSlot, t, offset)
	case reflect.Map:
		l.addSlot(references, mapSlot, t, offset)
	case reflect.Pointer:
		if !sharedTarget(t.Elem()) {
			l.addSlot(references, pointerSlot, t, offset)
		}
	case reflect.Array:
		if len(layoutOf(t.Elem(), l.reach).slots) == 0 {
			return
		}
		for i := range uintptr(t.Len()) {
			l.add(t.Elem(), offset+i*t.Elem().Size())
		}
	case reflect.Struct:
		l.addStruct(t, offset)
	}
}

func (l *layout) addStruct(t reflect.Type, offset uintptr) {
	switch {
	case sealed(t):
	case t == mutexType:
		l.addSlot(references, mutexSlot, t, offset)
	case t == rwMutexType:
		l.addSlot(references, rwMutexSlot, t, offset)
	case t == syncMapType:
		l.addSlot(references, syncMapSlot, t, offset)
	case t.PkgPath() == "sync/atomic" && strings.HasPrefix(t.Name(), "Pointer["):
		// An atomic.Pointer is one untyped pointer. Its Load method tells the type.
		load, _ := reflect.PointerTo(t).MethodByName("Load")
		l.add(load.Type.Out(0), offset)
	default:
		before := len(l.slots)
		for f := range t.Fields() {
			l.add(f.Type, offset+f.Offset)
		}
		if t != l.typ && len(l.slots) > before {
			l.nested = append(l.nested, nestedStruct{offset, t})
		}
	}
}

// addSlot adds a slot if the layout's reach includes any of needs.
func (l *layout) addSlot(needs reach, kind slotKind, t reflect.Type, offset uintptr) {
	if l.reach&needs == 0 {
		return
	}
	l.refers = l.refers || kind != stringSlot
	var elemKind reflect.Kind
	if kind == sliceSlot {
		elemKind = t.Elem().Kind()
	}
	l.slots = append(l.slots, slot{
		elemKind: elemKind,
		offset:   offset,
		kind:     kind,
		typ:      t,
		key:      sync.OnceValue(func() *layout { return layoutOf(t.Key(), l.reach) }),
		elem:     sync.OnceValue(func() *layout { return layoutOf(t.Elem(), l.reach) }),
	})
}
