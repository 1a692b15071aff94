package line

import "time"

const (
	// tickEvery is the time between an instance's own steps, while anyone is in the room.
	tickEvery = 200 * time.Millisecond
	// trustedFor is how long the mirror answers after Redis last confirmed that it is whole.
	trustedFor = 2 * time.Second
	// MinPatience covers the second that an outage can take from a lease, and a slow request.
	MinPatience = 2 * time.Second
)

// Timing has the spans that a Room's user chooses. The others follow from them.
type Timing struct{ Stay, Patience time.Duration }

// longestPause is short beside a stay, since a place stands empty until its visitor next asks.
func (t Timing) longestPause() time.Duration {
	return min(max(t.Stay/8, time.Second), 15*time.Second).Truncate(time.Second)
}

// pause is when a visitor should ask again. It is in whole seconds, as Retry-After is.
func (t Timing) pause(ahead int64) time.Duration {
	return min(max(time.Duration(ahead/500)*time.Second, time.Second), t.longestPause())
}

// turnUp is how long a call waits for its visitor. A mirror that has not heard of the call
// can still answer for trustedFor, and may then ask for the longest pause.
func (t Timing) turnUp() time.Duration {
	return trustedFor + t.longestPause() + min(t.Patience, max(t.Stay, MinPatience))
}
