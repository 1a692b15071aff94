package stock

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shopcache/shopcache/internal/command"
	"github.com/shopcache/shopcache/internal/lease"
	"github.com/shopcache/shopcache/internal/lifecycle"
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
// work. It needs Config.Journal.
//
// Delivery is at least once, so handle must be idempotent by Event.ID. Each call
// has events of one shard, in order; calls for different shards run concurrently.
// Its ctx ends if another instance may take the shard over. If handle fails or
// panics, the batch comes again, with backoff, for as long as it takes. Only an
// event named by [BadEvent] is set aside.
func (s *Store) Relay(ctx context.Context, consumer string, handle func(ctx context.Context, events []Event) error) error {
	ctx, leave, err := s.enterLong(ctx)
	if err != nil {
		return err
	}
	defer leave()
	if handle == nil {
		return invalid("the handler is nil")
	}

	for failures := 1; ; failures++ {
		at, err := s.attachJournal(ctx, consumer, false)
		if err == nil {
			return s.relayAll(ctx, at, consumer, handle)
		}
		if errors.Is(err, ErrInvalid) {
			return err
		}
		pause := lifecycle.Backoff(failures)
		if errors.Is(err, errNoStore) {
			pause = relayPoll
		}
		if !lifecycle.Sleep(ctx, pause) {
			return s.whyEnded(ctx)
		}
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
	return s.whyEnded(ctx)
}

// relay serves one consumer from one shard.
type relay struct {
	sh       *shard
	consumer string
	handle   func(context.Context, []Event) error
	added    bool // the shard knows the consumer, even if it had been removed
}

func (r *relay) run(ctx context.Context) error {
	s := r.sh.store
	logger := s.logger.With("consumer", r.consumer, "shard", r.sh.index)
	for failures := 0; ; {
		delivered, err := r.step(ctx)
		pause := time.Duration(0)
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, ErrUnknownConsumer):
			return err
		case err != nil:
			s.counters.relayErrors.Add(1)
			if failures++; failures == 1 {
				logger.WarnContext(ctx, "events cannot be delivered; retrying", "error", err)
			}
			pause = lifecycle.Backoff(failures)
		case failures > 0:
			logger.InfoContext(ctx, "events are being delivered again")
			failures = 0
		case !delivered:
			pause = relayPoll
		}
		if pause > 0 && !lifecycle.Sleep(ctx, pause) {
			return nil
		}
	}
}

// step delivers one batch, if there is one and nobody else has it. The lease ends
// with the batch, so an instance that cannot reach the database makes way for one that can.
func (r *relay) step(ctx context.Context) (bool, error) {
	sh, s := r.sh, r.sh.store
	if !r.added {
		if _, err := sh.reads.do(ctx, sh.consumerCall(consumerSetScript, r.consumer, "add")); err != nil {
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
		err := callHandler(ctx, r.handle, slices.Clone(events))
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
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("panic in the handler: %v", r)
		}
	}()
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
