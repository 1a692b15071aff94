package stock

import (
	"context"
	"fmt"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/batch"
	"github.com/shopcache/shopcache/internal/redis/command"
)

const (
	// batchWeight is the most calls in a batch: the orders script numbers them with one byte.
	batchWeight  = 255
	eagerBatches = 2
	maxInFlight  = 4
	maxWaiting   = 256
)

func newQueue[In, Out any](s *Store, send func(context.Context, []In) ([]Out, error)) *batch.Queue[In, Out] {
	return batch.New(batch.Config[In, Out]{
		Send: send, Timeout: s.cfg.RedisTimeout, Senders: s.svc,
		MaxWeight: batchWeight, Eager: eagerBatches, MaxInFlight: maxInFlight, MaxWaiting: maxWaiting,
	})
}

// newTurns returns a queue for work of several round trips. It runs one batch at
// a time, so each item is served by a run that began after it was added.
func newTurns[In, Out any](s *Store, run func(context.Context, []In) ([]Out, error)) *batch.Queue[In, Out] {
	send := func(ctx context.Context, items []In) ([]Out, error) { return run(withOwnDeadline(ctx), items) }
	return batch.New(batch.Config[In, Out]{
		Send: send, Timeout: 4 * s.cfg.RedisTimeout, Senders: s.svc,
		MaxWeight: 1 << 12, Eager: 1, MaxInFlight: 1, MaxWaiting: 16,
	})
}

// await returns an item's result. If ctx ends first, the error says whether the item had left.
func await[In, Out any](ctx context.Context, ticket batch.Ticket[In, Out]) (Out, error) {
	if !ticket.Ready(ctx) {
		var none Out
		if ticket.Withdraw() {
			return none, ended(ctx)
		}
		return none, &failure{ErrOutcomeUnknown, whyEnded(ctx)}
	}
	out, err := ticket.Wait(ctx)
	return out, classify(err)
}

// line pipelines commands of one slot.
type line struct {
	queue *batch.Queue[command.Command, rueidis.RedisResult]
}

// newLine returns a line whose commands count once so many replicas have them.
func newLine(s *Store, replicas int) line {
	return line{newQueue(s, func(ctx context.Context, commands []command.Command) ([]rueidis.RedisResult, error) {
		return command.SendReplicated(ctx, s.client, replicas, commands...), nil
	})}
}

// sent is a command on its way.
type sent struct {
	ticket batch.Ticket[command.Command, rueidis.RedisResult]
}

func (l line) start(c command.Command) sent { return sent{l.queue.Add(c, 1+len(c.Keys)/16)} }

func (l line) do(ctx context.Context, c command.Command) (rueidis.RedisMessage, error) {
	if err := ended(ctx); err != nil {
		return rueidis.RedisMessage{}, err
	}
	return l.start(c).wait(ctx)
}

// wait returns the reply. Redis's nil is a reply like any other.
func (c sent) wait(ctx context.Context) (rueidis.RedisMessage, error) {
	result, err := await(ctx, c.ticket)
	if err != nil {
		return rueidis.RedisMessage{}, err
	}
	reply, err := result.ToMessage()
	if rueidis.IsRedisNil(err) {
		return reply, nil
	}
	return reply, classify(err)
}

// items returns the elements of an array reply, and at least so many.
func items(reply rueidis.RedisMessage, least int) []rueidis.RedisMessage {
	elements, _ := reply.ToArray()
	return append(elements, make([]rueidis.RedisMessage, max(least-len(elements), 0))...)
}

// text returns a string reply, and "" for any other.
func text(reply rueidis.RedisMessage) string {
	if !reply.IsString() {
		return ""
	}
	s, _ := reply.ToString()
	return s
}

func texts(reply rueidis.RedisMessage) []string {
	elements := items(reply, 0)
	all := make([]string, len(elements))
	for i, element := range elements {
		all[i] = text(element)
	}
	return all
}

func plain(name, key string, args ...string) command.Command {
	return command.Command{Name: name, Keys: []string{key}, Args: args}
}

func unexpected(word string) error {
	return &failure{ErrOutcomeUnknown, fmt.Errorf("unexpected reply %q", word)}
}
