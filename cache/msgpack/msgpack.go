// Package msgpack is a codec for a cache.Loader that is smaller and faster than
// JSON, and not readable in redis-cli. It is a package of its own so that other
// programs do not link it.
package msgpack

import "github.com/vmihailenco/msgpack/v5"

// Codec encodes values with github.com/vmihailenco/msgpack/v5, whose struct
// tags apply. A time.Time keeps its instant, and comes back in the local zone.
type Codec[V any] struct{}

// Name returns the name that is stored with each entry.
func (Codec[V]) Name() string { return "msgpack" }

// Marshal encodes a value.
func (Codec[V]) Marshal(value V) ([]byte, error) { return msgpack.Marshal(&value) }

// Unmarshal decodes a value.
func (Codec[V]) Unmarshal(data []byte) (V, error) {
	var value V
	err := msgpack.Unmarshal(data, &value)
	return value, err
}
