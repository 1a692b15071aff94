package cache

import (
	"context"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/shopcache/shopcache/cache/internal/basis"
	"github.com/shopcache/shopcache/cache/internal/entry"
	"github.com/shopcache/shopcache/cache/internal/peers"
	"github.com/shopcache/shopcache/cache/internal/ref"
	"github.com/shopcache/shopcache/cache/internal/remote"
	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/settings"
)

// Inspection says where a key is cached, and why.
type Inspection struct {
	InMemory bool          // of this instance
	LocalTTL time.Duration // left there

	InRedis    bool          // under this Loader's Schema, codec and type of value
	TTL        time.Duration // until it is stale there; negative if it is
	Size       int           // of the stored value in bytes, after compression
	Compressed bool

	NotFound bool // what is cached is that there is no such row

	// Age is the time since the entry in Redis was loaded or written, even if it no longer counts.
	Age time.Duration
	// Reason says why that entry counts or does not, such as which tag or dependency
	// was invalidated. It is empty if there is none. It is for people, and its words may change.
	Reason string

	cache, basis string // as text, so that Inspections can be compared
}

// Tags returns the tags of this cache whose invalidation ends the entry in Redis: its
// own, and those of the entries that it was built on. Past the limit of Config.Tags there are none,
// and Dependencies has the whole cache.
func (in Inspection) Tags() (tags []string) {
	for r := range in.refs() {
		if cache, kind, tag, _ := r.Parts(); cache == in.cache && kind == ref.Tag {
			tags = append(tags, tag)
		}
	}
	slices.Sort(tags)
	return slices.Compact(tags)
}

// Dependencies returns all that the entry in Redis was built on, at any depth, except what [Inspection.Tags] returns.
func (in Inspection) Dependencies() (refs []Ref) {
	for r := range in.refs() {
		if cache, kind, _, _ := r.Parts(); cache != in.cache || kind != ref.Tag {
			refs = append(refs, Ref(peers.Needing(r)))
		}
	}
	return refs
}

func (in Inspection) refs() iter.Seq[ref.Ref] {
	return func(yield func(ref.Ref) bool) {
		for _, g := range basis.Decode(in.basis) {
			if len(g.Names) == 0 && !yield(wholeRef(g.Cache)) {
				return
			}
			for _, name := range g.Names {
				if !yield(namedRef(g.Cache, name)) {
					return
				}
			}
		}
	}
}

func wholeRef(start string) ref.Ref { return ref.New(entry.CacheName(start), ref.All, "") }

func namedRef(start, name string) ref.Ref {
	cache := entry.CacheName(start)
	if tag, ok := strings.CutPrefix(name, entry.TagStart); ok {
		return ref.New(cache, ref.Tag, tag)
	}
	keys := entry.NewKeyspace(cache)
	return ref.New(cache, ref.Key, keys.Spelled(keys.Prefix()+name))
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
	if err != nil {
		return in, err
	}
	if e.Loaded != 0 {
		in.Age = time.Duration(max(l.instance.redis.TimeIn(0)-e.Loaded, 0)) * time.Millisecond
	}
	stored := l.coder.Open(id, view.Sift(e))
	if builtOn := stored.BuiltOn(); builtOn != nil {
		in.cache, in.basis = l.cfg.Name, builtOn.Encode()
	}
	compression, readable := l.coder.Readable(stored.Entry)
	switch verdict := l.fetcher.Stands(ctx, stored); {
	case e.Kind == "":
	case stored.Kind == "":
		in.Reason = "the cache was cleared"
	case verdict.Cause != peers.None:
		in.Reason = explain(verdict)
	case e.IsInMemory():
		in.Reason = "the value would not survive the Codec, so each instance keeps its own"
	case !readable:
		in.Reason = "the entry has another Schema, Codec, type of value or use of Tags"
	default:
		in.InRedis = true
		in.TTL = l.instance.redis.FreshFor(e)
		in.NotFound = e.Kind == entry.KindNotFound
		in.Size = len(e.Body)
		in.Compressed = compression != entry.None
		in.Reason = "the entry is fresh, and nothing has invalidated it"
		if in.TTL <= 0 {
			in.Reason = "the entry is past its TTL, and nothing has invalidated it"
		}
	}
	return in, ctx.Err()
}

func explain(v peers.Verdict) string {
	whole := wholeRef(v.Cache).String()
	what := "something in " + whole
	if v.Name != "" {
		what = namedRef(v.Cache, v.Name).String()
	}
	switch v.Cause {
	case peers.Invalidated:
		return what + " was invalidated"
	case peers.Pending:
		return "the invalidation of " + what + " is pending"
	case peers.Cleared:
		return whole + " was cleared, has lost invalidations, or is on a Redis that this process does not use"
	case peers.Forgotten:
		return "the log of " + whole + " no longer reaches back to the entry's load"
	default:
		return "the log of " + whole + " cannot be read"
	}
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
