package journal

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
)

const (
	// maxDeadLetters is for each consumer and shard. Past it the relay waits.
	maxDeadLetters = 10_000
	maxReasonBytes = 512
	deadLetterPage = 200
)

// DeadLetter has the fields of stock.DeadLetter, which describes them.
type DeadLetter struct {
	Event  record.Event
	Reason string
}

// BadEvent is the error by which a handler gives up on the event with this ID.
func BadEvent(id string, cause error) error { return &badEventError{strings.Clone(id), cause} }

type badEventError struct {
	id    string
	cause error
}

func (e *badEventError) Error() string { return fmt.Sprintf("stock: bad event %s: %v", e.id, e.cause) }
func (e *badEventError) Unwrap() error { return e.cause }

// A dead letter is stored as its record, a newline and the reason, scored by its position.
func formatDeadLetter(event record.Event, bad *badEventError) string {
	reason := fmt.Sprint(bad.cause)
	return event.Record + "\n" + strings.ToValidUTF8(reason[:min(len(reason), maxReasonBytes)], "")
}

// DeadLetters does the work of stock.Store.DeadLetters, which describes it.
func (j *Journal) DeadLetters(ctx context.Context, consumer string) iter.Seq2[DeadLetter, error] {
	consumer = strings.Clone(consumer) // the loop runs after this call has returned
	return func(yield func(DeadLetter, error) bool) {
		if j.finder.Service.Closing.Err() != nil {
			yield(DeadLetter{}, fault.ErrClosed)
			return
		}
		set, err := j.attachJournal(ctx, consumer, false)
		for i := 0; err == nil && i < set.Shards; i++ {
			err = eachDeadLetter(ctx, set.All[i], consumer, func(letter DeadLetter) bool {
				if j.finder.Service.Closing.Err() != nil {
					yield(DeadLetter{}, fault.ErrClosed)
					return false
				}
				return yield(letter, nil)
			})
		}
		if err != nil && !errors.Is(err, shard.ErrNoStore) && !errors.Is(err, fault.ErrStopped) {
			yield(DeadLetter{}, err)
		}
	}
}

func eachDeadLetter(ctx context.Context, sh *shard.Shard, consumer string, visit func(DeadLetter) bool) error {
	for after := int64(0); ; {
		reply, err := sh.Reads.Do(ctx, shard.Plain("ZRANGEBYSCORE", sh.Keys.DeadLetters(consumer),
			"("+record.Digits(after), "+inf", "LIMIT", "0", record.Digits(deadLetterPage)))
		if err != nil {
			return fault.TookNothing(err)
		}
		page := shard.Texts(reply)
		for _, stored := range page {
			raw, reason, _ := strings.Cut(stored, "\n")
			e, err := record.ParseEntry(raw)
			if err != nil {
				return err
			}
			after = e.Position
			if !visit(DeadLetter{e.Event, reason}) {
				return fault.ErrStopped
			}
		}
		if len(page) < deadLetterPage {
			return nil
		}
	}
}

// ReplayDeadLetters does the work of stock.Store.ReplayDeadLetters, which describes it.
func (j *Journal) ReplayDeadLetters(ctx context.Context, consumer string, handle Handler) (int, error) {
	if handle == nil {
		return 0, fault.Invalid("the handler is nil")
	}
	replayed := 0
	for letter, err := range j.DeadLetters(ctx, consumer) {
		if err == nil {
			err = callHandler(ctx, handle, []record.Event{letter.Event})
		}
		if _, bad := errors.AsType[*badEventError](err); bad {
			continue
		}
		if _, panicked := errors.AsType[*service.PanicError](err); panicked {
			j.finder.Config.Logger.ErrorContext(ctx, "a dead letter's handler panicked", "error", err, service.StackOf(err))
		}
		if err != nil {
			return replayed, err
		}
		sh, position := j.finder.Found().All[letter.Event.Shard], record.Digits(letter.Event.Position)
		if _, err := sh.Reads.Do(ctx, shard.Plain("ZREMRANGEBYSCORE", sh.Keys.DeadLetters(consumer), position, position)); err != nil {
			return replayed, err
		}
		replayed++
	}
	return replayed, nil
}

// DeadEvents returns the events that any consumer has set aside on a shard, open or not.
func DeadEvents(ctx context.Context, sh *shard.Shard) ([]record.Event, error) {
	reply, err := sh.Reads.Do(ctx, shard.Plain("HGETALL", sh.Keys.Consumers))
	if err != nil {
		return nil, err
	}
	cursors, _ := reply.AsStrMap()
	var events []record.Event
	for consumer := range cursors {
		err := eachDeadLetter(ctx, sh, consumer, func(letter DeadLetter) bool {
			events = append(events, letter.Event)
			return true
		})
		if err != nil {
			return nil, err
		}
	}
	return events, nil
}

// CheckDeadLetters returns ErrDeadLetters if any consumer has set aside an event of a SKU.
func CheckDeadLetters(ctx context.Context, set *shard.Set, sku string) error {
	count := 0
	for _, sh := range set.All {
		events, err := DeadEvents(ctx, sh)
		if err != nil {
			return err
		}
		for _, e := range events {
			if slices.ContainsFunc(e.Lines, func(line record.Line) bool { return line.SKU == sku }) {
				count++
			}
		}
	}
	if count > 0 {
		return fmt.Errorf("%w: SKU %q has %d", fault.ErrDeadLetters, sku, count)
	}
	return nil
}
