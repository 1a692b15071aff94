// Package fetch gets rows from beyond process memory. A read goes through its files in order:
//
//   - read.go asks the filter, joins the key's flight, and waits for its outcome.
//   - lookup.go, for the flight's leader, asks Redis for the entry or the lease.
//   - view.go keeps it to the cache's present generation, and waits for roll calls.
//   - judge.go decides whether an entry will do.
//   - basis.go notes what a row is built on, and has that checked.
//   - load.go loads the row, through source.go, and fills the entry.
//
// refresh.go and hot.go start flights that no reader waits for, and write.go fills
// an entry from a commit. early.go answers a reader who cannot wait for its flight,
// window.go lets separate flights share a load, and blame.go keeps bad keys from failing others.
package fetch

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/shopcache/shopcache/cache/internal/cacheerr"
	"github.com/shopcache/shopcache/cache/internal/coding"
	"github.com/shopcache/shopcache/cache/internal/entry"
	"github.com/shopcache/shopcache/cache/internal/flight"
	"github.com/shopcache/shopcache/cache/internal/invalidation"
	"github.com/shopcache/shopcache/cache/internal/local"
	"github.com/shopcache/shopcache/cache/internal/peers"
	"github.com/shopcache/shopcache/cache/internal/remote"
	"github.com/shopcache/shopcache/cache/internal/report"
	"github.com/shopcache/shopcache/cache/internal/rest"
	"github.com/shopcache/shopcache/internal/redis/link"
	"github.com/shopcache/shopcache/internal/service"
)

// Filter knows which keys have no row.
type Filter interface {
	MayContain(ctx context.Context, key string) bool
}

// Config holds the parts that a Fetcher works with, and its share of cache.Config.
type Config struct {
	Keys     entry.Keyspace
	Memory   *local.Memory
	Redis    *remote.Redis
	Replicas *remote.Replicas // may be nil
	Bus      *invalidation.Bus
	Coder    *coding.Coder
	Checker  *peers.Checker
	Report   *report.Reporter
	Source   Source
	// Keep puts a row into Memory, under the application's types.
	Keep func(key any, spelled string, row entry.Row, terms local.Terms)

	Filter       Filter  // may be nil
	HotKeys      HotKeys // may be nil
	LocalHotOnly bool
	RedisTimeout time.Duration
	SoftTimeout  time.Duration
	Fallback     Fallback // may be nil
}

// Fetcher runs the flights of one Loader. It is the Receiver of that Loader's Bus.
type Fetcher struct {
	cfg       Config
	svc       *service.Service
	flights   *flight.Table
	leases    *remote.Leases
	source    *limitedSource
	refreshes refreshes
	commits   commits
	windows   windows
	probes    probes
	// staleTrip is how long Redis last took to send a stale entry, as a Duration.
	staleTrip atomic.Int64
}

// New returns a Fetcher that works until the owner closes.
func New(owner *service.Service, cfg Config) *Fetcher {
	flights := flight.NewTable(cfg.Keys)
	f := &Fetcher{
		cfg:     cfg,
		svc:     owner,
		flights: flights,
		leases:  remote.NewLeases(owner, cfg.Redis),
		source: &limitedSource{
			Source: cfg.Source, svc: owner, flights: flights, report: cfg.Report,
			owner: cfg.Redis.Origin(), slots: make(chan struct{}, cfg.Source.MaxLoads),
			calls: sourceCalls{open: map[*sourceCall]struct{}{}}, rest: rest.New(time.Now),
		},
		refreshes: refreshes{ids: map[string]bool{}},
		commits:   commits{ids: map[string]int{}},
	}
	owner.Go(f.source.watch)
	return f
}

// Admit says why a call cannot go beyond process memory. Just after New it
// waits for the first heartbeat, which sets the clock and lets copies be kept.
func (f *Fetcher) Admit(ctx context.Context) error {
	if f.cfg.Bus.State() == link.Starting {
		select {
		case <-f.cfg.Bus.Settled():
		case <-time.After(f.cfg.RedisTimeout - f.cfg.Memory.Now()):
		case <-f.svc.Closing.Done():
		case <-ctx.Done():
		}
	}
	if f.svc.Closing.Err() != nil {
		return cacheerr.ErrClosed
	}
	return ctx.Err()
}

// Sample returns up to n keys that were fetched lately, at random.
func (f *Fetcher) Sample(n int) []entry.Key { return f.flights.Sample(n) }

// Resting reports whether the whole source is being given rest.
func (f *Fetcher) Resting() bool { return f.source.rest.Resting() }

// Loads returns how many loads are running, and how many wait for a permit under MaxFleetLoads.
func (f *Fetcher) Loads() (running, waiting int) {
	waiting = f.source.Fleet.Waiting() // each of these holds a slot already
	return max(len(f.source.slots)-waiting, 0), waiting
}

// HasLoadsToSpare reports whether a load that nobody needs would keep no reader waiting.
func (f *Fetcher) HasLoadsToSpare() bool {
	s := f.source
	return 2*len(s.slots) < s.MaxLoads && s.Fleet.Spare() && !s.rest.Doubts()
}

// Forget outdates the id's copy, and whatever its flights have learnt so far.
func (f *Fetcher) Forget(id string) {
	f.cfg.Memory.Outdate(id)
	f.flights.Supersede(id)
	f.source.rest.Forgive(id)
}

// ForgetAll is Forget for every id.
func (f *Fetcher) ForgetAll() {
	f.cfg.Memory.OutdateAll()
	f.flights.SupersedeAll()
}

// Wake has the flights that wait for the id's lease look at Redis again.
func (f *Fetcher) Wake(id string) { f.flights.Wake(id) }

// Trust says whether copies may be kept in memory.
func (f *Fetcher) Trust(trusted bool) { f.cfg.Memory.Trust(trusted) }
