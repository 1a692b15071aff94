package entry

import (
	"strings"

	"github.com/shopcache/shopcache/cache/internal/basis"
)

// A brace would make a hash tag, and send many keys to one slot.
var (
	escaper   = strings.NewReplacer("%", "%25", "{", "%7B")
	unescaper = strings.NewReplacer("%25", "%", "%7B", "{")
)

// Keyspace spells a cache's Redis keys and its channel. An id is the whole
// Redis key of an entry.
type Keyspace struct{ prefix string }

// NewKeyspace returns the keyspace of the cache with that name.
func NewKeyspace(name string) Keyspace { return Keyspace{prefix: "cache:" + name + ":"} }

// CacheName undoes NewKeyspace, given its Prefix. The name is a copy.
func CacheName(prefix string) string {
	return strings.Clone(strings.TrimSuffix(strings.TrimPrefix(prefix, "cache:"), ":"))
}

// Prefix returns the start of every id.
func (s Keyspace) Prefix() string { return s.prefix }

// Channel returns the channel of the cache's messages.
func (s Keyspace) Channel() string { return s.prefix + "events" }

// Log returns the key of the cache's log.
func (s Keyspace) Log() string { return s.Own("log") }

// Own returns the key of something that the cache keeps for itself. All such keys share a slot.
func (s Keyspace) Own(part string) string { return s.prefix + "{" + s.prefix + "}:" + part }

// Notice returns a key in the id's slot, or "" if the id cannot be a hash tag.
func (s Keyspace) Notice(id string) string {
	if strings.Contains(id, "}") {
		return ""
	}
	return s.prefix + "{" + id + "}:read"
}

// TagStart begins the name of a tag. No key's name has a brace.
const TagStart = "{}"

// Tag returns the id under which a tag is invalidated. Redis has no such key.
func (s Keyspace) Tag(tag string) string { return s.prefix + TagStart + tag }

// Name returns an id without its start.
func (s Keyspace) Name(id string) string { return id[len(s.prefix):] }

// IsID tells an entry's key from tags, notices, the log and the rolls, which have a brace.
func (s Keyspace) IsID(key string) bool { return !strings.Contains(key, "{") }

// ID returns the id of a key that the application spells so.
func (s Keyspace) ID(spelled string) string { return s.prefix + escaper.Replace(spelled) }

// Spelled undoes ID.
func (s Keyspace) Spelled(id string) string {
	key := id[len(s.prefix):]
	if strings.Contains(key, "%") {
		return unescaper.Replace(key)
	}
	return key
}

// Key names a row to Redis and to the application.
//
// The inner packages carry the application's keys and values as any, and never look
// inside them. With type parameters, all their code would be compiled again for
// each pair of types, in every package that names such a Loader.
type Key struct {
	ID    string
	Typed any // the Loader's K
}

// Row is what the source has for a key.
type Row struct {
	Found bool
	Size  uint32 // of the encoded value, before compression
	Value any    // the Loader's V, which nobody changes
	Basis basis.Basis
}

// Kind returns the kind of the entry that holds the row.
func (r Row) Kind() string {
	if r.Found {
		return KindValue
	}
	return KindNotFound
}
