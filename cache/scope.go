package cache

import (
	"context"
	"errors"
	"iter"
	"slices"
	"sync/atomic"
	"time"
)

const (
	// maxReentries is how many nested batches may all hold one key.
	maxReentries = 8
	// crossingPatience is how long a read inside a commit or a batch waits for
	// others before it goes to the source.
	crossingPatience = 2 * time.Second
)

var (
	errSelfLoad = errors.New("cache: a load asked the cache for the key that it is loading")
	errDegraded = errors.New("a cache that it read could only give a stale value or a Fallback")
)

// openScopes counts the running loads and commits of all Loaders. While there are
// none, no read can be inside one, and a local hit need not search its ctx.
var openScopes atomic.Int64

// scope is one running load or commit. It travels in the ctx, where a read of any
// Loader finds it. That read then takes no old copy, does not wait for what its
// own caller holds, and tells the scope what kind of answer it got.
type scope struct {
	parent *scope
	owner  string   // the origin of its Loader
	ids    []string // whose leases it holds
	load   bool     // it holds a place under MaxLoads too
	ended  atomic.Bool
	// degraded says that it was given a stale value, a Fallback's, or one built on those.
	degraded atomic.Bool
}

type scopeKey struct{}

// scopeOf returns the innermost running scope of a ctx, or nil.
func scopeOf(ctx context.Context) *scope {
	if openScopes.Load() == 0 {
		return nil
	}
	return findScope(ctx)
}

func findScope(ctx context.Context) *scope {
	s, _ := ctx.Value(scopeKey{}).(*scope)
	for s != nil && s.ended.Load() {
		s = s.parent
	}
	return s
}

// enterScope opens a scope. The caller ends it, since a ctx can outlive its function.
func enterScope(ctx context.Context, owner string, ids []string, load bool) (context.Context, *scope) {
	s := &scope{parent: scopeOf(ctx), owner: owner, ids: ids, load: load}
	openScopes.Add(1)
	return context.WithValue(ctx, scopeKey{}, s), s
}

func (s *scope) end() {
	s.ended.Store(true)
	openScopes.Add(-1)
}

// outsideScopes returns a ctx with the same values, for work that no scope builds on.
func outsideScopes(ctx context.Context) context.Context {
	return context.WithValue(ctx, scopeKey{}, (*scope)(nil))
}

// running yields the scope and those around it, unless they have ended.
func (s *scope) running() iter.Seq[*scope] {
	return func(yield func(*scope) bool) {
		for at := s; at != nil; at = at.parent {
			if !at.ended.Load() && !yield(at) {
				return
			}
		}
	}
}

// degrade keeps what the running scopes are building out of their caches.
func (s *scope) degrade() {
	for at := range s.running() {
		at.degraded.Store(true)
	}
}

// within reports whether one of the running scopes belongs to the owner.
func (s *scope) within(owner string) bool {
	for at := range s.running() {
		if at.owner == owner {
			return true
		}
	}
	return false
}

func (s *scope) holdsPlace(owner string) bool {
	for at := range s.running() {
		if at.owner == owner && at.load {
			return true
		}
	}
	return false
}

// leases reports whether a running scope holds the owner's id. A commit may read
// its key and a batch one of its members, but a load that asks for all that it is
// loading would recur without end.
func (s *scope) leases(owner, id string) (bool, error) {
	holders := 0
	for at := range s.running() {
		if at.owner != owner || !slices.Contains(at.ids, id) {
			continue
		}
		holders++
		if holders > maxReentries || at.load && len(at.ids) == 1 {
			return false, errSelfLoad
		}
	}
	return holders > 0, nil
}

// mayCross reports whether two such scopes could wait for each other although no
// row depends on itself: two commits or batches that each read a key of the other.
func (s *scope) mayCross() bool {
	for at := range s.running() {
		if !at.load || len(at.ids) > 1 {
			return true
		}
	}
	return false
}
