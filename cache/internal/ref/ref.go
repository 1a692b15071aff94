// Package ref is the inside of cache.Ref, for the packages that store Refs or
// invalidate them. A cache.Ref converts to a [Ref] and back.
package ref

import (
	"strconv"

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
	err   error
}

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
