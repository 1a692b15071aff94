package cache

import (
	"context"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/pipeline"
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
	if c := l.local.peek(key); c != nil {
		in.InMemory, in.LocalTTL, in.NotFound = true, c.expires-time.Since(l.local.started), !c.found
	}
	e, err := awaitEntry(ctx, l.redis.read(id))
	if compression, ok := l.readable(e); ok {
		in.InRedis, in.TTL, in.NotFound = true, l.freshFor(e), e.kind == kindNotFound
		in.Size, in.Compressed = len(e.body), compression != none
	}
	return in, err
}

// SetTTL makes a cached key fresh for ttl from now, which may be longer or shorter
// than it had left, and reports whether Redis had it. Every instance drops its copy.
// The next load of the key has the usual TTL again, and a hot key that is left with
// under a fifth of that is refreshed at once.
func (l *Loader[K, V]) SetTTL(ctx context.Context, key K, ttl time.Duration) (cached bool, err error) {
	if ttl < time.Millisecond || ttl > settings.MaxDuration {
		return false, invalid("the TTL is %v; it must be between 1ms and 10 years", ttl)
	}
	id, err := l.idOfOpen(ctx, key)
	if err != nil || l.pending.covers(id) {
		return false, err
	}
	defer l.forget(id)
	if cached, err = l.redis.setTTL(id, ttl, l.cfg.staleFor(true)).Wait(ctx).AsBool(); err != nil {
		return false, unavailable(err)
	}
	return cached, nil
}

func (l *Loader[K, V]) idOfOpen(ctx context.Context, key K) (string, error) {
	if err := l.admit(ctx); err != nil {
		return "", err
	}
	return l.id(key)
}

// awaitEntry takes the reply to a read. A missing key, or one of another type, is an empty entry.
func awaitEntry(ctx context.Context, read pipeline.Call) (entry, error) {
	raw, err := read.Wait(ctx).ToString()
	if err != nil && !rueidis.IsRedisNil(err) && !command.Replied(err, "WRONGTYPE") {
		return entry{}, unavailable(err)
	}
	return parseEntry(raw), nil
}
