// Package ref is the inside of cache.Ref, for the packages that store Refs or
// invalidate them. A cache.Ref converts to a [Ref] and back.
package ref

import (
	"strconv"
	"time"

	"github.com/shopcache/shopcache/cache/internal/cacheerr"
	"github.com/shopcache/shopcache/internal/errs"
)

// Kind says what a Ref names. Its values may be stored.
type Kind byte

// The kinds. An Invalidator has a method for each: Invalidate, InvalidateTags and Clear.
const (
	Key Kind = 'k'
	Tag Kind = 't'
	All Kind = '*'
)

var errZero = errs.Wrapf(cacheerr.ErrInvalid, "the Ref is empty; get one from a Loader's Ref or TagRef")

// Ref names something in a cache.
type Ref struct {
	cache string
	kind  Kind
	text  string
	needs Needs
	err   error
}

// Needs is what an invalidation of a cache takes beyond its own Redis. A Ref carries
// it, so that a process with no Loader of that cache can do the whole job.
type Needs struct {
	// Filter is the Name of the cache's bloom.Filter, if that is kept in Redis.
	Filter string
	// OwnFilter is set for a Filter that its Name may not reach: one of another type,
	// in process memory, or on another client.
	OwnFilter bool
	Regions   bool
	Again     time.Duration // InvalidateAgain
}

// Covers reports whether an instance with these Needs reaches all that the others name.
func (n Needs) Covers(others Needs) bool {
	filter := others.Filter == "" || others.Filter == n.Filter
	return filter && (n.OwnFilter || !others.OwnFilter) && (n.Regions || !others.Regions)
}

// Needing returns the Ref with the Needs of the instance that makes it.
func (r Ref) Needing(needs Needs) Ref {
	r.needs = needs
	return r
}

// Needs undoes Needing.
func (r Ref) Needs() Needs { return r.needs }

// New returns a Ref to a key, as its Loader spells it, or to a tag. All has no text.
func New(cache string, kind Kind, text string) Ref { return Ref{cache: cache, kind: kind, text: text} }

// Bad returns the Ref of a key or tag that was refused.
func Bad(cache string, err error) Ref { return Ref{cache: cache, err: err} }

// Parts undoes New. For a Ref that is Bad or zero, the error matches cache.ErrInvalid.
func (r Ref) Parts() (cache string, kind Kind, text string, err error) {
	if r.err == nil && r.kind == 0 {
		return "", 0, "", errZero
	}
	return r.cache, r.kind, r.text, r.err
}

func (r Ref) String() string {
	switch r.kind {
	case Key:
		return "key " + strconv.Quote(r.text) + " of " + r.cache
	case Tag:
		return "tag " + strconv.Quote(r.text) + " of " + r.cache
	case All:
		return "the cache " + r.cache
	}
	return "an invalid Ref"
}
