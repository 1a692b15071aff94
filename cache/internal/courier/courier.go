// Package courier invalidates any cache by its name, for the outbox and the followers.
//
// It sends through a Loader or an Invalidator of this process, if one reaches all that the
// Refs' maker did. Otherwise it opens a guest, which knows the cache only by the Refs' Needs.
package courier

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/cache/internal/cacheerr"
	"github.com/shopcache/shopcache/cache/internal/peers"
	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/redis/link"
	"github.com/shopcache/shopcache/internal/service"
)

// batchIDs bounds the ids of one call on a Bus.
const batchIDs = 10_000

// ErrNoLoader means that all was done but for a Filter that only a Loader or an Invalidator
// can reach. Those that were listening have added the keys, but nobody has confirmed that.
var ErrNoLoader = errors.New("only a process with a Loader of this cache can reach its Filter")

// Config has the fields of that name in cache.Config, for the guests. RedisTimeout is required.
type Config struct {
	RedisTimeout time.Duration
	MinReplicas  int
	Logger       *slog.Logger
}

// Courier is safe for concurrent use.
type Courier struct {
	link   *link.Link
	guests guests
}

// New returns a Courier that works until its owner stops. It does not wait for Redis.
func New(owner *service.Service, client rueidis.Client, cfg Config) *Courier {
	c := &Courier{link: link.Open(owner, client), guests: guests{client: client, cfg: cfg, open: map[Address]*guest{}}}
	c.link.OnStop(owner, c.guests.close)
	return c
}

// Send returns nil once the Parcel would outlive this process: Redis has the invalidation and the
// Filter's keys, and other regions have it or are noted as owed. After an error, send it again.
// It repeats nothing: see [Courier.Again].
func (c *Courier) Send(ctx context.Context, p Parcel) error { return c.send(ctx, p, false) }

// SendOwn is Send for a writer that will read what it wrote. Whatever the result, no Loader
// on this client returns the old values afterwards.
func (c *Courier) SendOwn(ctx context.Context, p Parcel) error { return c.send(ctx, p, true) }

// Again returns how long after Send the Parcel is to be sent once more, or 0.
func (c *Courier) Again(to Address) time.Duration {
	again := to.Again
	for _, peer := range peers.Of(to.Cache) {
		again = max(again, peer.Needs.Again)
	}
	return again
}

func (c *Courier) send(ctx context.Context, p Parcel, own bool) error {
	ids := p.ids()
	var failure error
	var used []*peers.Peer
	for _, peer := range c.peersOf(p.Address) {
		wanted := own || reaches(peer, p.Address) && !slices.ContainsFunc(used, standsInFor(peer))
		if !wanted || !peer.Service.Enter() {
			continue
		}
		failure = cmp.Or(failure, deliver(ctx, peer, p, ids, own))
		peer.Service.Leave()
		used = append(used, peer)
	}

	// What is left is for guests. A peer on another client may be on another Redis.
	rest, delivered := p.Address, false
	for _, peer := range used {
		if reaches(peer, p.Address) {
			rest.OwnFilter, rest.Regions = false, false
			delivered = delivered || peer.Redis.Link() == c.link
		}
	}
	if !delivered {
		failure = cmp.Or(failure, c.guests.with(rest, func(g *guest) error { return g.deliver(ctx, p, ids) }))
	}
	if p.Unnamed {
		failure = cmp.Or(failure, c.giveUpFilters(ctx, p.Address, used))
	}
	if failure == nil && rest.OwnFilter && len(p.Keys) > 0 {
		return ErrNoLoader
	}
	return failure
}

// peersOf returns the peers on the Courier's client. Those on other clients are other
// instances, which hear through Redis. They are included only if none here can do the job.
func (c *Courier) peersOf(to Address) []*peers.Peer {
	all := peers.Of(to.Cache)
	here := slices.DeleteFunc(slices.Clone(all), func(peer *peers.Peer) bool { return peer.Redis.Link() != c.link })
	if slices.ContainsFunc(here, func(peer *peers.Peer) bool { return reaches(peer, to) }) {
		return here
	}
	return all
}

func reaches(peer *peers.Peer, to Address) bool {
	return !peer.OnlyListens && peer.Needs.Covers(to.Needs)
}

// standsInFor returns a test for peers that do all that this one would.
func standsInFor(peer *peers.Peer) func(*peers.Peer) bool {
	return func(other *peers.Peer) bool {
		return other.Redis.Link() == peer.Redis.Link() && other.Needs.Covers(peer.Needs) && !peer.Needs.OwnFilter
	}
}

func deliver(ctx context.Context, peer *peers.Peer, p Parcel, ids []string, insist bool) (err error) {
	defer service.Recover(&err, "the Filter")
	if p.All || p.Unnamed {
		err = peer.Bus.DeliverClear(ctx)
	}
	for batch := range slices.Chunk(ids, batchIDs) {
		if err == nil || insist {
			err = cmp.Or(err, peer.Bus.Deliver(ctx, batch, insist))
		}
	}
	if err != nil {
		return err
	}
	return errs.Wrap(cacheerr.ErrPending, peer.Regions.AwaitSafe(ctx))
}

// GiveUpFilters is the part of an Unnamed Parcel that is not the Clear, so that it can be retried alone.
func (c *Courier) GiveUpFilters(ctx context.Context, to Address) error {
	return c.giveUpFilters(ctx, to, peers.Of(to.Cache))
}

// giveUpFilters reaches the filters that the Address names, and those of the peers.
func (c *Courier) giveUpFilters(ctx context.Context, to Address, used []*peers.Peer) (err error) {
	all := []Address{to}
	for _, peer := range used {
		all = append(all, Address{to.Cache, peer.Needs})
	}
	for _, each := range slices.Compact(all) {
		if each.Filter != "" {
			err = cmp.Or(err, c.guests.with(each, func(g *guest) error { return g.giveUpFilter(ctx) }))
		}
	}
	return err
}
