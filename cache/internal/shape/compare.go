package shape

import (
	"fmt"
	"math"
	"reflect"
	"time"
	"unsafe"
)

// A comparison finds where a decoded value differs from its original.
type comparison struct {
	begun map[pair]bool
}

// A pair is two references under comparison. Meeting it again closes a cycle.
type pair struct {
	a, b   unsafe.Pointer
	typ    reflect.Type
	length int
}

// differ compares two addressable values of one type.
func (c *comparison) differ(a, b reflect.Value) (path, bool) {
	switch a.Kind() {
	case reflect.Float32, reflect.Float64:
		return nil, !sameFloat(a.Float(), b.Float())
	case reflect.Func:
		return nil, !a.IsNil() || !b.IsNil()
	case reflect.Interface:
		return c.differInterfaces(a, b)
	case reflect.Pointer:
		if a.IsNil() != b.IsNil() {
			return nil, true
		}
		if c.settled(a, b, 0) {
			return nil, false
		}
		return c.differ(a.Elem(), b.Elem())
	case reflect.Slice, reflect.Map:
		return c.differCollections(a, b)
	case reflect.Array:
		return c.differElements(a, b)
	case reflect.Struct:
		return c.differStructs(a, b)
	}
	return nil, !a.Equal(b)
}

func sameFloat(a, b float64) bool {
	return math.Float64bits(a) == math.Float64bits(b) || math.IsNaN(a) && math.IsNaN(b)
}

// settled reports whether two references are the same, or are compared elsewhere.
func (c *comparison) settled(a, b reflect.Value, length int) bool {
	p := pair{a.UnsafePointer(), b.UnsafePointer(), a.Type(), length}
	if p.a == p.b || c.begun[p] {
		return true
	}
	if c.begun == nil {
		c.begun = make(map[pair]bool)
	}
	c.begun[p] = true
	return false
}

func (c *comparison) differInterfaces(a, b reflect.Value) (path, bool) {
	if a.IsNil() || b.IsNil() {
		return nil, a.IsNil() != b.IsNil()
	}
	a, b = a.Elem(), b.Elem()
	if a.Type() != b.Type() {
		return nil, true
	}
	if a.Kind() == reflect.Pointer && a.Type().Implements(errorType) {
		return nil, !a.Equal(b) // errors.Is compares addresses
	}
	return c.differ(addressable(a), addressable(b))
}

func (c *comparison) differCollections(a, b reflect.Value) (path, bool) {
	switch {
	case a.Len() != b.Len():
		return nil, true
	case a.Len() == 0:
		return nil, false
	case a.Kind() == reflect.Slice && a.Type().Elem().Kind() == reflect.Uint8:
		return nil, string(a.Bytes()) != string(b.Bytes())
	case c.settled(a, b, a.Len()):
		return nil, false
	case a.Kind() == reflect.Slice:
		return c.differElements(a, b)
	}
	for entry := a.MapRange(); entry.Next(); {
		other := b.MapIndex(entry.Key())
		if !other.IsValid() {
			return path{keyStep}, true
		}
		if where, found := c.differ(addressable(entry.Value()), addressable(other)); found {
			return append(where, elementStep), true
		}
	}
	return nil, false
}

func (c *comparison) differElements(a, b reflect.Value) (path, bool) {
	for i := range a.Len() {
		if where, found := c.differ(a.Index(i), b.Index(i)); found {
			return append(where, elementStep), true
		}
	}
	return nil, false
}

func (c *comparison) differStructs(a, b reflect.Value) (path, bool) {
	t := a.Type()
	if t.ConvertibleTo(timeType) {
		return nil, !(*time.Time)(a.Addr().UnsafePointer()).Equal(*(*time.Time)(b.Addr().UnsafePointer()))
	}
	for i := range t.NumField() {
		if holdsNoData(t, t.Field(i)) {
			continue
		}
		if where, found := c.differ(exposed(a.Field(i)), exposed(b.Field(i))); found {
			if sameNumber(a, b) {
				return nil, false
			}
			return append(where, fieldStep(t, i)), true
		}
	}
	return nil, false
}

// sameNumber reports whether two structs with different insides are one number,
// as the decimals 150e-2 and 15e-1 are. A method alone is not believed, since it
// may compare only an ID or an amount: the type must also hide nothing but
// numbers, and the two must print alike.
func sameNumber(a, b reflect.Value) bool {
	// One of the two may be a zero value, which the type's methods need not accept.
	defer func() { _ = recover() }()
	printer, prints := reflect.TypeAssert[fmt.Stringer](a.Addr())
	if !prints || !hidesOnlyNumbers(a.Type()) {
		return false
	}
	other, _ := reflect.TypeAssert[fmt.Stringer](b.Addr())
	return printer.String() == other.String() && (answers(a, b, "Cmp", 0) || answers(a, b, "Equal", true))
}

func hidesOnlyNumbers(t reflect.Type) bool {
	switch {
	case t.Kind() == reflect.Pointer:
		return t.Elem().PkgPath() == "math/big"
	case t.PkgPath() == "math/big":
		return true
	case t.Kind() != reflect.Struct:
		return isInteger(t) || t.Kind() == reflect.Bool
	}
	for f := range t.Fields() {
		if f.IsExported() || !hidesOnlyNumbers(f.Type) {
			return false
		}
	}
	return true
}

// answers reports whether a has the named method, and it returns want for b.
func answers[R comparable](a, b reflect.Value, name string, want R) bool {
	method := a.Addr().MethodByName(name)
	if !method.IsValid() {
		return false
	}
	for _, argument := range []reflect.Value{b, b.Addr()} {
		if method.Type() == reflect.FuncOf([]reflect.Type{argument.Type()}, []reflect.Type{reflect.TypeFor[R]()}, false) {
			got, _ := reflect.TypeAssert[R](method.Call([]reflect.Value{argument})[0])
			return got == want
		}
	}
	return false
}

// exposed lifts the limits that reflect puts on an addressable, unexported field.
func exposed(field reflect.Value) reflect.Value {
	if field.CanInterface() {
		return field
	}
	return reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem()
}

func addressable(v reflect.Value) reflect.Value {
	variable := reflect.New(v.Type()).Elem()
	variable.Set(v)
	return variable
}
