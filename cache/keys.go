package cache

import (
	"encoding"
	"fmt"
	"reflect"
	"strconv"

	"github.com/shopcache/shopcache/cache/internal/entry"
)

const (
	maxKeyBytes  = 1024
	maxBatchKeys = 100_000
)

// speller returns the function that turns keys into text. Like encoding/json,
// it takes a string as it is, and prefers MarshalText to an integer's digits.
func speller[K comparable](custom func(K) string) (func(K) (string, error), error) {
	t := reflect.TypeFor[K]()
	switch zero := reflect.Zero(t); {
	case custom != nil:
		return func(key K) (string, error) { return custom(key), nil }, nil
	case t.Kind() == reflect.String:
		return func(key K) (string, error) { return reflect.ValueOf(key).String(), nil }, nil
	case t.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return spellText[K], nil
	case zero.CanInt():
		return func(key K) (string, error) { return strconv.FormatInt(reflect.ValueOf(key).Int(), 10), nil }, nil
	case zero.CanUint():
		return func(key K) (string, error) { return strconv.FormatUint(reflect.ValueOf(key).Uint(), 10), nil }, nil
	}
	return nil, fmt.Errorf("the key type %v has no default spelling; set Key", t)
}

func spellText[K comparable](key K) (string, error) {
	value := reflect.ValueOf(key)
	if !value.IsValid() || value.Kind() == reflect.Pointer && value.IsNil() {
		return "", invalid("the key is nil")
	}
	marshaler, _ := reflect.TypeAssert[encoding.TextMarshaler](value)
	text, err := marshaler.MarshalText()
	if err != nil {
		return "", invalid("the key's MarshalText failed: %w", err)
	}
	return string(text), nil
}

func (l *Loader[K, V]) id(key K) (string, error) {
	spelled, err := l.spell(key)
	if err != nil {
		return "", err
	}
	return l.instance.id(spelled)
}

// respelled reports whether something that a key points to has been changed, so
// that it now names another row.
func (l *Loader[K, V]) respelled(key K, before string) bool {
	if !l.custody.keysCanChange {
		return false
	}
	now, err := l.spell(key)
	return err != nil || now != before
}

func checkBatch(size int) error {
	if size > maxBatchKeys {
		return invalid("the batch has %d keys; the limit is %d", size, maxBatchKeys)
	}
	return nil
}

// ids spells a whole batch.
func (l *Loader[K, V]) ids(keys []K) ([]string, error) {
	return batchIDs(len(keys), func(i int) (string, error) { return l.id(keys[i]) })
}

// batchIDs spells n keys, so that a bad one is refused before anything is done.
func batchIDs(n int, idAt func(int) (string, error)) ([]string, error) {
	if err := checkBatch(n); err != nil {
		return nil, err
	}
	ids := make([]string, n)
	for i := range ids {
		id, err := idAt(i)
		if err != nil {
			return nil, fmt.Errorf("%w (index %d of the batch)", err, i)
		}
		ids[i] = id
	}
	return ids, nil
}

// keep returns a key that the Loader may hold on to after the call.
func (l *Loader[K, V]) keep(key K, id string) entry.Key {
	return entry.Key{ID: id, Typed: l.custody.key(key)}
}
