package invalidation

import (
	"strings"

	"github.com/shopcache/shopcache/cache/internal/entry"
	"github.com/shopcache/shopcache/cache/internal/remote"
	"github.com/shopcache/shopcache/internal/redis/link"
)

// Receiver is what an instance knows of a cache's rows. Its methods must not block.
type Receiver interface {
	// Forget makes sure that no later read gets what the instance knew of the id
	// until now, from memory or from a read or load in flight.
	Forget(id string)
	// ForgetAll is Forget for every id.
	ForgetAll()
	// Wake says that a lease on the id has ended.
	Wake(id string)
	// Trust says whether copies may be kept in memory. Withdrawing it drops them.
	Trust(trusted bool)
}

// Nobody is the Receiver of an instance that reads nothing.
type Nobody struct{}

// Forget has nothing to forget.
func (Nobody) Forget(string) {}

// ForgetAll has nothing to forget.
func (Nobody) ForgetAll() {}

// Wake has nobody to wake.
func (Nobody) Wake(string) {}

// Trust has no copies to drop.
func (Nobody) Trust(bool) {}

// State says whether the other instances' messages are arriving.
func (b *Bus) State() link.State { return b.subscriber.State() }

// Settled is closed once State is no longer link.Starting.
func (b *Bus) Settled() <-chan struct{} { return b.subscriber.Settled() }

func (b *Bus) onMessage(text string) {
	m := remote.ParseMessage(text)
	sender, series, knowsLog := m.Sender()
	switch {
	case sender == b.cfg.Redis.Origin():
	// The sender has forgotten already. Doing it again, late, would cost a good copy.
	case m.Verb == remote.VerbWake:
		b.receiver.Wake(m.ID)
	case m.Verb == remote.VerbLog:
		b.cfg.Redis.Log.Heard(m.ID)
	case m.Verb == remote.VerbDrop:
		b.cfg.Redis.Log.HeardOf(series)
		b.forget(m.ID)
		if !knowsLog && strings.HasPrefix(m.ID, b.cfg.Keys.Prefix()) {
			b.relays.add(m.ID)
		}
		b.cfg.Report.Trace(b.svc.Closing, "invalidate", m.ID, "heard from another instance")
		if b.cfg.Filter != nil && m.Unfiltered() && strings.HasPrefix(m.ID, b.cfg.Keys.Prefix()) {
			b.arrivals.add(m.ID)
		}
	default:
		b.forgetAll()
		if !knowsLog {
			b.relays.add(b.relays.anyKey)
		}
	}
}

// onState decides whether memory may be used. While Redis works and messages do not
// arrive, a copy could miss an invalidation, so none is kept. While Redis is out of
// reach, copies are all that shields the source, and LocalTTL bounds their age. They
// go when messages arrive again, since some may have been missed.
func (b *Bus) onState(state link.State) {
	b.receiver.Trust(state == link.Live || state == link.Unreachable)
	if state == link.Live {
		b.forgetAll()
	}
	b.cfg.Redis.SetHearing(state)
	if state == link.Deaf {
		b.cfg.Redis.Log.OutdateAll()
	}
}

// forget also ends the copies in this process that were built on the id. A tag has
// no copy of its own, and forgetting it would only cost the keys that share its stamp.
func (b *Bus) forget(id string) {
	name := strings.TrimPrefix(id, b.cfg.Keys.Prefix())
	if !strings.HasPrefix(name, entry.TagStart) {
		b.receiver.Forget(id)
	}
	b.cfg.Redis.Log.Outdate(name)
}

// forgetAll doubts the log first. A read that still goes by the old generation has then
// taken its stamp before the stamps move, and cannot keep what it finds.
func (b *Bus) forgetAll() {
	b.cfg.Redis.Log.Doubt()
	b.receiver.ForgetAll()
	b.cfg.Redis.Log.OutdateAll()
}
