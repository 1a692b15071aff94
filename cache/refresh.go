package cache

import (
	"context"
)

// Refresh loads up to 100,000 keys again and caches the results. Readers on all
// instances get the old values meanwhile, and the new ones afterwards, as after
// [Loader.Write]. After a commit, call Invalidate instead.
//
// A key whose load fails keeps its old value, and the first such error is
// returned. One whose result Redis does not take is invalidated.
func (l *Loader[K, V]) Refresh(ctx context.Context, keys ...K) error {
	if !l.instance.svc.Enter() {
		return ErrClosed
	}
	defer l.instance.svc.Leave()
	requests, err := l.requests(keys)
	if err != nil {
		return err
	}
	return l.fetcher.Refresh(ctx, requests)
}
