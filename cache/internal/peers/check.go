package peers

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/shopcache/shopcache/cache/internal/basis"
	"github.com/shopcache/shopcache/cache/internal/generation"
)

// maxReadings bounds the readings of one log for one check, while failovers or Clears keep coming.
const maxReadings = 3

var errUnsteady = errors.New("the log keeps changing")

// Cause is why a basis does not stand.
type Cause uint8

// The causes. With the last two it may yet stand.
const (
	None Cause = iota
	Invalidated
	Pending   // an invalidation has not reached Redis
	Cleared   // the log is of another generation, or on another Redis
	Forgotten // the log does not reach back so far
	Unreadable
)

// Verdict is the result of a check.
type Verdict struct {
	Cause Cause
	// Cache and Name say where the cause lies. With no Name it concerns the whole cache.
	Cache, Name string

	// Tick is of the news, and the basis stood at it.
	Tick uint64
	// Heeded says that any later invalidation will be in the news.
	Heeded bool
}

// Checker checks the rows of one Loader.
type Checker struct {
	Own *Peer
	// Follow opens a peer for a cache that has none in this process, if it can.
	Follow func(cache string)
}

// Ask says how current a check must be.
type Ask struct {
	// After is a time by which a reading of a log must not have begun.
	After time.Time
	// Strict has the logs read even if this process is hearing their messages.
	Strict bool
	// Hurried takes a log on a slow primary for one that cannot be read.
	Hurried bool
}

type witness struct {
	peer *Peer
	view *generation.View
}

// Check decides whether the basis stands, and if so moves its positions up to the present.
// Whatever inherits it is then not ended by invalidations that came before it was read.
func (c *Checker) Check(ctx context.Context, b basis.Basis, ask Ask) Verdict {
	var room [4]witness
	witnesses := room[:0]
	if ask.Strict && len(b) > 1 {
		c.startReadings(b, ask)
	}
	for i := range b {
		w, cause := c.findWitness(ctx, &b[i], ask)
		if cause != None {
			return Verdict{Cause: cause, Cache: b[i].Cache}
		}
		witnesses = append(witnesses, w)
	}

	// An invalidation is first recorded or made pending, and then put in the news. Here
	// the order is the opposite, so it is either found below or is news after the tick.
	verdict := Verdict{Tick: basis.Now(), Heeded: true}
	for i, w := range witnesses {
		g := &b[i]
		if cause, name := search(g, w); cause != None {
			return Verdict{Cause: cause, Cache: g.Cache, Name: name}
		}
		now := w.peer.mirror()
		verdict.Heeded = verdict.Heeded && now != nil && now.AnswersFor(g)
	}
	return verdict
}

// startReadings has the logs read side by side.
func (c *Checker) startReadings(b basis.Basis, ask Ask) {
	for i := range b {
		if p := c.likeliest(&b[i], peersOf(b[i].Cache)); p != nil {
			p.Redis.Log.ReadAfter(ask.After)
		}
	}
}

// likeliest prefers a peer that follows the group's log, and then one that shares this Loader's fate.
func (c *Checker) likeliest(g *basis.Group, peers []*Peer) (best *Peer) {
	if len(peers) == 1 {
		return peers[0]
	}
	most := -1
	for _, p := range peers {
		score := 0
		if p.Redis.Link() == c.Own.Redis.Link() {
			score += 4
		}
		if p.follows(g) {
			score += 2
		}
		if p == c.Own {
			score++
		}
		if score > most {
			best, most = p, score
		}
	}
	return best
}

// findWitness returns a view of the group's log. Two caches may have one name and
// different servers, so each client that has the name is asked in turn.
func (c *Checker) findWitness(ctx context.Context, g *basis.Group, ask Ask) (witness, Cause) {
	if g.Log == "" {
		return witness{}, Unreadable
	}
	peers := peersOf(g.Cache)
	if len(peers) == 0 {
		c.Follow(g.Cache)
		peers = peersOf(g.Cache)
	}
	cause := Unreadable
	for len(peers) > 0 {
		p := c.likeliest(g, peers)
		if view := p.mirror(); !ask.Strict && view != nil && view.AnswersFor(g) {
			return witness{p, view}, None
		}
		if ask.Hurried && p.Redis.Slow(p.Redis.Log.Key()) {
			return witness{}, Unreadable
		}
		view, err := p.read(ctx, ask.After)
		switch {
		case err != nil:
			return witness{}, Unreadable
		case view.AnswersFor(g):
			return witness{p, view}, None
		}
		cause = Cleared
		peers = slices.DeleteFunc(slices.Clone(peers), func(other *Peer) bool { return other.Redis.Link() == p.Redis.Link() })
	}
	return witness{}, cause
}

// read returns a view that was asked for after the time, and that no roll call has overtaken.
// A new peer joins the roll of each primary, and each joining can overtake one more reading.
func (p *Peer) read(ctx context.Context, after time.Time) (*generation.View, error) {
	log := p.Redis.Log
	for i := 0; i < maxReadings+len(p.Redis.Link().View().Servers); i++ {
		view, err := p.Redis.Patiently(ctx, func() (*generation.View, error) {
			reading := log.ReadAfter(after)
			after = time.Now()
			return reading.Await(ctx)
		})
		if err != nil || log.Steady(view) {
			return view, err
		}
	}
	return nil, errUnsteady
}

// search also asks the cache's other peers. One of them may have just made an
// invalidation, which its caller must see before the message has reached the witness.
//
// It looks at what is pending first, since a delivery is recorded before it stops being pending.
func search(g *basis.Group, w witness) (Cause, string) {
	peers := peersOf(g.Cache)
	for _, p := range peers {
		if !p.Bus.AnyPending() || !p.follows(g) && p.Redis.Link() != w.peer.Redis.Link() {
			continue
		}
		if len(g.Names) == 0 {
			return Pending, ""
		}
		for _, name := range g.Names {
			if p.Bus.IsPending(g.Cache + name) {
				return Pending, name
			}
		}
	}
	if latest := w.peer.Redis.Log.Latest(); !latest.AnswersFor(g) {
		return Cleared, ""
	}
	found := w.view.Search(g)
	for _, p := range peers {
		if found.Invalidated || p == w.peer {
			continue
		}
		if view := p.Redis.Log.Latest(); view != nil && view.AnswersFor(g) {
			other := view.Search(g)
			found.Invalidated, found.Name = other.Invalidated, other.Name
		}
	}
	switch {
	case found.Invalidated:
		return Invalidated, found.Name
	case found.Forgotten:
		return Forgotten, ""
	}
	g.Position = found.Position
	return None, ""
}
