package cache

import (
	"strings"

	"github.com/shopcache/shopcache/internal/redis/link"
)

// A message is "<verb> <origin> <id>". The origin names the Loader that sent it.
const (
	verbDrop  = "drop"  // the entry was invalidated or written
	verbWake  = "wake"  // a lease that someone waits for has ended; the scripts send it
	verbClear = "clear" // every entry was invalidated; it has no id
)

type message struct{ verb, origin, id string }

func (m message) String() string { return m.verb + " " + m.origin + " " + m.id }

// parseMessage takes anything that it does not understand for a clear: a later
// release may have finer ways to invalidate, and forgetting too much is safe.
func parseMessage(text string) message {
	verb, rest, _ := strings.Cut(text, " ")
	origin, id, complete := strings.Cut(rest, " ")
	if !complete || verb != verbDrop && verb != verbWake && verb != verbClear {
		return message{verb: verbClear}
	}
	return message{verb, origin, id}
}

func (l *Loader[K, V]) onMessage(text string) {
	switch m := parseMessage(text); {
	case m.origin == l.redis.origin:
		// The sender has forgotten already. Doing it again, late, would cost a good copy.
	case m.verb == verbWake:
		l.flights.wake(m.id)
	case m.verb == verbDrop:
		l.forget(m.id)
		l.trace(l.svc.Closing, "invalidate", m.id, "heard from another instance")
	default:
		l.forgetAll()
	}
}

func (l *Loader[K, V]) onState(state link.State) {
	switch state {
	case link.Live:
		l.local.trust(true)
		l.forgetAll()
	case link.Unreachable:
		l.local.trust(true)
	default:
		l.local.trust(false)
	}
}

// forget makes sure that no later read on this instance gets what the instance
// knew of id until now, from memory or from a read or load in flight.
func (l *Loader[K, V]) forget(id string) {
	l.local.outdate(id)
	l.flights.supersede(id)
}

func (l *Loader[K, V]) forgetAll() {
	l.local.outdateAll()
	l.flights.supersedeAll()
}
