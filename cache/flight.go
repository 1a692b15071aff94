package cache

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/shopcache/shopcache/internal/service"
)

// maxFlights bounds the keys being fetched at once, which outlive callers that gave up.
const maxFlights = 1 << 18

var errTooManyFlights = fmt.Errorf("%w: %d keys are being fetched", ErrOverloaded, maxFlights)

// origin says where an answer came from.
type origin uint8

const (
	fromSource origin = iota // or from nowhere: it failed
	fromRedis
	fromStale
	fromFilter
)

// mode is how current a reader needs its answer to be.
type mode uint8

const (
	plain mode = iota
	// nestedRead is inside a load or a commit. It asks the primary, and takes a
	// stale value only when the source fails.
	nestedRead
	// strictRead asks the primary too, and never takes a stale value.
	strictRead
)

// outcome is the end of a flight.
type outcome[V any] struct {
	copy   *localCopy[V] // nil with an error
	err    error
	origin origin
	// asOf is the tick before the step that shows the answer to be current: the
	// Redis read, the accepted fill, or else the start of the load.
	asOf uint64
	// exclusive keeps the answer from callers that arrived after asOf.
	exclusive bool
	// keep lets it into the local level.
	keep bool
	// degraded says that it is stale, or was built on a stale value or a Fallback.
	degraded bool
}

// flight is one fetch of one key, shared by the callers that want it. Each
// mode has flights of its own.
type flight[K comparable, V any] struct {
	key    K
	id     string
	mode   mode
	lookup lookup[V] // belongs to the goroutine that drives the flight

	// The table's mutex guards these.
	loading    bool
	superseded chan struct{}  // made by a caller that joins during the load
	poke       service.Signal // wakes the driver from waiting for a lease or a place
	done       chan struct{}  // made by the first caller that has to wait
	landed     bool

	// lostBefore is set by a caller that has already sat through a load in vain.
	lostBefore atomic.Bool
	// sponsored is set by a caller that holds a place under MaxLoads.
	sponsored atomic.Bool

	outcome outcome[V]
}

type flightKey struct {
	id   string
	mode mode
}

// seat is one caller's place on a flight.
type seat[K comparable, V any] struct {
	flight     *flight[K, V]
	leader     bool
	superseded <-chan struct{}
}

// flights is the table of flights that new callers may join.
type flights[K comparable, V any] struct {
	ticks atomic.Uint64

	mu      sync.Mutex
	open    map[flightKey]*flight[K, V]
	flying  int
	writing map[string]int // ids inside a Write's commit
	recent  *recent[K]
}

// tick orders arrivals and the steps of flights on this instance.
func (t *flights[K, V]) tick() uint64 { return t.ticks.Add(1) }

// join seats a caller on the key's flight. If there was none, the caller is its
// leader, and must see to it that it lands.
func (t *flights[K, V]) join(key K, id string, m mode) (seat[K, V], error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	f := t.open[flightKey{id, m}]
	switch {
	case f == nil && t.flying >= maxFlights:
		return seat[K, V]{}, errTooManyFlights
	case f == nil:
		f = &flight[K, V]{key: key, id: id, mode: m}
		t.open[flightKey{id, m}] = f
		t.flying++
		t.recent.note(key, id)
		return seat[K, V]{flight: f, leader: true}, nil
	case f.loading && f.superseded == nil:
		f.superseded = make(chan struct{})
	}
	return seat[K, V]{flight: f, superseded: f.superseded}, nil
}

// wait returns the flight's outcome. It returns nil if ctx ends, or if the
// caller joined a running load whose key has been invalidated since.
func (t *flights[K, V]) wait(ctx context.Context, s seat[K, V]) *outcome[V] {
	f := s.flight
	t.mu.Lock()
	if f.landed {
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
	case <-s.superseded:
	case <-ctx.Done():
	}
	return nil
}

// land ends a flight. The copy enters the local level first, so that no caller
// finds neither it nor the flight.
func (t *flights[K, V]) land(f *flight[K, V], o outcome[V], level *local[K, V]) {
	if o.keep && f.mode != strictRead && level.copies != nil && !t.beingWritten(f.id) {
		level.put(f.key, o.copy)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.open[flightKey{f.id, f.mode}] == f {
		delete(t.open, flightKey{f.id, f.mode})
	}
	t.flying--
	f.outcome, f.landed = o, true
	if f.done != nil {
		close(f.done)
	}
}

// detached returns a flight that nobody can join.
func (t *flights[K, V]) detached(key K, id string, m mode) *flight[K, V] {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.flying++
	return &flight[K, V]{key: key, id: id, mode: m}
}

// beginLoad notes that the flights' load is about to read the source.
func (t *flights[K, V]) beginLoad(loading []*flight[K, V]) uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, f := range loading {
		f.loading = true
	}
	return t.tick()
}

// listen returns a signal that is raised when one of the flights has news.
func (t *flights[K, V]) listen(waiting []*flight[K, V]) service.Signal {
	poke := service.NewSignal()
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, f := range waiting {
		f.poke = poke
	}
	return poke
}

// sponsor lets a flight load without a place of its own: a load that holds one waits
// for it. The same goes for the key's flights of other modes, which may hold its lease.
func (t *flights[K, V]) sponsor(f *flight[K, V]) {
	f.sponsored.Store(true)
	t.each(f.id, func(f *flight[K, V]) {
		f.sponsored.Store(true)
		f.poke.Raise()
	})
}

// wake has the id's flights look at Redis again.
func (t *flights[K, V]) wake(id string) {
	t.each(id, func(f *flight[K, V]) { f.poke.Raise() })
}

// supersede closes the id's running loads to new callers, and sends those who
// joined them late elsewhere. The outcome's checks would turn them away as
// well, but only after the old load had ended.
func (t *flights[K, V]) supersede(id string) { t.each(id, t.closeLoad) }

func (t *flights[K, V]) supersedeAll() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, f := range t.open {
		t.closeLoad(f)
	}
}

func (t *flights[K, V]) each(id string, visit func(*flight[K, V])) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for m := range strictRead + 1 {
		if f := t.open[flightKey{id, m}]; f != nil {
			visit(f)
		}
	}
}

func (t *flights[K, V]) closeLoad(f *flight[K, V]) {
	if !f.loading {
		f.poke.Raise()
		return
	}
	delete(t.open, flightKey{f.id, f.mode})
	if f.superseded != nil {
		close(f.superseded)
	}
}

// markWriting adds 1 or -1 to the id's running commits. While there are any,
// the id stays out of the local level, where a Get inside the commit would find it.
func (t *flights[K, V]) markWriting(id string, delta int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.writing[id] += delta; t.writing[id] == 0 {
		delete(t.writing, id)
	}
}

func (t *flights[K, V]) beingWritten(id string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.writing[id] > 0
}
