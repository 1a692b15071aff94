package remote

import (
	"strings"
)

// A message is "<verb> <origin> <id>". The origin names the Loader that sent it. Then comes
// a dot and the series of the log as that last saw it, except from the first release.
const (
	VerbDrop  = "drop"  // the entry was invalidated or written
	VerbWake  = "wake"  // a lease that someone waits for has ended; the scripts send it
	VerbClear = "clear" // every entry was invalidated; it has no id
	VerbLog   = "log"   // the log has changed; in place of an id it has what generation.Log.Heard takes
)

// unfiltered starts the origin of an instance in another region, which cannot reach this region's Filter.
const unfiltered = "far:"

// LeaveFiltersToReceivers has those who hear this instance's invalidations add the keys to
// their Filters. It must come before any other use.
func (r *Redis) LeaveFiltersToReceivers() { r.origin = unfiltered + r.origin }

// Unfiltered reports whether it is up to the receiver to add the id to its Filter.
func (m Message) Unfiltered() bool { return strings.HasPrefix(m.Origin, unfiltered) }

// Message is what instances tell each other on a cache's channel.
type Message struct{ Verb, Origin, ID string }

func (m Message) String() string { return m.Verb + " " + m.Origin + " " + m.ID }

// Sender takes the origin apart.
func (m Message) Sender() (loader, series string, knowsLog bool) { return strings.Cut(m.Origin, ".") }

// ParseMessage takes anything that it does not understand for a clear: a later
// release may have finer ways to invalidate, and forgetting too much is safe.
func ParseMessage(text string) Message {
	verb, rest, _ := strings.Cut(text, " ")
	origin, id, complete := strings.Cut(rest, " ")
	if !complete || verb != VerbDrop && verb != VerbWake && verb != VerbClear && verb != VerbLog {
		return Message{Verb: VerbClear}
	}
	return Message{verb, origin, id}
}
