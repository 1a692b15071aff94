package cache

import (
	"context"
	"time"

	"github.com/shopcache/shopcache/cache/internal/entry"
	"github.com/shopcache/shopcache/cache/internal/remote"
	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/settings"
)

// Inspection says where a key is cached.
type Inspection struct {
	InMemory bool          // of this instance
	LocalTTL time.Duration // left there

	InRedis    bool          // under this Loader's Schema, codec and type of value
	TTL        time.Duration // until it is stale there; negative if it is
	Size       int           // of the stored value in bytes, after compression
	Compressed bool

	NotFound bool // what is cached is that there is no such row
}

// Inspect looks at one key without loading it or counting a read. If Redis
// fails, the error is ErrUnavailable, and the fields for memory are still set.
func (l *Loader[K, V]) Inspect(ctx context.Context, key K) (Inspection, error) {
	var in Inspection
	id, err := l.idOfOpen(ctx, key)
	if err != nil {
		return in, err
	}
	if c := l.memory.Peek(key); c != nil {
		in.InMemory = true
		in.LocalTTL = c.Expires - l.memory.Now()
		in.NotFound = !c.Found
	}
	view, err := l.instance.redis.View(ctx, true)
	if err != nil {
		return in, errs.Wrap(ErrUnavailable, err)
	}
	e, err := remote.AwaitEntry(ctx, l.instance.redis.Read(id))
	e = view.Sift(e)
	if compression, ok := l.coder.Readable(e); ok {
		in.InRedis = true
		in.TTL = l.instance.redis.FreshFor(e)
		in.NotFound = e.Kind == entry.KindNotFound
		in.Size = len(e.Body)
		in.Compressed = compression != entry.None
	}
	return in, err
}

// SetTTL makes a cached key fresh for ttl from now, which may be longer or shorter
// than it had left, and reports whether Redis had it. Every instance drops its copy.
// The next load of the key has the usual TTL again, and a hot key that is left with
// under a fifth of that is refreshed at once. If the replicas do not confirm the
// change, the key is invalidated instead, which may give ErrPending.
func (l *Loader[K, V]) SetTTL(ctx context.Context, key K, ttl time.Duration) (cached bool, err error) {
	if ttl < time.Millisecond || ttl > settings.MaxDuration {
		return false, invalid("the TTL is %v; it must be between 1ms and 10 years", ttl)
	}
	id, err := l.idOfOpen(ctx, key)
	if err != nil || l.instance.bus.IsPending(id) {
		return false, err
	}
	return l.fetcher.SetTTL(ctx, id, ttl)
}

func (l *Loader[K, V]) idOfOpen(ctx context.Context, key K) (string, error) {
	if err := l.fetcher.Admit(ctx); err != nil {
		return "", err
	}
	return l.id(key)
}
