package cache

import (
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/cespare/xxhash/v2"

	"github.com/shopcache/shopcache/cache/internal/entry"
	"github.com/shopcache/shopcache/cache/internal/shape"
)

// Codec turns values into the bytes that Redis stores. It must be safe for
// concurrent use, and must not reuse the slices that Marshal returns.
//
// A Codec may also have a method Name() string. The name goes into each entry,
// and an entry under another name is a miss. Without one, its type stands for it.
type Codec[V any] interface {
	Marshal(V) ([]byte, error)
	Unmarshal([]byte) (V, error)
}

type jsonCodec[V any] struct{}

func (jsonCodec[V]) Name() string { return "json" }

// Marshal passes a pointer, or a MarshalJSON with a pointer receiver would be
// skipped while its UnmarshalJSON is used.
func (jsonCodec[V]) Marshal(value V) ([]byte, error) { return json.Marshal(&value) }

func (jsonCodec[V]) Unmarshal(data []byte) (V, error) {
	var value V
	err := json.Unmarshal(data, &value)
	return value, err
}

// Raw is the Codec for values that are text or bytes already, such as rendered
// pages. It stores them as they are. A nil slice comes back empty.
type Raw[V ~string | ~[]byte] struct{}

// Name returns the name that is stored with each entry.
func (Raw[V]) Name() string { return "raw" }

// Marshal returns the value's bytes.
func (Raw[V]) Marshal(value V) ([]byte, error) { return []byte(value), nil }

// Unmarshal returns the bytes as a value.
func (Raw[V]) Unmarshal(data []byte) (V, error) { return V(data), nil }

func codecName[V any](codec Codec[V]) string {
	if named, ok := codec.(interface{ Name() string }); ok {
		return named.Name()
	}
	return strconv.FormatUint(xxhash.Sum64String(fmt.Sprintf("%T", codec)), 36)
}

// borrows reports whether a codec is one of the built-in ones that only read what they decode.
func borrows[V any](codec Codec[V]) bool {
	name := codecName(codec)
	return name == "json" || name == "msgpack"
}

// encodingOf returns what a Loader's entries say of their schema, codec and shape.
func encodingOf[V any](schema int, codec Codec[V]) string {
	return entry.Encoding(schema, codecName(codec), shape.Fingerprint[V]())
}
