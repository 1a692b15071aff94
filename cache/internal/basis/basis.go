// Package basis says what a row was built on: its tags, the keys that its load read
// through any Loader, and all that those were built on in turn. It does no I/O.
//
// A row inherits the whole basis of each row that it reads. So one look settles
// whether it still stands, whatever the depth, and a cycle is only a name met twice.
package basis

import (
	"encoding/binary"
	"math"
	"slices"
)

// Group is the part of a basis that one cache's log answers for.
type Group struct {
	Cache string // the start of that cache's ids
	// Log tells the log from any other that has had its key. It is empty if the log could not be read.
	Log string
	// Position is where the log stood at a time when none of the names had been invalidated.
	Position int64
	// Names are ids of keys or of tags, without their start. With none, the group
	// stands for the whole cache, and any invalidation there ends it.
	Names []string
}

// Basis is nil for a row that was built on nothing. It does not change once it is shared.
type Basis []Group

// Unbounded is the basis of a row that was built on too many caches to keep track of.
// No cache answers for it, so the row is kept nowhere.
var Unbounded = Basis{{}}

// Provable reports whether logs can show another instance that the basis still stands.
func (b Basis) Provable() bool {
	return !slices.ContainsFunc(b, func(g Group) bool { return g.Log == "" })
}

// Size returns about how many bytes the basis takes.
func (b Basis) Size() (size uint32) {
	for _, g := range b {
		for _, name := range g.Names {
			size += 16 + uint32(len(name))
		}
	}
	return size
}

// Without leaves out one name. An entry need not depend on itself, since its invalidation removes it.
func (b Basis) Without(cache, name string) Basis {
	has := func(g Group) bool { return g.Cache == cache && slices.Contains(g.Names, name) }
	if !slices.ContainsFunc(b, has) {
		return b
	}
	var rest Basis
	for _, g := range b {
		if has(g) {
			g.Names = slices.DeleteFunc(slices.Clone(g.Names), func(other string) bool { return other == name })
			if len(g.Names) == 0 {
				continue
			}
		}
		rest = append(rest, g)
	}
	return rest
}

// Encode returns the stored form. Each group is its cache, log, position, count of
// names and names. A number is a varint, and a string has its length before it.
func (b Basis) Encode() string {
	var out []byte
	text := func(s string) { out = append(binary.AppendUvarint(out, uint64(len(s))), s...) }
	for _, g := range b {
		text(g.Cache)
		text(g.Log)
		out = binary.AppendUvarint(out, uint64(g.Position))
		out = binary.AppendUvarint(out, uint64(len(g.Names)))
		for _, name := range g.Names {
			text(name)
		}
	}
	return string(out)
}

// Decode undoes Encode. What it cannot read is Unbounded, and so a miss.
func Decode(stored string) Basis {
	var b Basis
	for in := (reader{rest: stored}); in.rest != ""; {
		g := Group{Cache: in.text(), Log: in.text(), Position: in.number(math.MaxInt64)}
		if count := in.number(int64(min(len(in.rest), MaxNames))); count > 0 {
			g.Names = make([]string, count)
		}
		for i := range g.Names {
			g.Names[i] = in.text()
		}
		if in.failed || len(b) > maxGroups {
			return Unbounded
		}
		b = append(b, g)
	}
	return b
}

type reader struct {
	rest   string
	failed bool
}

func (r *reader) number(limit int64) int64 {
	n, size := binary.Uvarint([]byte(r.rest[:min(len(r.rest), binary.MaxVarintLen64)]))
	if size <= 0 || n > uint64(limit) {
		r.failed = true
		return 0
	}
	r.rest = r.rest[size:]
	return int64(n)
}

func (r *reader) text() string {
	size := int(r.number(int64(len(r.rest))))
	if size > len(r.rest) {
		r.failed = true
		return ""
	}
	s := r.rest[:size]
	r.rest = r.rest[size:]
	return s
}
