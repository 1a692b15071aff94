package stock

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"

	"github.com/shopcache/shopcache/internal/service"
)

const (
	// maxDeadLetters is for each consumer and shard. Past it the relay waits.
	maxDeadLetters = 10_000
	maxReasonBytes = 512
	deadLetterPage = 200
)

// DeadLetter is an event that a handler gave up on.
type DeadLetter struct {
	Event  Event
	Reason string // the start of the handler's error
}

// BadEvent is the error by which a handler says that one event can never be
// handled. The event becomes a dead letter, and the rest of its batch comes again
// without it. Do not use it for trouble that may pass.
func BadEvent(event Event, cause error) error {
	return &badEventError{strings.Clone(event.ID), cause}
}

type badEventError struct {
	id    string
	cause error
}

func (e *badEventError) Error() string { return fmt.Sprintf("stock: bad event %s: %v", e.id, e.cause) }
func (e *badEventError) Unwrap() error { return e.cause }

// A dead letter is stored as its record, a newline and the reason, scored by its position.
func formatDeadLetter(event Event, bad *badEventError) string {
	reason := fmt.Sprint(bad.cause)
	return event.Record + "\n" + strings.ToValidUTF8(reason[:min(len(reason), maxReasonBytes)], "")
}

// DeadLetters lists a consumer's dead letters, shard by shard, oldest first. It
// ends after the first error.
func (s *Store) DeadLetters(ctx context.Context, consumer string) iter.Seq2[DeadLetter, error] {
	consumer = strings.Clone(consumer) // the loop runs after this call has returned
	return func(yield func(DeadLetter, error) bool) {
		if s.svc.Closing.Err() != nil {
			yield(DeadLetter{}, ErrClosed)
			return
		}
		at, err := s.attachJournal(ctx, consumer, false)
		for i := 0; err == nil && i < at.shards; i++ {
			err = at.all[i].eachDeadLetter(ctx, consumer, func(letter DeadLetter) bool {
				if s.svc.Closing.Err() != nil {
					yield(DeadLetter{}, ErrClosed)
					return false
				}
				return yield(letter, nil)
			})
		}
		if err != nil && !errors.Is(err, errNoStore) && !errors.Is(err, errStopped) {
			yield(DeadLetter{}, err)
		}
	}
}

func (sh *shard) eachDeadLetter(ctx context.Context, consumer string, visit func(DeadLetter) bool) error {
	for after := int64(0); ; {
		reply, err := sh.reads.do(ctx, plain("ZRANGEBYSCORE", sh.keys.deadLetters(consumer),
			"("+digits(after), "+inf", "LIMIT", "0", digits(deadLetterPage)))
		if err != nil {
			return tookNothing(err)
		}
		page := texts(reply)
		for _, stored := range page {
			raw, reason, _ := strings.Cut(stored, "\n")
			e, err := parseEntry(raw)
			if err != nil {
				return err
			}
			if after = e.Position; !visit(DeadLetter{e.Event, reason}) {
				return errStopped
			}
		}
		if len(page) < deadLetterPage {
			return nil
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
	if handle == nil {
		return 0, invalid("the handler is nil")
	}
	replayed := 0
	for letter, err := range s.DeadLetters(ctx, consumer) {
		if err == nil {
			err = callHandler(ctx, handle, []Event{letter.Event})
		}
		if _, bad := errors.AsType[*badEventError](err); bad {
			continue
		}
		if _, panicked := errors.AsType[*service.PanicError](err); panicked {
			s.logger.ErrorContext(ctx, "a dead letter's handler panicked", "error", err, service.StackOf(err))
		}
		if err != nil {
			return replayed, err
		}
		sh, position := s.site.Load().all[letter.Event.Shard], digits(letter.Event.Position)
		if _, err := sh.reads.do(ctx, plain("ZREMRANGEBYSCORE", sh.keys.deadLetters(consumer), position, position)); err != nil {
			return replayed, err
		}
		replayed++
	}
	return replayed, nil
}
