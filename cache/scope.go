package cache

import (
	"context"
	"errors"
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

var errSelfLoad = errors.New("cache: a load asked the cache for the key that it is loading")

// scope travels in the ctx of a load or a commit, so that a read made inside
// it does not wait for what its own caller holds.
type scope struct {
	parent *scope
	ids    []string // whose leases it holds
	load   bool     // it holds a place under MaxLoads too
	ended  atomic.Bool
}

// scopeKey differs between Loaders.
type scopeKey struct{ loader *leases }

func (l *Loader[K, V]) scopeOf(ctx context.Context) *scope {
	s, _ := ctx.Value(scopeKey{&l.leases}).(*scope)
	return s
}

// enter opens a scope. The caller ends it, since a ctx can outlive its function.
func (l *Loader[K, V]) enter(ctx context.Context, ids []string, load bool) (context.Context, *scope) {
	s := &scope{parent: l.scopeOf(ctx), ids: ids, load: load}
	return context.WithValue(ctx, scopeKey{&l.leases}, s), s
}

// outside returns a ctx with the same values, for work that no scope waits for.
func (l *Loader[K, V]) outside(ctx context.Context) context.Context {
	return context.WithValue(ctx, scopeKey{&l.leases}, (*scope)(nil))
}

func (s *scope) running() bool { return s != nil && (!s.ended.Load() || s.parent.running()) }

func (s *scope) holdsPlace() bool {
	for ; s != nil; s = s.parent {
		if s.load && !s.ended.Load() {
			return true
		}
	}
	return false
}

// leases reports whether a running scope holds the id. A commit may read its
// key and a batch one of its members, but a load that asks for all that it is
// loading would recur without end.
func (s *scope) leases(id string) (bool, error) {
	holders := 0
	for ; s != nil; s = s.parent {
		if !s.ended.Load() && slices.Contains(s.ids, id) {
			if holders++; holders > maxReentries || s.load && len(s.ids) == 1 {
				return false, errSelfLoad
			}
		}
	}
	return holders > 0, nil
}

// mayCross reports whether two such scopes could wait for each other although no
// row depends on itself: two commits or batches that each read a key of the other.
func (s *scope) mayCross() bool {
	for ; s != nil; s = s.parent {
		if !s.ended.Load() && (!s.load || len(s.ids) > 1) {
			return true
		}
	}
	return false
}
