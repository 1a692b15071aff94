package cache

import (
	"context"
	"strings"

	"github.com/shopcache/shopcache/cache/internal/ref"
	"github.com/shopcache/shopcache/cache/internal/scope"
)

// InvalidateTags is [Loader.Invalidate] for every value that has one of up to 100,000
// tags, each of up to 1,024 bytes. See [Config.Tags]. It takes the same time however
// many values there are: they become misses, and leave Redis by their TTL.
// It also defeats loads that are under way, and fails as Invalidate does.
//
// It adds nothing to the Filter, and does not reach a cached "not found": after an
// insert, invalidate the key.
func (l *Loader[K, V]) InvalidateTags(ctx context.Context, tags ...string) error {
	return l.instance.invalidateTags(ctx, tags)
}

// InvalidateTags is [Loader.InvalidateTags].
func (v *Invalidator) InvalidateTags(ctx context.Context, tags ...string) error {
	return v.instance.invalidateTags(ctx, tags)
}

func (in *instance) invalidateTags(ctx context.Context, tags []string) error {
	return in.invalidate(ctx, len(tags), func(i int) (string, error) { return in.keys.Tag(tags[i]), checkTag(tags[i]) })
}

func checkTag(tag string) error {
	if len(tag) > maxKeyBytes {
		return invalid("the tag has %d bytes; the limit is %d", len(tag), maxKeyBytes)
	}
	return nil
}

// Untracked returns a ctx whose reads are no dependencies of the running load or commit.
//
// With any other ctx that comes from the load's, a row depends on each key that is read
// through any Loader, found or not, and on all that this key's row depends on, at any depth.
// Invalidate, InvalidateTags, Write, Refresh, InvalidatePrefix and Clear there then invalidate
// the row too. Expiry does not. The rows of one LoadMany depend on all that the call reads.
//
// Past 4,096 keys and tags, or 64 KiB of them, a row depends on every key or every tag of the
// cache that it read most from. One that is built on more than 64 caches may not be cached.
func Untracked(ctx context.Context) context.Context { return scope.Untracked(ctx) }

// Ref names one key or tag of a cache, whatever the types of its Loader. It also notes
// that Loader's Filter, Regions and InvalidateAgain, for whoever invalidates it. One Loader's Refs
// to the same thing are equal. The Ref of a key or tag that would be refused carries that
// error, and whatever is given the Ref returns it.
type Ref ref.Ref

// String describes the Ref for people.
func (r Ref) String() string { return ref.Ref(r).String() }

// Ref returns the Ref of a key.
func (l *Loader[K, V]) Ref(key K) Ref {
	id, err := l.id(key)
	if err != nil {
		return Ref(ref.Bad(l.cfg.Name, err))
	}
	return Ref(ref.New(l.cfg.Name, ref.Key, l.instance.keys.Spelled(id)).Needing(l.instance.peer.Needs))
}

// TagRef returns the Ref of a tag.
func (l *Loader[K, V]) TagRef(tag string) Ref {
	if err := checkTag(tag); err != nil {
		return Ref(ref.Bad(l.cfg.Name, err))
	}
	return Ref(ref.New(l.cfg.Name, ref.Tag, strings.Clone(tag)).Needing(l.instance.peer.Needs))
}

// Ref is [Loader.Ref], for a key as the Loaders spell it.
func (v *Invalidator) Ref(key string) Ref {
	if _, err := v.instance.id(key); err != nil {
		return Ref(ref.Bad(v.name, err))
	}
	return Ref(ref.New(v.name, ref.Key, strings.Clone(key)).Needing(v.instance.peer.Needs))
}

// TagRef is [Loader.TagRef].
func (v *Invalidator) TagRef(tag string) Ref {
	if err := checkTag(tag); err != nil {
		return Ref(ref.Bad(v.name, err))
	}
	return Ref(ref.New(v.name, ref.Tag, strings.Clone(tag)).Needing(v.instance.peer.Needs))
}
