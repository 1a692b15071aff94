package cache

import (
	"encoding"
	"fmt"
	"reflect"
	"strconv"
	"strings"
)

const (
	maxKeyBytes  = 1024
	maxBatchKeys = 100_000
)

// A brace would make a hash tag, and send many keys to one slot.
var (
	escaper   = strings.NewReplacer("%", "%25", "{", "%7B")
	unescaper = strings.NewReplacer("%25", "%", "%7B", "{")
)

// keyspace spells a cache's Redis keys and its channel. An id is the whole
// Redis key of an entry.
type keyspace struct{ prefix string }

func newKeyspace(name string) keyspace { return keyspace{prefix: "cache:" + name + ":"} }

func (s keyspace) id(spelled string) string { return s.prefix + escaper.Replace(spelled) }

// spelled undoes id.
func (s keyspace) spelled(id string) string {
	key := id[len(s.prefix):]
	if strings.Contains(key, "%") {
		return unescaper.Replace(key)
	}
	return key
}

// patternFor returns a glob pattern that matches at least the ids with the given
// start. It ends before the first byte that is not plainly itself in a pattern.
func patternFor(start string) string {
	if i := strings.IndexFunc(start, func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(`*?[]\^`, r) }); i >= 0 {
		start = start[:i]
	}
	return start + "*"
}

func (s keyspace) channel() string { return s.prefix + "events" }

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
	if len(spelled) > maxKeyBytes {
		return "", invalid("the key has %d bytes; the limit is %d", len(spelled), maxKeyBytes)
	}
	return l.keys.id(spelled), nil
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

// ids spells a whole batch, so that a bad key is refused before anything is done.
func (l *Loader[K, V]) ids(keys []K) ([]string, error) {
	if err := checkBatch(len(keys)); err != nil {
		return nil, err
	}
	ids := make([]string, len(keys))
	for i, key := range keys {
		var err error
		if ids[i], err = l.id(key); err != nil {
			return nil, inBatch(err, i)
		}
	}
	return ids, nil
}

func checkBatch(size int) error {
	if size > maxBatchKeys {
		return invalid("the batch has %d keys; the limit is %d", size, maxBatchKeys)
	}
	return nil
}

func inBatch(err error, index int) error { return fmt.Errorf("%w (index %d of the batch)", err, index) }
