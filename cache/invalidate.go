package cache

import (
	"context"
)

// Invalidate removes up to 100,000 keys from Redis and from every instance's
// memory, and adds them to the Filter. Call it after the commit. No load that began
// earlier can bring the old value back, and no later Get on this Loader returns it.
//
// If Redis or its replicas do not confirm, or ctx ends first, the error is ErrPending and the
// Loader finishes the job by itself.
// Past 100,000 pending keys or 64 pending prefixes, they become one pending Clear.
// This instance skips Redis for the keys that are pending: under a Clear, for all.
func (l *Loader[K, V]) Invalidate(ctx context.Context, keys ...K) error {
	return l.instance.invalidate(ctx, len(keys), func(i int) (string, error) { return l.id(keys[i]) })
}

// Clear invalidates every key of this cache, and empties every instance's
// memory. It is atomic, and takes the same few commands however many keys there are:
// the old entries become misses, and leave Redis by their TTL. While instances of the
// first release are running, it also scans for their entries. It fails as Invalidate does.
//
// It adds nothing to the Filter: rebuild that if rows were inserted.
func (l *Loader[K, V]) Clear(ctx context.Context) error {
	return l.instance.clear(ctx, "")
}

// InvalidatePrefix is Clear for the keys whose spelling starts with prefix, which
// is plain text and not a pattern. It scans each primary, so it is not atomic, takes time
// in proportion to all the keys in Redis, and needs to see every shard. It empties every
// instance's memory too; other keys come back from Redis.
func (l *Loader[K, V]) InvalidatePrefix(ctx context.Context, prefix string) error {
	return l.instance.invalidatePrefix(ctx, prefix)
}
