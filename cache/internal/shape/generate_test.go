package shape

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"time"
)

// A generator makes types and values that are mostly ordinary, so that a single
// oddity is seldom hidden behind another.
type generator struct{ *rand.Rand }

func newGenerator(seed uint64) generator { return generator{rand.New(rand.NewPCG(seed, 13))} }

func pick[T any](g generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g generator) rarely() bool { return g.IntN(6) == 0 }

type (
	level  uint8
	Base   struct{ A, Z int }
	zeroer int
)

func (z zeroer) IsZero() bool { return z <= 0 }

func (g generator) leafType() reflect.Type {
	if g.rarely() {
		return reflect.TypeOf(pick[any](g, new(any), new(uintptr), new(complex128), new(json.Number), new(json.RawMessage),
			new(big.Int), new(sql.NullString), new(netip.Addr), new(level), new(zeroer), new(money), new(struct{}))).Elem()
	}
	return reflect.TypeOf(pick[any](g, false, 0, int8(0), uint64(0), byte(0), float32(0), 0.0, "", time.Time{}))
}

func (g generator) typ(depth int) reflect.Type {
	if depth == 0 {
		return g.leafType()
	}
	switch g.IntN(8) {
	case 0:
		return reflect.PointerTo(g.typ(depth - 1))
	case 1:
		return reflect.SliceOf(g.typ(depth - 1))
	case 2:
		return reflect.ArrayOf(g.IntN(3), g.typ(depth-1))
	case 3:
		return reflect.MapOf(reflect.TypeOf(pick[any](g, "", "", 0, level(0), false)), g.typ(depth-1))
	case 4:
		return g.leafType()
	}
	return reflect.StructOf(g.fields(depth - 1))
}

func (g generator) fields(depth int) []reflect.StructField {
	var fields []reflect.StructField
	for _, name := range []string{"A", "B", "C"}[:1+g.IntN(3)] {
		f := reflect.StructField{Name: name, Type: g.typ(depth)}
		if g.IntN(3) == 0 {
			// Duplicate names are for JSON alone, because msgpack logs each one.
			tag := pick(g, "-", ",omitempty", ",omitempty", ",omitzero", ",string", "x"+name)
			f.Tag = reflect.StructTag(fmt.Sprintf("json:%q msgpack:%q", pick(g, tag, tag, tag, "A", "a", "-,"), tag))
		} else if g.rarely() {
			f.Name, f.PkgPath = "hidden"+name, "example.com/shop"
		}
		fields = append(fields, f)
	}
	if g.rarely() {
		fields = append(fields, reflect.StructField{Name: "Base", Anonymous: true, Type: reflect.TypeOf(pick[any](g, Base{}, &Base{}))})
		fields = fields[g.IntN(2):] // Base.A is shadowed, or it is not
	}
	return fields
}

func (g generator) value(t reflect.Type) reflect.Value {
	v := reflect.New(t).Elem()
	g.fill(v)
	return v
}

func (g generator) fill(v reflect.Value) {
	if g.rarely() {
		return
	}
	switch p := v.Addr().Interface().(type) {
	case *time.Time:
		zone := time.FixedZone("", pick(g, 0, 3600, -34200, 3600, 1172, 25*3600))
		*p = time.Date(pick(g, 2026, 2026, 1890, 0, -1, 10_000), 3, 1, 2, 3, 4, g.IntN(1e9), zone)
	case *big.Int:
		p.Lsh(big.NewInt(g.Int64N(3)-1), 70)
	case *netip.Addr:
		*p = netip.MustParseAddr(pick(g, "10.0.0.1", "fe80::1%eth0"))
	case *json.RawMessage:
		*p = []byte(pick(g, `{"a":1}`, `{"a": 1}`, `"<b>"`))
	case *any:
		*p = pick[any](g, 1, 1.5, "tea", []any{"tea"}, map[string]any{"a": true}, &Base{A: 1})
	default:
		g.fillKind(v)
	}
}

func (g generator) fillKind(v reflect.Value) {
	t := v.Type()
	switch {
	case v.CanInt():
		v.SetInt(pick[int64](g, 1, -1, math.MaxInt64, math.MinInt64))
	case v.CanUint():
		v.SetUint(pick[uint64](g, 1, math.MaxUint64))
	case v.CanFloat():
		v.SetFloat(pick(g, 0.1, 1e21, g.NormFloat64(), math.Copysign(0, -1), math.NaN(), math.Inf(1)))
	}
	switch t.Kind() {
	case reflect.Bool:
		v.SetBool(true)
	case reflect.String:
		v.SetString(pick(g, "tea", "12", "<thé\u2028>\x00", "null", "caf\xe9"))
	case reflect.Pointer:
		v.Set(g.value(t.Elem()).Addr())
	case reflect.Slice:
		v.Set(reflect.MakeSlice(t, g.IntN(3), 4))
		fallthrough
	case reflect.Array:
		for i := range v.Len() {
			g.fill(v.Index(i))
		}
	case reflect.Map:
		v.Set(reflect.MakeMap(t))
		for range g.IntN(3) {
			v.SetMapIndex(g.value(t.Key()), g.value(t.Elem()))
		}
	case reflect.Struct:
		for i := range v.NumField() {
			g.fill(exposed(v.Field(i)))
		}
	}
}

// dump spells out a value. It is the tests' own idea of equality, and shares no
// code with the comparison under test.
func dump(v reflect.Value) string {
	v = addressable(v)
	switch p := v.Addr().Interface().(type) {
	case *time.Time:
		return p.UTC().String()
	case *big.Int, *netip.Addr:
		return fmt.Sprint(p)
	}
	parts := make(map[string]string) // fmt prints a map in order
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		if v.IsNil() {
			return "nil"
		}
		parts[v.Elem().Type().String()] = dump(v.Elem())
	case reflect.Slice, reflect.Array:
		for i := range v.Len() {
			parts[fmt.Sprint(i)] = dump(v.Index(i))
		}
	case reflect.Map:
		for key, elem := range v.Seq2() {
			parts[dump(key)] = dump(elem)
		}
	case reflect.Struct:
		for f, field := range v.Fields() {
			parts[f.Name] = dump(exposed(field))
		}
	default:
		return fmt.Sprintf("%#v", v.Interface())
	}
	return fmt.Sprint(parts)
}

// wipe zeroes everything that a holder of the addressable v can change.
func wipe(v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() {
			wipe(v.Elem())
		}
	case reflect.Interface:
		if !v.IsNil() {
			wipe(addressable(v.Elem()))
		}
	case reflect.Slice, reflect.Array:
		for i := range v.Len() {
			wipe(v.Index(i))
		}
	case reflect.Map:
		for _, elem := range v.Seq2() {
			wipe(addressable(elem))
		}
		v.Clear()
	case reflect.Struct:
		if v.Type() != timeType && v.Type() != reflect.TypeFor[netip.Addr]() {
			for _, field := range v.Fields() {
				wipe(exposed(field))
			}
		}
	}
	v.SetZero()
}
