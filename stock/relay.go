package stock

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/lease"
	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/internal/token"
)

const (
	// relayEvents is where a batch stops growing. It ends with a whole journal
	// entry, so it can have a few hundred more.
	relayEvents = 500
	relayPoll   = 50 * time.Millisecond
	// leaseTTL is how long a dead relay or restore keeps others waiting.
	leaseTTL = 3 * time.Second
)

var errDeadLettersFull = fmt.Errorf("the shard has %d dead letters; replay them", maxDeadLetters)

// Relay hands the journal's events to a named consumer, until ctx ends or the
// Store is closed, and returns the reason. Instances that use one name share the
// work. It needs Config.Journal. Trouble that may pass is logged and tried again.
//
// Delivery is at least once, so handle must be idempotent by Event.ID. Each call
// has events of one shard, in order; calls for different shards run concurrently.
// Its ctx ends if another instance may take the shard over. If handle fails or
// panics, the batch comes again, with backoff, for as long as it takes. Only an
// event named by [BadEvent] is set aside.
func (s *Store) Relay(ctx context.Context, consumer string, handle func(ctx context.Context, events []Event) error) (err error) {
	ctx, leave, err := s.enterLong(ctx)
	if err != nil {
		return err
	}
	defer leave(&err)
	if handle == nil {
		return invalid("the handler is nil")
	}

	consumer = strings.Clone(consumer)
	trouble := s.relayTrouble(consumer)
	for failures := 1; ; failures++ {
		at, err := s.attachJournal(ctx, consumer, false)
		pause := service.Backoff(failures)
		switch {
		case err == nil:
			trouble.Note(ctx, nil)
			return s.relayAll(ctx, at, consumer, handle)
		case errors.Is(err, ErrInvalid):
			return err
		case errors.Is(err, errNoStore): // the first Create is yet to come
			err, pause = nil, relayPoll
		}
		trouble.Note(ctx, err)
		if !service.Sleep(ctx, pause) {
			return ctx.Err()
		}
	}
}

func (s *Store) relayTrouble(consumer string) *service.Trouble {
	return &service.Trouble{
		Logger: s.logger.With("consumer", consumer),
		Begins: "events cannot be delivered; retrying",
		Ends:   "events are being delivered again",
	}
}

func (s *Store) relayAll(ctx context.Context, at *site, consumer string, handle func(context.Context, []Event) error) error {
	if err := s.consumers.set(consumer, true); err != nil {
		return err
	}
	group, shardsCtx := errgroup.WithContext(ctx)
	for _, sh := range at.all {
		r := &relay{sh: sh, consumer: consumer, handle: handle}
		group.Go(func() error { return r.run(shardsCtx) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}

// relay serves one consumer from one shard.
type relay struct {
	sh       *shard
	consumer string
	handle   func(context.Context, []Event) error
	added    bool // the shard knows the consumer, even if it had been removed
	// batchFailed is set from a batch that was not delivered until one is. Finding
	// nothing to do in between is no recovery: another instance may have done the work.
	batchFailed bool
}

func (r *relay) run(ctx context.Context) error {
	s := r.sh.store
	trouble, shard := s.relayTrouble(r.consumer), slog.Int("shard", r.sh.index)
	for failures := 0; ; {
		delivered, err := r.step(ctx)
		pause := relayPoll
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, ErrUnknownConsumer):
			return err
		case err != nil:
			s.counters.relayErrors.Add(1)
			trouble.Note(ctx, err, shard)
			failures++
			pause = service.Backoff(failures)
		case !r.batchFailed:
			trouble.Note(ctx, nil, shard)
			failures = 0
		}
		if delivered {
			pause = 0
		}
		if pause > 0 && !service.Sleep(ctx, pause) {
			return nil
		}
	}
}

// step delivers one batch, if there is one and nobody else has it. The lease ends
// with the batch, so an instance that cannot reach the database makes way for one that can.
func (r *relay) step(ctx context.Context) (bool, error) {
	sh, s := r.sh, r.sh.store
	if !r.added {
		if err := sh.setConsumer(ctx, r.consumer, true); err != nil {
			return false, err
		}
		r.added = true
	}
	holder, sent := token.New(), time.Now()
	args := append([]string{holder, millis(leaseTTL), digits(relayEvents)}, s.consumers.with(r.consumer)...)
	// Waiting for the answer, even past ctx, leaves no lease behind.
	reply, err := sh.writes.do(context.WithoutCancel(ctx), sh.consumerCall(relayReadScript, r.consumer, args...))
	parts := texts(reply)
	switch {
	case err != nil || len(parts) == 0:
		return false, err
	case parts[0] == cursorRemoved && len(parts) == 2:
		// Otherwise this Store would bring the consumer back after a restore.
		if err = s.consumers.set(parts[1], false); parts[1] == r.consumer {
			err = unknownConsumer(r.consumer)
		}
		return false, err
	case len(parts) == 1:
		return false, nil
	}

	r.batchFailed = true
	turn := sh.reads.lease(sh.keys.lease(r.consumer)).Adopt(ctx, holder, sent)
	var (
		events []Event
		cursor string
		dead   []string
	)
	for parts = parts[1:]; len(parts) >= 2 && err == nil; parts = parts[2:] {
		events, cursor, err = sh.unpack(events, parts[0], parts[1])
	}
	if err == nil {
		dead, err = r.deliver(turn, events)
	}
	if err != nil {
		turn.Release()
		return false, err
	}
	defer turn.End(nil)

	args = append([]string{holder, cursor, digits(maxDeadLetters)}, dead...)
	reply, err = sh.reads.do(context.WithoutCancel(ctx), sh.consumerCall(relayAckScript, r.consumer, args...))
	switch {
	case err != nil:
		return false, err
	case text(reply) == "full":
		return false, errDeadLettersFull
	case text(reply) != answerDone:
		return false, lease.ErrLost
	}
	r.batchFailed = false
	s.counters.relayed.Add(int64(len(events) - len(dead)/2))
	if s.counters.deadLettered.Add(int64(len(dead) / 2)); len(dead) > 0 {
		s.logger.ErrorContext(ctx, "events were set aside as dead letters", "consumer", r.consumer, "shard", sh.index, "events", len(dead)/2)
	}
	return true, nil
}

// deliver calls the handler until it takes all events but the bad ones. It returns
// those as the arguments of ZADD.
func (r *relay) deliver(ctx context.Context, events []Event) (dead []string, err error) {
	for len(events) > 0 {
		if err := ctx.Err(); err != nil {
			return nil, context.Cause(ctx)
		}
		err := callHandler(ctx, r.handle, cloneEvents(events))
		bad, named := errors.AsType[*badEventError](err)
		if !named {
			return dead, err
		}
		i := slices.IndexFunc(events, func(e Event) bool { return e.ID == bad.id })
		if i < 0 {
			return nil, err
		}
		dead = append(dead, digits(events[i].Position), formatDeadLetter(events[i], bad))
		events = slices.Delete(events, i, i+1)
	}
	return dead, nil
}

func callHandler(ctx context.Context, handle func(context.Context, []Event) error, events []Event) (err error) {
	defer service.Recover(&err, "the handler")
	return handle(ctx, events)
}

// lease returns a lease whose key is in the line's slot.
func (l line) lease(key string) lease.Key {
	return lease.Key{Name: key, TTL: leaseTTL, Run: func(ctx context.Context, c command.Command) (int64, error) {
		reply, err := l.do(ctx, c)
		if err != nil {
			return 0, tookNothing(err)
		}
		return reply.AsInt64()
	}}
}
