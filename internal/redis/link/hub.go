package link

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/shopcache/shopcache/internal/service"
)

const (
	beatEvery = 500 * time.Millisecond
	// beatWithin bounds a round of heartbeats. A live subscription survives one
	// failed round, so silence is noticed within beatEvery + 2*beatWithin.
	beatWithin = time.Second
	retryEvery = 100 * time.Millisecond
)

var errReplaced = errors.New("a primary was replaced")

// hub keeps the link's subscribers subscribed, and tells each what it can rely on.
type hub struct {
	link    *Link
	heart   heart
	start   sync.Once
	changed service.Signal // a subscriber came or went

	mu        sync.Mutex
	byChannel map[string][]*Subscriber
	session   *session // the present one
	state     State    // of that session, as the heartbeat found it
	cause     error
}

func newHub(l *Link) *hub {
	return &hub{link: l, heart: heart{link: l}, changed: service.NewSignal(), byChannel: map[string][]*Subscriber{}}
}

func (h *hub) add(s *Subscriber) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.byChannel[s.Channel] = append(h.byChannel[s.Channel], s)
	h.inform(s)
	h.changed.Raise()
	h.start.Do(func() { h.link.svc.Go(h.run) })
}

func (h *hub) remove(s *Subscriber) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.byChannel[s.Channel] = slices.DeleteFunc(h.byChannel[s.Channel], func(other *Subscriber) bool { return other == s })
	if len(h.byChannel[s.Channel]) == 0 {
		delete(h.byChannel, s.Channel)
	}
	h.changed.Raise()
}

// post hands a message to the subscribers of its channel.
func (h *hub) post(channel, message string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, s := range h.byChannel[channel] {
		s.post(message)
	}
}

// run starts one session after another, until the link stops.
func (h *hub) run() {
	ctx := h.link.svc.Stopping
	for ctx.Err() == nil {
		switch h.listen() {
		case Live: // it broke just now, and the next may work at once
		case Deaf:
			// A Redis that answers and does not deliver, for lack of a permission say, stays so.
			service.Sleep(ctx, beatEvery)
		default:
			service.Sleep(ctx, retryEvery)
		}
	}
}

// listen runs one session until it fails. It returns Live if the session ever
// worked, and otherwise why it did not.
func (h *hub) listen() State {
	s := h.connect()
	defer s.end(nil)
	anchor, ok := s.awaitAnchor()
	if !ok {
		return Starting
	}

	wasLive, forgiving := false, false
	for {
		state, err := h.heart.beat(s, anchor)
		switch {
		case h.link.svc.Stopping.Err() != nil:
			return state
		case state == Live:
			h.judge(s, Live, nil)
			wasLive, forgiving = true, true
			if !service.Sleep(s.ctx, beatEvery) {
				return Live // the next session takes the place of the two rounds
			}
		case forgiving:
			forgiving = false
		default:
			h.judge(s, state, err)
			if wasLive {
				return Live
			}
			return state
		}
	}
}

// reset ends the present session, which may be on a server that has been replaced.
func (h *hub) reset() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.session != nil {
		h.session.end(errReplaced)
	}
}

// judge takes the heartbeat's verdict on a session.
func (h *hub) judge(s *session, state State, cause error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.session, h.state, h.cause = s, state, cause
	h.informAll()
}

func (h *hub) informAll() {
	for _, subscribers := range h.byChannel {
		for _, s := range subscribers {
			h.inform(s)
		}
	}
}

// inform tells a subscriber its state, if that is news. The caller holds the mutex.
func (h *hub) inform(s *Subscriber) {
	state, cause := h.state, h.cause
	switch {
	case s.behind():
		state, cause = Deaf, errBehind
	case state != Live:
	case h.session.confirmed[s.Channel]:
	case s.refusal != nil:
		state, cause = Deaf, s.refusal
	case s.State() == Starting:
		return // its SUBSCRIBE is on its way
	default:
		state, cause = Deaf, errUnconfirmed
	}
	if state != s.State() || state == Live && s.session != h.session {
		s.session = h.session
		s.announce(state, cause)
	}
}
