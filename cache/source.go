package cache

import (
	"context"
	"errors"

	"github.com/shopcache/shopcache/cache/internal/entry"
)

var errRespelled = errors.New("what its key points to was changed meanwhile")

// unbox returns the key or value that an inner package carried. A nil interface value is T's zero.
func unbox[T any](boxed any) T {
	typed, _ := boxed.(T)
	return typed
}

// loadRows calls Load or LoadMany. It copies the rows at once, since the source may
// keep and change what it returned.
func (l *Loader[K, V]) loadRows(ctx context.Context, keys []entry.Key) (rows []entry.Row, err error) {
	if len(keys) == 1 && l.cfg.Load != nil {
		rows, err = l.callLoad(ctx, unbox[K](keys[0].Typed))
	} else {
		rows, err = l.callLoadMany(ctx, keys)
	}
	if err != nil {
		return nil, err
	}
	for _, key := range keys {
		if l.respelled(unbox[K](key.Typed), l.instance.keys.Spelled(key.ID)) {
			return nil, errRespelled
		}
	}
	return rows, nil
}

func (l *Loader[K, V]) callLoad(ctx context.Context, key K) ([]entry.Row, error) {
	value, err := l.cfg.Load(ctx, key)
	switch {
	case errors.Is(err, ErrNotFound):
		return []entry.Row{{}}, nil
	case err != nil:
		return nil, err
	}
	return []entry.Row{{Found: true, Value: l.custody.take(value)}}, nil
}

// callLoadMany matches rows to keys as they are, or else by their spelling:
// asked for "CAKE", a table may answer with its own "cake".
func (l *Loader[K, V]) callLoadMany(ctx context.Context, keys []entry.Key) ([]entry.Row, error) {
	typed := make([]K, len(keys))
	for i, key := range keys {
		typed[i] = unbox[K](key.Typed)
	}
	byKey, err := l.cfg.LoadMany(ctx, typed)
	if err != nil {
		return nil, err
	}
	var byID map[string]V
	rows := make([]entry.Row, len(keys))
	for i, key := range keys {
		value, found := byKey[unbox[K](key.Typed)] // LoadMany may have reordered its slice
		if !found {
			if byID == nil {
				byID = l.spellRows(byKey)
			}
			value, found = byID[key.ID]
		}
		if found {
			rows[i] = entry.Row{Found: true, Value: l.custody.take(value)}
		}
	}
	return rows, nil
}

// spellRows leaves out a row whose key has no spelling, since nobody can have asked for it.
func (l *Loader[K, V]) spellRows(byKey map[K]V) map[string]V {
	byID := make(map[string]V, len(byKey))
	for key, value := range byKey {
		if id, err := l.id(key); err == nil {
			byID[id] = value
		}
	}
	return byID
}
