package audit

import (
	"regexp"
	"strings"
)

// cachePrefix starts every key that a repair may touch.
const cachePrefix = "cache:"

// owner is the package that writes a key.
type owner string

const (
	foreign     owner = ""
	ownerCache  owner = "cache"
	ownerBloom  owner = "bloom"
	ownerCart   owner = "cart"
	ownerGate   owner = "gate"
	ownerHotkey owner = "hotkey"
	ownerLock   owner = "lock"
	ownerStock  owner = "stock"
	ownerOutbox owner = "outbox"
	ownerFollow owner = "follow"
	ownerBinlog owner = "binlog" // a follower with no Name
)

const (
	namePattern   = `([A-Za-z0-9_.-]{1,128})`
	digestPattern = `[0-9a-f]{16}`
)

// shapes follow each package's keys.go. Their groups are the prefix, the Name and the
// part. They are strict, since other programs also have keys that start with "cart:".
var shapes = map[owner]*regexp.Regexp{
	ownerCache:  regexp.MustCompile(`^(cache:` + namePattern + `:)()`),
	ownerBloom:  regexp.MustCompile(`^(bloom:\{` + namePattern + `\}:)(settings$|lease$|scratch$|bits:)`),
	ownerCart:   regexp.MustCompile(`^(cart:` + namePattern + `:)\{\d+\}:(c:|unsaved$|claim$|deadlines$|doubt$|turn:|roll$)`),
	ownerGate:   regexp.MustCompile(`^(gate:` + namePattern + `:[lr]:)\{[^{}]*\}:(v1:|roll$)`),
	ownerHotkey: regexp.MustCompile(`^(hotkey:\{` + namePattern + `\}:)v1:(ranking$|)`),
	ownerLock:   regexp.MustCompile(`^(lock:` + namePattern + `:)\{[^{}]*\}($|:token$|:queue$|:places$|:shares$|:done$|:gave-up:)`),
	ownerStock:  regexp.MustCompile(`^(stock:` + namePattern + `:)(?:meta$|restore$|\{\d+\}:([a-z]+:?))`),
	ownerOutbox: regexp.MustCompile(`^(outbox:` + namePattern + `:)(home)$`),
	ownerFollow: regexp.MustCompile(`^(follow:` + namePattern + `:)` + digestPattern + `($|:unlisted$|:turn:)`),
	ownerBinlog: regexp.MustCompile(`^(binlog:)(` + digestPattern + `)($|:unlisted$|:turn:)`),
}

// bookkeeping matches the roll that a Name has on each primary, and a cache's own keys. Most
// have no TTL on purpose, and no entry's key has a brace.
var bookkeeping = regexp.MustCompile(`^((?:cache|bloom|cart|lock|stock):\{?` + namePattern + `\}?:)\{[^{}]*\}:(roll|log|fleet|permits|debts|read)$`)

// class is what a key's name tells.
type class struct {
	owner  owner
	prefix string // empty for a key with no colon
	name   string // of the cache, store, filter or other part of the library
	part   string
}

func classify(key string) class {
	first, _, found := strings.Cut(key, ":")
	if !found {
		return class{}
	}
	if groups := bookkeeping.FindStringSubmatch(key); groups != nil {
		if owner(first) == ownerBloom {
			groups[1] = "bloom:{" + groups[2] + "}:" // as the filter's other keys start
		}
		return class{owner(first), groups[1], groups[2], groups[3]}
	}
	if shape := shapes[owner(first)]; shape != nil {
		if groups := shape.FindStringSubmatch(key); groups != nil {
			return class{owner(first), groups[1], groups[2], groups[3]}
		}
	}
	if strings.HasPrefix(key, cachePrefix) {
		return class{owner: ownerCache, prefix: cachePrefix}
	}
	return class{prefix: key[:len(first)+1]}
}

// structure reports whether the key is the library's own, and not a cache entry.
func (c class) structure() bool { return c.owner != foreign && !c.entry() }

// entry reports whether the key is a cache entry, of any generation.
func (c class) entry() bool { return c.owner == ownerCache && c.part == "" }

// entryEscaper spells a Loader's key as it follows the prefix in Redis.
var entryEscaper = strings.NewReplacer("%", "%25", "{", "%7B")
