package cache

import (
	"context"
	"fmt"
)

// Filter knows which keys have no row. A *bloom.Filter is one. It gets keys as
// [Config.Key] spells them, integers in decimal, and must be filled with the same.
type Filter interface {
	// MayContain is false only for a key that surely has no row.
	MayContain(ctx context.Context, key string) bool
	// Add enters keys. The Loader does not call it again after an error: retrying
	// is the Filter's job, also when ctx has ended.
	Add(ctx context.Context, keys ...string) error
}

// filteredOut reports whether the filter answers a read. Like a local copy, it
// may not have heard of a row that another instance has just inserted.
func (l *Loader[K, V]) filteredOut(ctx context.Context, id string, who reader) bool {
	if l.cfg.Filter == nil || who.mode != plain {
		return false
	}
	return !l.cfg.Filter.MayContain(ctx, l.keys.spelled(id)) && l.svc.Closing.Err() == nil
}

func (l *Loader[K, V]) addToFilter(ctx context.Context, ids []string) error {
	if l.cfg.Filter == nil || len(ids) == 0 {
		return nil
	}
	keys := make([]string, len(ids))
	for i, id := range ids {
		keys[i] = l.keys.spelled(id)
	}
	if err := l.cfg.Filter.Add(ctx, keys...); err != nil {
		return fmt.Errorf("%w: adding to the filter: %w", ErrPending, err)
	}
	return nil
}
