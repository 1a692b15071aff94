package cache

import (
	"bytes"
	"cmp"
	"fmt"
	"reflect"

	"github.com/shopcache/shopcache/cache/internal/shape"
)

// fidelity knows which values come through a codec as they went in.
type fidelity[V any] struct {
	codec Codec[V]
	// changes compares a value with what other returns, unless it is plain that the
	// codec keeps that value. It is nil for the application's codecs, and if no V can change.
	changes func(value V, other func() (V, error)) (field string, changed bool)
}

func newFidelity[V any](codec Codec[V]) fidelity[V] {
	return fidelity[V]{codec: codec, changes: shape.Checker[V](codecName(codec))}
}

// Marshal, Unmarshal and Same make it a [coding.Codec].
func (f fidelity[V]) Marshal(boxed any) (body []byte, loss string) {
	value := unbox[V](boxed)
	var err error
	if f.changes != nil {
		field, changed := f.changes(value, func() (decoded V, _ error) {
			if body, err = f.codec.Marshal(value); err != nil {
				return decoded, err
			}
			return f.codec.Unmarshal(body)
		})
		if changed {
			return body, codecName(f.codec) + " does not keep " + cmp.Or(field, "the value")
		}
	}
	if body == nil {
		body, err = f.codec.Marshal(value)
	}
	if err != nil {
		// The codec's message may quote the value.
		return nil, fmt.Sprintf("Marshal failed with %T", err)
	}
	return body, ""
}

func (f fidelity[V]) Unmarshal(body []byte) (any, error) { return f.codec.Unmarshal(body) }

func (f fidelity[V]) Same(boxedCached, boxedLoaded any) bool {
	cached, loaded := unbox[V](boxedCached), unbox[V](boxedLoaded)
	if f.changes == nil {
		return f.sameEncoded(cached, loaded)
	}
	// A value that is in doubt is compared field by field, since the codec may hide the difference.
	for _, pair := range [][2]V{{cached, loaded}, {loaded, cached}} {
		compared := false
		_, changed := f.changes(pair[0], func() (V, error) {
			compared = true
			return pair[1], nil
		})
		if compared {
			return !changed
		}
		if changed { // it nests without end, and must not reach the codec
			return reflect.DeepEqual(cached, loaded)
		}
	}
	return f.sameEncoded(cached, loaded)
}

// sameEncoded compares two values as the codec sees them. Bytes alone will not
// do, since a codec may write a map's keys in any order.
func (f fidelity[V]) sameEncoded(cached, loaded V) bool {
	old, oldErr := f.codec.Marshal(cached)
	now, err := f.codec.Marshal(loaded)
	if cmp.Or(oldErr, err) != nil {
		return reflect.DeepEqual(cached, loaded)
	}
	if bytes.Equal(old, now) {
		return true
	}
	loaded, err = f.codec.Unmarshal(now)
	return err == nil && reflect.DeepEqual(cached, loaded)
}
