// Package peers decides whether what a row was built on still stands. That may lie in
// other caches, on other clients, so it keeps a list of the instances in this process.
package peers

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/shopcache/shopcache/cache/internal/basis"
	"github.com/shopcache/shopcache/cache/internal/entry"
	"github.com/shopcache/shopcache/cache/internal/generation"
	"github.com/shopcache/shopcache/cache/internal/invalidation"
	"github.com/shopcache/shopcache/cache/internal/ref"
	"github.com/shopcache/shopcache/cache/internal/region"
	"github.com/shopcache/shopcache/cache/internal/remote"
	"github.com/shopcache/shopcache/internal/redis/link"
	"github.com/shopcache/shopcache/internal/service"
)

// Peer is an open Loader or Invalidator.
type Peer struct {
	Service *service.Service
	Keys    entry.Keyspace
	Redis   *remote.Redis
	Bus     *invalidation.Bus
	Regions *region.Regions // nil without any

	// These are set before Join.
	Needs       ref.Needs
	OnlyListens bool // it was opened for a dependant, and knows nothing of the cache's config
}

// Of returns the open peers of the cache with that name.
func Of(name string) []*Peer { return peersOf(entry.NewKeyspace(name).Prefix()) }

// Needing returns the Ref as a Loader of its cache in this process would have made it.
func Needing(r ref.Ref) ref.Ref {
	name, _, _, _ := r.Parts()
	for _, p := range Of(name) {
		if p.Needs != (ref.Needs{}) {
			return r.Needing(p.Needs)
		}
	}
	return r
}

// open has the peers by the start of their ids. Readers take no lock, so it is copied for each change.
var open struct {
	mu    sync.Mutex
	peers atomic.Pointer[map[string][]*Peer]
}

func peersOf(cache string) []*Peer {
	if all := open.peers.Load(); all != nil {
		return (*all)[cache]
	}
	return nil
}

func change(cache string, edit func([]*Peer) []*Peer) {
	open.mu.Lock()
	defer open.mu.Unlock()
	all := map[string][]*Peer{}
	if before := open.peers.Load(); before != nil {
		all = maps.Clone(*before)
	}
	all[cache] = edit(slices.Clone(all[cache]))
	if len(all[cache]) == 0 {
		delete(all, cache)
	}
	open.peers.Store(&all)
}

// Join puts the peer on the list.
func (p *Peer) Join() {
	change(p.Keys.Prefix(), func(peers []*Peer) []*Peer { return append(peers, p) })
}

// Leave takes it off. What it knew goes with it, and it may have been the only one to
// hear of the cache's invalidations, so nothing that was built on the cache stays in memory.
func (p *Peer) Leave() {
	p.Redis.SetHearing(link.Deaf)
	p.Redis.Log.OutdateAll()
	change(p.Keys.Prefix(), func(peers []*Peer) []*Peer {
		return slices.DeleteFunc(peers, func(other *Peer) bool { return other == p })
	})
}

// follows reports whether the peer's last view was of the group's log.
func (p *Peer) follows(g *basis.Group) bool {
	view := p.Redis.Log.Latest()
	return view != nil && view.AnswersFor(g)
}

// mirror returns the peer's view if that has missed nothing that this process has heard, or nil.
func (p *Peer) mirror() *generation.View {
	view := p.Redis.Log.Current()
	if view == nil || p.Redis.Hearing() != link.Live || view.Outdated() {
		return nil
	}
	return view
}

// Heeded reports whether this process will hear of the basis's invalidations, as well as
// it does of those of any copy in memory: its messages arrive, or Redis is out of reach.
func Heeded(b basis.Basis) bool {
	for i := range b {
		g := &b[i]
		heeds := func(p *Peer) bool {
			state := p.Redis.Hearing()
			return (state == link.Live || state == link.Unreachable) && (g.Log == "" || p.follows(g))
		}
		if !slices.ContainsFunc(peersOf(g.Cache), heeds) {
			return false
		}
	}
	return true
}
