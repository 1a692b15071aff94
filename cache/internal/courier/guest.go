package courier

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/bloom"
	"github.com/shopcache/shopcache/cache/internal/cacheerr"
	"github.com/shopcache/shopcache/cache/internal/invalidation"
	"github.com/shopcache/shopcache/cache/internal/peers"
	"github.com/shopcache/shopcache/cache/internal/region"
	"github.com/shopcache/shopcache/cache/internal/report"
	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/outpost"
	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/internal/settings"
)

const (
	// maxGuests is the number of open guests past which an unused one is closed for each new one.
	maxGuests = 256
	// giveUpWithin is how long a sender waits for Redis to discard a filter.
	giveUpWithin = 2 * time.Second
)

// guest is an instance of a cache that nothing in this process has open. It stays on the
// cache's roll, and so hands its invalidations back if Redis loses them.
type guest struct {
	peer     *peers.Peer
	filter   outpost.Filter // nil without one
	stranger region.Stranger
	users    int // guarded by the mutex of guests
}

type guests struct {
	client rueidis.Client
	cfg    Config

	mu   sync.Mutex
	open map[Address]*guest // nil once closed
}

// with calls use with the Address's guest.
func (gs *guests) with(to Address, use func(*guest) error) error {
	to.Again = 0
	g, err := gs.enter(to)
	if err != nil {
		return err
	}
	defer func() {
		gs.mu.Lock()
		defer gs.mu.Unlock()
		g.users--
	}()
	return use(g)
}

func (gs *guests) enter(to Address) (g *guest, err error) {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	if gs.open == nil {
		return nil, cacheerr.ErrClosed
	}
	if g = gs.open[to]; g == nil {
		if g, err = gs.start(to); err != nil {
			return nil, errs.Wrap(cacheerr.ErrInvalid, err)
		}
		gs.makeRoom()
		gs.open[to] = g
	}
	g.users++
	return g, nil
}

func (gs *guests) makeRoom() {
	for to, g := range gs.open {
		if len(gs.open) >= maxGuests && g.users == 0 {
			delete(gs.open, to)
			g.close()
		}
	}
}

func (gs *guests) start(to Address) (*guest, error) {
	if err := settings.Name("the cache's name", to.Cache); err != nil {
		return nil, err
	}
	g, owner := &guest{}, service.New()
	if to.Filter != "" {
		named, err := bloom.New(nil, bloom.Config{Name: to.Filter, Capacity: 1, MinReplicas: gs.cfg.MinReplicas, Logger: gs.cfg.Logger})
		if err != nil {
			return nil, err
		}
		defer named.Close()
		g.filter = outpost.Behind(named).Outpost(outpost.Place{Client: gs.client, Owner: owner, Timeout: gs.cfg.RedisTimeout, ByName: true})
	}
	g.peer = peers.New(owner, peers.Config{
		Client: gs.client, Name: to.Cache, Timeout: gs.cfg.RedisTimeout, MinReplicas: gs.cfg.MinReplicas,
		Report: report.New(gs.cfg.Logger, to.Cache), Filter: g.filter,
	})
	g.peer.Needs = to.Needs
	if g.filter == nil || to.OwnFilter {
		g.peer.Redis.LeaveFiltersToReceivers()
	}
	g.peer.Bus.Start(invalidation.Nobody{})
	g.peer.Redis.Enrol(owner)
	return g, nil
}

func (gs *guests) close() {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	var closing sync.WaitGroup
	for _, g := range gs.open {
		closing.Go(g.close)
	}
	closing.Wait()
	gs.open = nil
}

// close delivers nothing that is pending, since its sender was told that it had failed.
func (g *guest) close() { _ = g.peer.Service.Close(service.Shutdown{}) }

// deliver notes the regions' debt first, so that the wait for the replicas covers that too.
func (g *guest) deliver(ctx context.Context, p Parcel, ids []string) error {
	return cmp.Or(g.oweRegions(ctx), deliver(ctx, g.peer, p, ids, false))
}

func (g *guest) oweRegions(ctx context.Context) error {
	if !g.peer.Needs.Regions {
		return nil
	}
	return errs.Wrap(cacheerr.ErrPending, g.stranger.Owe(ctx, g.peer.Keys, g.peer.Redis.Pipeline()))
}

// giveUpFilter has the filter say "maybe". So do those of the regions, once the debt is taken over.
func (g *guest) giveUpFilter(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, giveUpWithin)
	defer cancel()
	g.filter.Lose()
	if !service.Until(ctx, func() bool { return !g.filter.Pending() }) {
		return errs.Wrapf(cacheerr.ErrPending, "the filter %s could not be discarded", g.peer.Needs.Filter)
	}
	return g.oweRegions(ctx)
}
