package shape

import (
	"fmt"
	"reflect"
)

// Checker returns a function that reports whether the built-in codec of that
// name would change a value, or cannot encode it. It returns nil if the codec
// keeps every T, and for any name but "json" and "msgpack".
//
// Call the function before encoding the value: msgpack overflows the stack on a
// cycle. It calls roundTrip, which must encode the value and decode the result,
// only if a quick walk cannot show that the value is safe. An error or a panic
// in roundTrip counts as a change.
//
// The field is a path such as "Variants[].Price.cents", or "" for the value as a
// whole. It never holds data. Equal instants, equal big numbers and decimals,
// NaN against NaN, and nil against empty are no change.
func Checker[T any](codecName string) func(value T, roundTrip func() (T, error)) (field string, changed bool) {
	c := codec(codecName)
	if c != jsonCodec && c != msgpackCodec {
		return nil
	}
	check := checker(c, reflect.TypeFor[T]())
	if check == nil {
		return nil
	}
	return func(value T, roundTrip func() (T, error)) (string, bool) {
		return check(reflect.ValueOf(&value).Elem(), func() (reflect.Value, error) {
			decoded, err := roundTrip()
			return reflect.ValueOf(&decoded).Elem(), err
		})
	}
}

type roundTripper func() (reflect.Value, error)

func checker(c codec, t reflect.Type) func(reflect.Value, roundTripper) (string, bool) {
	doubts := newDoubter(c).of(t)
	if doubts == nil {
		return nil
	}
	unbounded := c.canNestForever(t, make(map[reflect.Type]bool))
	return func(value reflect.Value, roundTrip roundTripper) (string, bool) {
		if unbounded {
			if where, found := c.tooDeep(value, 0); found {
				return where.String(), true
			}
		}
		suspect, found := doubts(value)
		if !found {
			return "", false
		}
		decoded, err := roundTrip.guarded()
		if err != nil {
			return culprit(c, value, suspect).String(), true
		}
		where, found := new(comparison).differ(value, decoded)
		return where.String(), found
	}
}

// guarded turns a panic into an error. msgpack panics on a uintptr, and when it
// decodes into an interface that has methods.
func (r roundTripper) guarded() (decoded reflect.Value, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the codec panicked with a %T", cause)
		}
	}()
	return r()
}

// culprit names the field that made the codec fail: one that it can never store
// if there is any, and otherwise the first that was in doubt.
func culprit(c codec, value reflect.Value, suspect path) path {
	if where, found := c.unsupported(value); found {
		return where
	}
	return suspect
}
