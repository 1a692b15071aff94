// Package flight lets the callers on one instance share one fetch of a key. It is
// singleflight with two additions: an invalidation closes a running load to newcomers,
// and ticks tell a caller whether an outcome is older than its own arrival.
package flight

import (
	"sync/atomic"

	"go.opentelemetry.io/otel/trace"

	"github.com/shopcache/shopcache/cache/internal/entry"
	"github.com/shopcache/shopcache/cache/internal/local"
	"github.com/shopcache/shopcache/internal/service"
)

// Mode is how current a reader needs its answer to be. Each has flights of its own.
type Mode uint8

const (
	// Plain takes whatever the config allows.
	Plain Mode = iota
	// Nested is inside a load or a commit. It asks the primary, and takes a
	// stale value only when the source fails.
	Nested
	// Insistent is Nested inside a commit, a refresh or a Strict read's load. It does not
	// share the load of a Nested reader, in which SoftTimeout may put a stale value or a Fallback.
	Insistent
	// Strict asks the primary too, and never takes a stale value.
	Strict
)

// From says where an answer came from.
type From uint8

// The places that an answer comes from. A failure counts as FromSource.
const (
	FromSource From = iota
	FromRedis
	FromStale
	FromFilter
	FromFallback // while the load was still running
)

// Outcome is the end of a flight. Its callers share it, and do not change it.
type Outcome struct {
	Row entry.Row
	Err error
	// Terms are zero if there is no row, or it is degraded.
	Terms local.Terms
	// AsOf is the tick before the step that shows the answer to be current: the
	// Redis read, the accepted fill, or else the start of the load.
	AsOf uint64
	From From
	// Exclusive keeps the answer from callers that arrived after AsOf.
	Exclusive bool
	// Keep lets it into process memory.
	Keep bool
	// Degraded says that it is stale, or was built on a stale value or a Fallback.
	Degraded bool
}

func (o *Outcome) String() string {
	switch {
	case o.Err != nil:
		return "failed"
	case o.From == FromStale:
		return "stale hit"
	case o.Exclusive:
		return "loaded, not stored"
	case o.From == FromRedis:
		return "Redis hit"
	case o.From == FromFilter:
		return "filtered"
	}
	return "loaded"
}

// Flight is one fetch of one key.
type Flight struct {
	entry.Key
	Mode Mode
	// Retried is set by a caller that could not accept an earlier flight's outcome.
	Retried atomic.Bool
	// Traced is set when its load begins, if that has a span.
	Traced atomic.Pointer[Traced]

	hasSlot atomic.Bool

	// The table's mutex guards these.
	loading    bool
	finished   bool
	superseded chan struct{}  // made by a caller that joins during the load
	news       service.Signal // wakes the leader from waiting for a lease or a slot
	done       chan struct{}  // made by the first caller that has to wait
	outcome    Outcome
}

// Traced is the span of a load, and that of the read which started it.
type Traced struct {
	Load   trace.SpanContext
	Parent trace.SpanID
}

// HasSlot reports whether a caller has lent the flight its slot under MaxLoads.
func (f *Flight) HasSlot() bool { return f.hasSlot.Load() }

// Ticket is one caller's share in a flight.
type Ticket struct {
	Flight *Flight
	// Leader says that the caller started the flight, and must see to it that it finishes.
	Leader bool

	superseded <-chan struct{}
}

// Retry marks the ticket as its caller's second. That caller stays to the end: whatever
// befalls this flight's load, it began after the caller arrived.
func (t *Ticket) Retry() {
	t.Flight.Retried.Store(true)
	t.superseded = nil
}
