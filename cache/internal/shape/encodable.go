package shape

import (
	"math"
	"reflect"
)

// maxDepth is the deepest nesting that encoding/json decodes. A cycle exceeds it.
const maxDepth = 10_000

// canNestForever reports whether t contains itself or an interface. The map
// holds true for the types being visited, and false for those that are done.
func (c codec) canNestForever(t reflect.Type, visiting map[reflect.Type]bool) bool {
	if open, seen := visiting[t]; seen {
		return open
	}
	visiting[t] = true
	defer func() { visiting[t] = false }()
	switch t.Kind() {
	case reflect.Interface:
		return true
	case reflect.Pointer, reflect.Slice, reflect.Array:
		return c.canNestForever(t.Elem(), visiting)
	case reflect.Map:
		return c.canNestForever(t.Key(), visiting) || c.canNestForever(t.Elem(), visiting)
	case reflect.Struct:
		for f := range t.Fields() {
			if !c.skips(f) && c.canNestForever(f.Type, visiting) {
				return true
			}
		}
	}
	return false
}

// tooDeep finds a cycle, or nesting past maxDepth, in what the codec would visit.
func (c codec) tooDeep(v reflect.Value, depth int) (path, bool) {
	if depth > maxDepth {
		return nil, true
	}
	return c.searchParts(v, func(part reflect.Value) (path, bool) { return c.tooDeep(part, depth+1) })
}

// unsupported finds a part of v that the codec refuses. v must not be too deep.
func (c codec) unsupported(v reflect.Value) (path, bool) {
	if c.marshalsItself(v.Type()) {
		return nil, false
	}
	switch v.Kind() {
	case reflect.Chan, reflect.Func, reflect.UnsafePointer, reflect.Complex64, reflect.Complex128:
		return nil, true
	case reflect.Float32, reflect.Float64:
		return nil, c == jsonCodec && !isFinite(v.Float())
	case reflect.Interface:
		if !v.IsNil() && v.NumMethod() > 0 {
			return nil, true // it is encoded, but cannot be decoded
		}
	}
	return c.searchParts(v, c.unsupported)
}

func isFinite(f float64) bool { return !math.IsNaN(f) && !math.IsInf(f, 0) }

// searchParts applies a search to the parts of v that the codec visits.
func (c codec) searchParts(v reflect.Value, find search) (path, bool) {
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		if !v.IsNil() {
			return find(v.Elem())
		}
	case reflect.Slice, reflect.Array:
		if v.Type().Elem().Kind() != reflect.Uint8 {
			return searchElements(v, find)
		}
	case reflect.Map:
		return searchEntries(v, find, find)
	case reflect.Struct:
		for i := range v.NumField() {
			if c.skips(v.Type().Field(i)) {
				continue
			}
			if where, found := find(v.Field(i)); found {
				return append(where, fieldStep(v.Type(), i)), true
			}
		}
	}
	return nil, false
}

// A search looks for something in a value, and says where it is.
type search func(reflect.Value) (where path, found bool)

func searchElements(v reflect.Value, find search) (path, bool) {
	for i := range v.Len() {
		if where, found := find(v.Index(i)); found {
			return append(where, elementStep), true
		}
	}
	return nil, false
}

// searchEntries searches a map. Either search may be nil.
func searchEntries(v reflect.Value, inKey, inElem search) (path, bool) {
	for entry := v.MapRange(); entry.Next(); {
		if inKey != nil {
			if where, found := inKey(entry.Key()); found {
				return append(where, keyStep), true
			}
		}
		if inElem != nil {
			if where, found := inElem(entry.Value()); found {
				return append(where, elementStep), true
			}
		}
	}
	return nil, false
}
