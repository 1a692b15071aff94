package shard

import (
	"context"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/lease"
	"github.com/shopcache/shopcache/internal/redis/pipeline"
	"github.com/shopcache/shopcache/stock/internal/fault"
)

// Lane carries commands to their primaries in batches, and says how safely.
type Lane struct {
	finder          *Finder
	durable, urgent bool
}

// Urgent returns a lane whose commands do not wait for a roll call. It is for mending.
func (l Lane) Urgent() Lane {
	l.urgent = true
	return l
}

// mark makes a command Lasting, since even a read is wrong where keys can vanish.
// Mending must go on there too, or its roll call would hide the reason for the refusals.
func (l Lane) mark(c command.Command) command.Command {
	c.Durable, c.Urgent, c.Lasting = l.durable, l.urgent, !l.urgent
	return c
}

// Call is a command on its way.
type Call struct {
	finder *Finder
	call   pipeline.Call
}

// Start queues a command. It does not block.
func (l Lane) Start(c command.Command) Call {
	return Call{l.finder, l.finder.Pipeline.Start(l.mark(c))}
}

// Do sends a command and waits for its reply.
func (l Lane) Do(ctx context.Context, c command.Command) (rueidis.RedisMessage, error) {
	if err := fault.Ended(ctx); err != nil {
		return rueidis.RedisMessage{}, err
	}
	return l.Start(c).wait(ctx)
}

// wait returns the reply. Redis's nil is a reply like any other.
func (c Call) wait(ctx context.Context) (rueidis.RedisMessage, error) {
	if !c.call.Ready(ctx) {
		return rueidis.RedisMessage{}, abandoned(ctx, c.call.Withdraw())
	}
	reply, err := c.finder.explained(c.call.Wait(ctx)).ToMessage()
	if rueidis.IsRedisNil(err) {
		return reply, nil
	}
	return reply, fault.Classify(err)
}

// items returns the elements of an array reply, and at least so many.
func items(reply rueidis.RedisMessage, least int) []rueidis.RedisMessage {
	elements, _ := reply.ToArray()
	return append(elements, make([]rueidis.RedisMessage, max(least-len(elements), 0))...)
}

// Text returns a string reply, and "" for any other.
func Text(reply rueidis.RedisMessage) string {
	if !reply.IsString() {
		return ""
	}
	s, _ := reply.ToString()
	return s
}

// Texts returns the strings of an array reply.
func Texts(reply rueidis.RedisMessage) []string {
	elements := items(reply, 0)
	all := make([]string, len(elements))
	for i, element := range elements {
		all[i] = Text(element)
	}
	return all
}

// Plain returns a command on one key that is not a script.
func Plain(name, key string, args ...string) command.Command {
	return command.Command{Name: name, Keys: []string{key}, Args: args}
}

// Unexpected is the error for a reply that no script should give.
func Unexpected(word string) error {
	return errs.Wrapf(fault.ErrOutcomeUnknown, "unexpected reply %q", word)
}

// Ready waits for the reply, and returns false if ctx ends first. The command still goes on.
func (c Call) Ready(ctx context.Context) bool { return c.call.Ready(ctx) }

// LeaseTTL is how long a dead relay or restore keeps others waiting.
const LeaseTTL = 3 * time.Second

// Lease returns a lease whose key is in the lane's slot.
func (l Lane) Lease(key string) lease.Key {
	return lease.Key{Name: key, TTL: LeaseTTL, Run: func(ctx context.Context, c command.Command) (int64, error) {
		reply, err := l.Do(ctx, c)
		if err != nil {
			return 0, fault.TookNothing(err)
		}
		return reply.AsInt64()
	}}
}
