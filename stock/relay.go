package stock

import (
	"context"
	"iter"

	"github.com/shopcache/shopcache/stock/internal/journal"
)

// Relay hands the journal's events to a named consumer, until ctx ends or the
// Store is closed, and returns the reason. Instances that use one name share the
// work. It needs Config.Journal. Trouble that may pass is logged and tried again.
//
// Delivery is at least once, so handle must be idempotent by Event.ID. Each call
// has events of one shard, in order; calls for different shards run concurrently.
// Its ctx ends if another instance may take the shard over, as one may after
// Config.RelayTimeout. If handle fails or panics, the batch comes again, with backoff,
// for as long as it takes. Only an event named by [BadEvent] is set aside.
func (s *Store) Relay(ctx context.Context, consumer string, handle func(ctx context.Context, events []Event) error) (err error) {
	ctx, leave, err := s.enterLong(ctx)
	if err != nil {
		return err
	}
	defer leave(&err)
	return s.journal.Relay(ctx, consumer, innerHandler(handle))
}

// Consumer is a reader of the journal.
type Consumer struct {
	Name        string
	Lag         int64 // events that it has yet to get
	DeadLetters int64
}

// AddConsumer makes the journal keep events for a consumer from now on. Relay
// does that too, but one consumer may trim events before another has started:
// with several, add them all before the first Relay. A consumer that comes too late
// for some events is logged, with their number. A name holds letters, digits, '_', '.' and '-'.
func (s *Store) AddConsumer(ctx context.Context, consumer string) error {
	if !s.svc.Enter() {
		return ErrClosed
	}
	defer s.svc.Leave()
	return s.journal.AddConsumer(ctx, consumer)
}

// RemoveConsumer drops a consumer with its dead letters, and stops keeping events
// for it. Its running Relays return ErrUnknownConsumer.
func (s *Store) RemoveConsumer(ctx context.Context, consumer string) error {
	if !s.svc.Enter() {
		return ErrClosed
	}
	defer s.svc.Leave()
	return s.journal.RemoveConsumer(ctx, consumer)
}

// Consumers lists the journal's consumers by name.
func (s *Store) Consumers(ctx context.Context) ([]Consumer, error) {
	if !s.svc.Enter() {
		return nil, ErrClosed
	}
	defer s.svc.Leave()
	consumers, err := s.journal.Consumers(ctx)
	return convert(consumers, func(c journal.Consumer) Consumer { return Consumer(c) }), err
}

// DeadLetter is an event that a handler gave up on.
type DeadLetter struct {
	Event  Event
	Reason string // the start of the handler's error
}

// BadEvent is the error by which a handler says that one event can never be
// handled. The event becomes a dead letter, and the rest of its batch comes again
// without it. Do not use it for trouble that may pass.
func BadEvent(event Event, cause error) error { return journal.BadEvent(event.ID, cause) }

// DeadLetters lists a consumer's dead letters, shard by shard, oldest first. It
// ends after the first error.
func (s *Store) DeadLetters(ctx context.Context, consumer string) iter.Seq2[DeadLetter, error] {
	letters := s.journal.DeadLetters(ctx, consumer)
	return func(yield func(DeadLetter, error) bool) {
		for letter, err := range letters {
			if !yield(DeadLetter{Event: publicEvent(letter.Event), Reason: letter.Reason}, err) {
				return
			}
		}
	}
}

// ReplayDeadLetters hands a consumer's dead letters to handle, one at a time, and
// returns how many it took. Those are removed. One that is still a [BadEvent]
// stays, and any other error stops the replay. They come after later events of
// their shard, and even of their order.
func (s *Store) ReplayDeadLetters(ctx context.Context, consumer string, handle func(ctx context.Context, events []Event) error) (_ int, err error) {
	ctx, leave, err := s.enterLong(ctx)
	if err != nil {
		return 0, err
	}
	defer leave(&err)
	return s.journal.ReplayDeadLetters(ctx, consumer, innerHandler(handle))
}
