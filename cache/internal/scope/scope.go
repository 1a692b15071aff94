// Package scope marks a ctx as that of a running load or commit, so that a read
// of any Loader can tell that something is being built on its answer. Methods that
// look at the running scopes may be called on a nil *Scope, which is outside all.
package scope

import (
	"context"
	"errors"
	"iter"
	"slices"
	"sync/atomic"
	"time"

	"github.com/shopcache/shopcache/cache/internal/basis"
)

// maxReentries is how many nested batches may all hold one key.
const maxReentries = 8

var errSelfLoad = errors.New("cache: a load asked the cache for the key that it is loading")

// openScopes counts the running loads and commits of all Loaders. While there are
// none, no read can be inside one, and a local hit need not search its ctx.
var openScopes atomic.Int64

// Scope is one running load or commit. It travels in the ctx, where a read of any
// Loader finds it. That read then takes no old copy, does not wait for what its
// own caller holds, and tells the scope what kind of answer it got.
type Scope struct {
	Began time.Time

	parent *Scope
	owner  string   // names its Loader
	ids    []string // whose leases it holds
	load   bool     // it holds a slot under MaxLoads too
	ended  atomic.Bool
	// degraded says that it was given a stale value, a Fallback's, or one built on those.
	degraded atomic.Bool
	read     basis.Builder
	feeds    *Scope // is built on all that this one reads; may be nil
}

type scopeKey struct{}

// Of returns the innermost running scope of a ctx, or nil.
func Of(ctx context.Context) *Scope {
	if openScopes.Load() == 0 {
		return nil
	}
	return findScope(ctx)
}

func findScope(ctx context.Context) *Scope {
	s, _ := ctx.Value(scopeKey{}).(*Scope)
	for s != nil && s.ended.Load() {
		s = s.parent
	}
	return s
}

// Enter opens a scope. The caller ends it, since a ctx can outlive its function.
func Enter(ctx context.Context, owner string, ids []string, load bool) (context.Context, *Scope) {
	s := &Scope{Began: time.Now(), parent: Of(ctx), owner: owner, ids: ids, load: load}
	if !load { // a load passes its basis on with its row, and a commit has no other way
		s.feeds = s.parent.Tracking(ctx)
	}
	openScopes.Add(1)
	return context.WithValue(ctx, scopeKey{}, s), s
}

// End closes the scope. Reads with its ctx are outside it from then on.
func (s *Scope) End() {
	s.ended.Store(true)
	openScopes.Add(-1)
}

// Outside returns a ctx with the same values, for work that no scope builds on.
func Outside(ctx context.Context) context.Context {
	return context.WithValue(ctx, scopeKey{}, (*Scope)(nil))
}

// running yields the scope and those around it, unless they have ended.
func (s *Scope) running() iter.Seq[*Scope] {
	return func(yield func(*Scope) bool) {
		for at := s; at != nil; at = at.parent {
			if !at.ended.Load() && !yield(at) {
				return
			}
		}
	}
}

// Degrade keeps what the running scopes are building out of their caches.
func (s *Scope) Degrade() {
	for at := range s.running() {
		at.degraded.Store(true)
	}
}

// Within reports whether one of the running scopes belongs to the owner.
func (s *Scope) Within(owner string) bool {
	for at := range s.running() {
		if at.owner == owner {
			return true
		}
	}
	return false
}

// HoldsSlot reports whether a running scope is one of the owner's loads, and so counts under its MaxLoads.
func (s *Scope) HoldsSlot(owner string) bool {
	for at := range s.running() {
		if at.owner == owner && at.load {
			return true
		}
	}
	return false
}

// Leases reports whether a running scope holds the owner's id. A commit may read
// its key and a batch one of its members, but a load that asks for all that it is
// loading would recur without end.
func (s *Scope) Leases(owner, id string) (bool, error) {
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

// MayDeadlock reports whether two such scopes could wait for each other although no
// row depends on itself: two commits or batches that each read a key of the other.
func (s *Scope) MayDeadlock() bool {
	for at := range s.running() {
		if !at.load || len(at.ids) > 1 {
			return true
		}
	}
	return false
}

// Degraded reports whether Degrade was called inside the scope.
func (s *Scope) Degraded() bool { return s.degraded.Load() }

type untrackedKey struct{}

// Untracked returns a ctx whose reads are no dependencies of the present scope.
// The loads that those reads start have scopes of their own, which are tracked.
func Untracked(ctx context.Context) context.Context {
	return context.WithValue(ctx, untrackedKey{}, Of(ctx))
}

// Tracking returns the scope, or nil if it is not built on reads with this ctx.
func (s *Scope) Tracking(ctx context.Context) *Scope {
	if s == nil || ctx.Value(untrackedKey{}) == s {
		return nil
	}
	return s
}

// BuildOn notes what the scope has read.
func (s *Scope) BuildOn(groups ...basis.Group) {
	for at := s; at != nil; at = at.feeds {
		at.read.Add(groups...)
	}
}

// Basis returns all that the scope has read.
func (s *Scope) Basis() basis.Basis { return s.read.Basis() }
