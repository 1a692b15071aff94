package flight

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"

	"github.com/shopcache/shopcache/cache/internal/cacheerr"
	"github.com/shopcache/shopcache/cache/internal/entry"
	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/service"
)

const (
	// maxFlights bounds the keys being fetched at once, which outlive callers that gave up.
	maxFlights = 1 << 18
	// RecentKeys is how many keys Sample draws from.
	RecentKeys = 4096
)

var errTooMany = errs.Wrapf(cacheerr.ErrOverloaded, "%d keys are being fetched", maxFlights)

type name struct {
	id   string
	mode Mode
}

// Table has the flights of one Loader.
type Table struct {
	ticks atomic.Uint64
	keys  entry.Keyspace

	mu      sync.Mutex
	open    map[name]*Flight // those that new callers may join
	running int
	recent  []entry.Key // by hash; made with the first flight
}

// NewTable returns an empty table for ids of the keyspace.
func NewTable(keys entry.Keyspace) *Table { return &Table{keys: keys, open: map[name]*Flight{}} }

// Tick orders arrivals and the steps of flights on this instance.
func (t *Table) Tick() uint64 { return t.ticks.Add(1) }

// Join adds a caller to the key's flight, which it starts if there is none.
func (t *Table) Join(key entry.Key, mode Mode) (Ticket, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	f := t.open[name{key.ID, mode}]
	switch {
	case f == nil && t.running >= maxFlights:
		return Ticket{}, errTooMany
	case f == nil:
		f = &Flight{Key: key, Mode: mode}
		t.open[name{key.ID, mode}] = f
		t.running++
		t.remember(key)
		return Ticket{Flight: f, Leader: true}, nil
	case f.loading && f.superseded == nil:
		f.superseded = make(chan struct{})
	}
	return Ticket{Flight: f, superseded: f.superseded}, nil
}

// Solo starts a flight that nobody can join.
func (t *Table) Solo(key entry.Key, mode Mode) Ticket {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.running++
	return Ticket{Flight: &Flight{Key: key, Mode: mode}, Leader: true}
}

// Wait returns the flight's outcome. It returns nil if ctx ends, or if the
// caller joined a running load whose key has been invalidated since.
func (t *Table) Wait(ctx context.Context, ticket Ticket) *Outcome {
	f := ticket.Flight
	t.mu.Lock()
	if f.finished {
		t.mu.Unlock()
		return &f.outcome
	}
	if f.done == nil {
		f.done = make(chan struct{})
	}
	t.mu.Unlock()

	select {
	case <-f.done:
		return &f.outcome
	case <-ticket.superseded:
	case <-ctx.Done():
	}
	return nil
}

// Finish ends a flight, and wakes its callers.
func (t *Table) Finish(f *Flight, o Outcome) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.open[name{f.ID, f.Mode}] == f {
		delete(t.open, name{f.ID, f.Mode})
	}
	t.running--
	f.outcome = o
	f.finished = true
	if f.done != nil {
		close(f.done)
	}
}

// BeginLoad notes that the flights are about to read the source, and returns a tick.
func (t *Table) BeginLoad(flights []*Flight) uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, f := range flights {
		f.loading = true
	}
	return t.Tick()
}

// LoadsFor reports whether the ticket's caller leads its flight, and the load has begun.
func (t *Table) LoadsFor(ticket Ticket) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return ticket.Leader && ticket.Flight.loading
}

// Listen returns a signal that is raised when one of the flights has news.
func (t *Table) Listen(flights []*Flight) service.Signal {
	news := service.NewSignal()
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, f := range flights {
		f.news = news
	}
	return news
}

// LendSlot lets a flight load without a slot of its own, since a load that holds one
// waits for it. If all slots were held by such loads, none could go on. The same goes
// for the key's flights of other modes, which may hold its lease.
func (t *Table) LendSlot(f *Flight) {
	f.hasSlot.Store(true)
	t.each(f.ID, func(f *Flight) {
		f.hasSlot.Store(true)
		f.news.Raise()
	})
}

// Wake has the id's flights look at Redis again.
func (t *Table) Wake(id string) {
	t.each(id, func(f *Flight) { f.news.Raise() })
}

// Supersede closes the id's running loads to new callers, and sends those who
// joined them late elsewhere. The outcome's checks would turn them away as
// well, but only after the old load had ended.
func (t *Table) Supersede(id string) { t.each(id, t.supersede) }

// SupersedeAll is Supersede for every id.
func (t *Table) SupersedeAll() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, f := range t.open {
		t.supersede(f)
	}
}

func (t *Table) supersede(f *Flight) {
	if !f.loading {
		f.news.Raise()
		return
	}
	delete(t.open, name{f.ID, f.Mode})
	if f.superseded != nil {
		close(f.superseded)
	}
}

func (t *Table) each(id string, visit func(*Flight)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for mode := range Strict + 1 {
		if f := t.open[name{id, mode}]; f != nil {
			visit(f)
		}
	}
}

// remember keeps a key for Sample, since an id cannot be turned back into one.
func (t *Table) remember(key entry.Key) {
	if t.recent == nil {
		t.recent = make([]entry.Key, RecentKeys)
	}
	t.recent[xxhash.Sum64String(key.ID[len(t.keys.Prefix()):])%RecentKeys] = key
}

// Sample returns up to n keys that have had a flight lately, at random.
func (t *Table) Sample(n int) (keys []entry.Key) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, i := range rand.Perm(len(t.recent)) {
		if t.recent[i].ID != "" && len(keys) < n {
			keys = append(keys, t.recent[i])
		}
	}
	return keys
}
