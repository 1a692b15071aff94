package shape

import (
	"encoding/json"
	"math"
	"reflect"
	"time"
	"unicode/utf8"
)

// A doubter builds, for each type, a search for the parts of a value that its
// codec is not certain to keep. A needless doubt costs a round trip, but a missing
// one gives a wrong answer, so whatever is unusual is in doubt.
type doubter struct {
	codec codec
	built map[reflect.Type]search
}

func newDoubter(c codec) doubter { return doubter{c, make(map[reflect.Type]search)} }

func always(reflect.Value) (path, bool) { return nil, true }

func unlessZero(v reflect.Value) (path, bool) { return nil, !v.IsZero() }

// of returns the search for t, or nil if the codec keeps every value of t.
func (d doubter) of(t reflect.Type) search {
	if known, ok := d.built[t]; ok {
		return known
	}
	// A type that contains itself meets this stand-in, and so never gets nil.
	var built search
	d.built[t] = func(v reflect.Value) (path, bool) { return built(v) }
	built = d.build(t)
	d.built[t] = built
	return built
}

func (d doubter) build(t reflect.Type) search {
	switch {
	case t.Kind() == reflect.Pointer && t.Name() == "":
		return d.ofPointer(t)
	case t.Kind() == reflect.Interface:
		return unlessZero
	case t == timeType:
		return d.onlyJSON(oddTime)
	case t == reflect.TypeFor[json.Number](), d.codec.marshalsItself(t):
		return always
	case t.Kind() == reflect.Bool, isInteger(t):
		return nil
	}
	switch t.Kind() {
	case reflect.String:
		return d.onlyJSON(func(v reflect.Value) (path, bool) { return nil, !utf8.ValidString(v.String()) })
	case reflect.Float32, reflect.Float64:
		return d.onlyJSON(oddFloat)
	case reflect.Slice, reflect.Array:
		return d.ofList(t)
	case reflect.Map:
		return d.ofMap(t)
	case reflect.Struct:
		return d.ofStruct(t)
	}
	return always
}

func isInteger(t reflect.Type) bool { return reflect.Int <= t.Kind() && t.Kind() <= reflect.Uint64 }

func isFloat(t reflect.Type) bool { return t.Kind() == reflect.Float32 || t.Kind() == reflect.Float64 }

func (d doubter) onlyJSON(s search) search {
	if d.codec != jsonCodec {
		return nil
	}
	return s
}

// oddFloat finds what JSON refuses, and -0, which an omitted field turns into 0.
func oddFloat(v reflect.Value) (path, bool) {
	f := v.Float()
	return nil, !isFinite(f) || f == 0 && math.Signbit(f)
}

// oddTime finds what RFC 3339 cannot spell, such as the offsets with seconds that
// many zones had until the twentieth century.
func oddTime(v reflect.Value) (path, bool) {
	const day = 24 * 60 * 60
	t, _ := reflect.TypeAssert[time.Time](v)
	_, offset := t.Zone()
	return nil, t.Year() < 0 || t.Year() > 9999 || offset%60 != 0 || offset <= -day || offset >= day
}

func (d doubter) ofPointer(t reflect.Type) search {
	inTarget := d.of(t.Elem())
	nilable := isNilable(t.Elem())
	if inTarget == nil && !nilable {
		return nil
	}
	return func(v reflect.Value) (path, bool) {
		switch {
		case v.IsNil():
			return nil, false
		case nilable && v.Elem().IsNil():
			return nil, true // a pointer to nil is stored as nil
		case inTarget == nil:
			return nil, false
		}
		return inTarget(v.Elem())
	}
}

func isNilable(t reflect.Type) bool {
	kind := t.Kind()
	return kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map || kind == reflect.Interface
}

func (d doubter) ofList(t reflect.Type) search {
	if t.Elem().Kind() == reflect.Uint8 && t.Elem() != reflect.TypeFor[byte]() {
		return always // the codecs take it for bytes in some places and not in others
	}
	inElem := d.of(t.Elem())
	if inElem == nil {
		return nil
	}
	return func(v reflect.Value) (path, bool) { return searchElements(v, inElem) }
}

func (d doubter) ofMap(t reflect.Type) search {
	if t.Key().Kind() != reflect.String && !isInteger(t.Key()) {
		return always
	}
	inKey, inElem := d.of(t.Key()), d.of(t.Elem())
	if inKey == nil && inElem == nil {
		return nil
	}
	return func(v reflect.Value) (path, bool) { return searchEntries(v, inKey, inElem) }
}

func (d doubter) ofStruct(t reflect.Type) search {
	if !d.codec.namesArePlain(t) {
		return always
	}
	type field struct {
		index  int
		search search
	}
	var fields []field
	for i := range t.NumField() {
		if s := d.ofField(t, t.Field(i)); s != nil {
			fields = append(fields, field{i, s})
		}
	}
	if len(fields) == 0 {
		return nil
	}
	return func(v reflect.Value) (path, bool) {
		for _, f := range fields {
			if where, found := f.search(v.Field(f.index)); found {
				return append(where, fieldStep(t, f.index)), true
			}
		}
		return nil, false
	}
}

func (d doubter) ofField(parent reflect.Type, f reflect.StructField) search {
	if holdsNoData(parent, f) {
		return nil
	}
	if d.codec.skips(f) {
		return ofSkipped(f.Type)
	}
	_, options := d.codec.tag(f)
	for _, option := range options {
		if !isHarmless(option, f.Type) {
			return always
		}
	}
	if len(options) > 0 && isFloat(f.Type) && !d.codec.marshalsItself(f.Type) {
		return oddFloat
	}
	return d.of(f.Type)
}

// ofSkipped is the search for a field that is not stored, and so comes back zero.
func ofSkipped(t reflect.Type) search {
	switch {
	case t.Size() == 0:
		return nil
	case isNilable(t), isInteger(t), t.Kind() == reflect.Bool, t.Kind() == reflect.String:
		return unlessZero
	}
	// IsZero would pass a -0.
	zero := reflect.New(t).Elem()
	return func(v reflect.Value) (path, bool) {
		if !v.CanAddr() {
			return nil, true
		}
		return new(comparison).differ(exposed(v), zero)
	}
}

// isHarmless reports whether a tag's option loses nothing of a t, apart from -0.
func isHarmless(option string, t reflect.Type) bool {
	switch option {
	case "omitempty", "omitzero":
		return t == timeType || !hasMethod(t, "IsZero") && t.Kind() != reflect.Struct && t.Kind() != reflect.Array
	case "string":
		return isInteger(t)
	}
	return false
}
