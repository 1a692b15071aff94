package link

import (
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shopcache/shopcache/internal/service"
)

// maxInbox bounds the bytes of the messages that wait for one subscriber.
const maxInbox = 32 << 20

var errBehind = errors.New("its messages are not being taken, perhaps because the Logger blocks")

// State is what a subscriber knows about its messages.
type State int32

const (
	// Starting is the state before the first heartbeat.
	Starting State = iota
	// Live means that every message since the state began is being delivered.
	Live
	// Deaf means that Redis answers, but messages do not arrive.
	Deaf
	// Unreachable means that no primary answers.
	Unreachable
)

// Listener describes a Subscriber. Every field is required.
type Listener struct {
	Channel string
	// Prefix starts keys that the client may name. The heartbeat may be routed by one
	// of them, and may go to a channel that starts with Channel, so that it needs no
	// more rights than a listener has.
	Prefix string
	// OnMessage is called in order, on a goroutine of the subscriber's own.
	OnMessage func(message string)
	// OnState is called for each change, and with Live for each new subscription,
	// since messages before it may have been missed. It must not block.
	OnState func(State)
	Logger  *slog.Logger
}

// Subscriber listens on one channel. It has an inbox, so that a slow one holds up no other.
type Subscriber struct {
	Listener
	state   atomic.Int32
	settled chan struct{}
	mail    service.Signal

	// The hub's mutex guards these.
	session *session // under which Live was announced
	refusal error    // of its channel, by Redis

	mu        sync.Mutex
	inbox     []string
	bytes     int       // in the inbox
	busySince time.Time // of the messages being delivered; zero if there are none
	overflown bool      // messages were dropped
	notes     []func()  // to be logged
}

// Subscribe listens in the background, until the owner stops.
func (l *Link) Subscribe(owner *service.Service, listener Listener) *Subscriber {
	s := &Subscriber{Listener: listener, settled: make(chan struct{}), mail: service.NewSignal()}
	l.hub.add(s)
	owner.OnStop(func() { l.hub.remove(s) })
	owner.Go(func() {
		for {
			select {
			case <-s.mail:
				s.deliver()
			case <-owner.Stopping.Done():
				return
			}
		}
	})
	return s
}

// State returns the present state.
func (s *Subscriber) State() State { return State(s.state.Load()) }

// Settled is closed when the state has left Starting.
func (s *Subscriber) Settled() <-chan struct{} { return s.settled }

// post puts a message into the inbox, and never blocks.
func (s *Subscriber) post(message string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.bytes+len(message) > maxInbox {
		s.overflown = true
		return
	}
	s.inbox = append(s.inbox, message)
	s.bytes += len(message)
	if s.busySince.IsZero() {
		s.busySince = time.Now()
	}
	s.mail.Raise()
}

func (s *Subscriber) deliver() {
	s.mu.Lock()
	messages, notes, taken := s.inbox, s.notes, time.Now()
	s.inbox, s.notes, s.bytes = nil, nil, 0
	s.mu.Unlock()

	for _, message := range messages {
		s.OnMessage(message)
	}
	for _, note := range notes {
		note()
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.busySince = time.Time{}
	if len(s.inbox) > 0 {
		s.busySince = taken // those came since
	}
}

// behind reports whether messages have been dropped since the last call, or have waited too long.
func (s *Subscriber) behind() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	dropped := s.overflown
	s.overflown = false
	return dropped || !s.busySince.IsZero() && time.Since(s.busySince) > beatWithin
}

// announce enters a state. The log line goes through the inbox, since a Logger can block.
func (s *Subscriber) announce(state State, cause error) {
	s.OnState(state)
	before := State(s.state.Swap(int32(state)))
	if before == Starting {
		close(s.settled)
	}

	const maxNotes = 16
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.notes) == maxNotes {
		return
	}
	s.notes = append(s.notes, func() {
		switch {
		case state == Deaf:
			s.Logger.Warn("Redis answers, but the subscription gets no messages", "error", cause)
		case state == Unreachable:
			s.Logger.Warn("subscription lost: Redis is unreachable", "error", cause)
		case before != Starting:
			s.Logger.Info("subscribed again")
		}
	})
	s.mail.Raise()
}
