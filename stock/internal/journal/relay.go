package journal

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shopcache/shopcache/internal/redis/lease"
	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/internal/token"
	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
)

const (
	// relayEvents is where a batch stops growing. It ends with a whole journal
	// entry, so it can have a few hundred more.
	relayEvents = 500
	relayPoll   = 50 * time.Millisecond
	// relayGather follows a batch that had room left. Without it a steady trickle
	// would keep the database busy with transactions of a few events each.
	relayGather = 20 * time.Millisecond
	// maxDoublings bounds the time that a slow handler gets, at 128 RelayTimeouts.
	maxDoublings = 7
)

var errDeadLettersFull = fmt.Errorf("the shard has %d dead letters; replay them", maxDeadLetters)

// Relay does the work of stock.Store.Relay, which describes it.
func (j *Journal) Relay(ctx context.Context, consumer string, handle Handler) error {
	if handle == nil {
		return fault.Invalid("the handler is nil")
	}

	consumer = strings.Clone(consumer)
	trouble := j.relayTrouble(consumer)
	for failures := 1; ; failures++ {
		set, err := j.attachJournal(ctx, consumer, false)
		pause := service.Backoff(failures)
		switch {
		case err == nil:
			trouble.Note(ctx, nil)
			return j.relayAll(ctx, set, consumer, handle)
		case errors.Is(err, fault.ErrInvalid):
			return err
		case errors.Is(err, shard.ErrNoStore):
			// The first Create is yet to come. The relay that sees it first registers
			// this consumer too, before it can trim anything.
			if err := j.consumers.set(consumer, true); err != nil {
				return err
			}
			err, pause = nil, relayPoll
		}
		trouble.Note(ctx, err)
		if !service.Sleep(ctx, pause) {
			return ctx.Err()
		}
	}
}

func (j *Journal) relayTrouble(consumer string) *service.Trouble {
	return &service.Trouble{
		Logger: j.finder.Config.Logger.With("consumer", consumer),
		Begins: "events cannot be delivered; retrying",
		Ends:   "events are being delivered again",
	}
}

func (j *Journal) relayAll(ctx context.Context, set *shard.Set, consumer string, handle Handler) error {
	if err := j.consumers.set(consumer, true); err != nil {
		return err
	}
	group, shardsCtx := errgroup.WithContext(ctx)
	for _, sh := range set.All {
		r := &relay{journal: j, sh: sh, consumer: consumer, handle: handle}
		group.Go(func() error { return r.run(shardsCtx, r.step) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}

// relay serves one consumer from one shard.
type relay struct {
	journal  *Journal
	sh       *shard.Shard
	consumer string
	handle   Handler
	added    bool // the shard knows the consumer, even if it had been removed
	// batchFailed is set from a batch that was not delivered until one is. Finding
	// nothing to do in between is no recovery: another instance may have done the work.
	batchFailed bool
	overruns    int // handler calls that ran out of time, since one was quick
}

// run calls step until ctx ends or the consumer is removed, and sets the pace.
func (r *relay) run(ctx context.Context, step func(context.Context) (int, error)) error {
	j := r.journal
	trouble := j.relayTrouble(r.consumer)
	where := slog.Int("shard", r.sh.Index)
	for failures := 0; ; {
		delivered, err := step(ctx)
		pause := relayPoll
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, fault.ErrUnknownConsumer):
			return err
		case err != nil:
			j.RelayErrors.Add(1)
			trouble.Note(ctx, err, where)
			failures++
			pause = service.Backoff(failures)
		case !r.batchFailed:
			trouble.Note(ctx, nil, where)
			failures = 0
		}
		if delivered >= relayEvents {
			pause = 0
		} else if delivered > 0 {
			pause = relayGather
		}
		if pause > 0 && !service.Sleep(ctx, pause) {
			return nil
		}
	}
}

// step delivers one batch, if there is one and nobody else has it, and returns its size. The lease
// ends with the batch, so an instance that cannot reach the database makes way for one that can.
func (r *relay) step(ctx context.Context) (int, error) {
	sh, j := r.sh, r.journal
	if !r.added {
		if err := setOnShard(ctx, sh, r.consumer, true); err != nil {
			return 0, err
		}
		r.added = true
	}
	holder, asked := token.New(), time.Now()
	args := append([]string{holder, record.Millis(shard.LeaseTTL), record.Digits(relayEvents)}, j.consumers.with(r.consumer)...)
	// Waiting for the answer, even past ctx, leaves no lease behind.
	reply, err := sh.Writes.Do(context.WithoutCancel(ctx), consumerCall(sh, shard.RelayReadScript, r.consumer, args...))
	parts := shard.Texts(reply)
	switch {
	case err != nil || len(parts) == 0:
		return 0, err
	case parts[0] == cursorRemoved && len(parts) == 2:
		// Otherwise this Store would bring the consumer back after a restore.
		err = j.consumers.set(parts[1], false)
		if parts[1] == r.consumer {
			err = unknownConsumer(r.consumer)
		}
		return 0, err
	case parts[0] == "missed" && len(parts) == 3:
		logMissed(ctx, sh, parts[1], (&record.Fields{Rest: parts[2]}).Int())
		return 0, nil
	case len(parts) == 1:
		return 0, nil
	}

	r.batchFailed = true
	turn := sh.Reads.Lease(sh.Keys.Lease(r.consumer)).Adopt(ctx, holder, asked)
	var (
		events []record.Event
		cursor string
		dead   []string
	)
	for parts = parts[1:]; len(parts) >= 2 && err == nil; parts = parts[2:] {
		events, cursor, err = record.Unpack(events, sh.Set.Identity, sh.Index, parts[0], parts[1])
	}
	if err == nil {
		dead, err = deliver(turn, func(_ context.Context, events []record.Event) error { return r.callInTime(turn, events) }, events)
	}
	if err != nil {
		turn.Release()
		return 0, err
	}
	defer turn.End(nil)

	args = append([]string{holder, cursor, record.Digits(maxDeadLetters)}, dead...)
	reply, err = sh.Reads.Do(context.WithoutCancel(ctx), consumerCall(sh, shard.RelayAckScript, r.consumer, args...))
	switch {
	case err != nil:
		return 0, err
	case shard.Text(reply) == "full":
		return 0, errDeadLettersFull
	case shard.Text(reply) != shard.AnswerDone:
		return 0, lease.ErrLost
	}
	r.batchFailed = false
	j.Relayed.Add(int64(len(events) - len(dead)/2))
	j.DeadLettered.Add(int64(len(dead) / 2))
	if len(dead) > 0 {
		j.finder.Config.Logger.ErrorContext(ctx, "events were set aside as dead letters", "consumer", r.consumer, "shard", sh.Index, "events", len(dead)/2)
	}
	return len(events), nil
}

// deliver calls the handler until it takes all events but the bad ones. It returns
// those as the arguments of ZADD.
func deliver(ctx context.Context, handle Handler, events []record.Event) (dead []string, err error) {
	for len(events) > 0 {
		if err := ctx.Err(); err != nil {
			return nil, context.Cause(ctx)
		}
		err := callHandler(ctx, handle, events)
		bad, named := errors.AsType[*badEventError](err)
		if !named {
			return dead, err
		}
		i := slices.IndexFunc(events, func(e record.Event) bool { return e.ID == bad.id })
		if i < 0 {
			return nil, err
		}
		dead = append(dead, record.Digits(events[i].Position), formatDeadLetter(events[i], bad))
		events = slices.Delete(events, i, i+1)
	}
	return dead, nil
}

// callInTime gives the lease up if the handler takes too long. A handler that ignores
// its ctx then holds up only this instance, and any other delivers the batch.
func (r *relay) callInTime(turn *lease.Turn, events []record.Event) error {
	limit := r.sh.Config.RelayTimeout << min(r.overruns, maxDoublings)
	began, released := time.Now(), make(chan struct{})
	timer := time.AfterFunc(limit, func() {
		defer close(released)
		r.sh.Config.Logger.ErrorContext(turn, "a relay's handler has run out of time, and loses its lease",
			"consumer", r.consumer, "shard", r.sh.Index, "after", limit)
		turn.Release()
	})
	err := callHandler(turn, r.handle, events)
	if !timer.Stop() {
		<-released
		r.overruns++
		return fmt.Errorf("the handler took more than %v", limit)
	}
	if err == nil && time.Since(began) < r.sh.Config.RelayTimeout {
		r.overruns = 0
	}
	return err
}

func callHandler(ctx context.Context, handle Handler, events []record.Event) (err error) {
	defer service.Recover(&err, "the handler")
	return handle(ctx, events)
}
