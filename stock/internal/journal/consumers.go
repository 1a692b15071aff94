package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/internal/settings"
	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
)

const (
	maxConsumers  = 100
	cursorRemoved = "removed"
)

// Consumer has the fields of stock.Consumer, which describes them.
type Consumer struct {
	Name        string
	Lag         int64
	DeadLetters int64
}

// knownConsumers is the names that this Store has used. It registers them again
// with a shard that was restored.
type knownConsumers struct {
	mu    sync.Mutex
	names map[string]bool
}

func (k *knownConsumers) with(name string) []string {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.AppendSeq([]string{name}, maps.Keys(k.names))
}

func (k *knownConsumers) has(name string) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.names[name]
}

func (k *knownConsumers) set(name string, known bool) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	switch {
	case !known:
		delete(k.names, name)
	case k.names == nil:
		k.names = map[string]bool{name: true}
	case !k.names[name] && len(k.names) >= maxConsumers:
		return fault.Invalid("there are %d consumers already, which is the limit", maxConsumers)
	default:
		k.names[name] = true
	}
	return nil
}

// AddConsumer does the work of stock.Store.AddConsumer, which describes it.
func (j *Journal) AddConsumer(ctx context.Context, consumer string) error {
	return j.setConsumer(ctx, consumer, true)
}

// RemoveConsumer does the work of stock.Store.RemoveConsumer, which describes it.
func (j *Journal) RemoveConsumer(ctx context.Context, consumer string) error {
	if err := j.setConsumer(ctx, consumer, false); !errors.Is(err, shard.ErrNoStore) {
		return err
	}
	return nil
}

func (j *Journal) setConsumer(ctx context.Context, consumer string, add bool) error {
	consumer = strings.Clone(consumer)
	set, err := j.attachJournal(ctx, consumer, add)
	if err != nil {
		return err
	}
	wasKnown := j.consumers.has(consumer)
	if err := j.consumers.set(consumer, add); err != nil {
		return err
	}
	err = shard.ChangeAll(set.All, func(sh *shard.Shard) (bool, error) {
		err := setOnShard(ctx, sh, consumer, add)
		return err == nil, err
	})
	if err != nil && !errors.Is(err, fault.ErrOutcomeUnknown) {
		// Nothing has changed in Redis, and this Store's relays must not make the change later.
		return errors.Join(err, j.consumers.set(consumer, wasKnown))
	}
	return err
}

// SetConsumer adds or removes a consumer on one shard, and returns how many events a new one comes too late for.
func SetConsumer(ctx context.Context, sh *shard.Shard, consumer string, add bool) (missed int64, err error) {
	verb := "remove"
	if add {
		verb = "add"
	}
	reply, err := sh.Reads.Do(ctx, consumerCall(sh, shard.ConsumerSetScript, consumer, verb))
	missed, _ = reply.AsInt64()
	return missed, err
}

// setOnShard is SetConsumer with a warning of missed events.
func setOnShard(ctx context.Context, sh *shard.Shard, consumer string, add bool) error {
	missed, err := SetConsumer(ctx, sh, consumer, add)
	if missed > 0 {
		logMissed(ctx, sh, consumer, missed)
	}
	return err
}

func logMissed(ctx context.Context, sh *shard.Shard, consumer string, events int64) {
	sh.Config.Logger.WarnContext(ctx, "a new consumer will not get the events that the others have had already",
		"consumer", consumer, "shard", sh.Index, "events", events)
}

// attachJournal is Attach for a call about a consumer.
func (j *Journal) attachJournal(ctx context.Context, consumer string, create bool) (*shard.Set, error) {
	if err := settings.Name("the consumer's name", consumer); err != nil {
		return nil, fault.Invalid("%w", err)
	}
	set, err := j.finder.Attach(ctx, create)
	if err == nil && !set.Journal {
		err = errNoJournal
	}
	return set, err
}

var errNoJournal = fault.Invalid("the store has no journal; set Config.Journal before its first use")

func unknownConsumer(name string) error { return fmt.Errorf("%w: %s", fault.ErrUnknownConsumer, name) }

// consumerCall prepares a script that starts with lua/consumers.lua.
func consumerCall(sh *shard.Shard, script *command.Script, consumer string, args ...string) command.Command {
	k := &sh.Keys
	keys := []string{k.State, k.Journal, k.Consumers, k.Lease(consumer), k.DeadLetters(consumer)}
	return sh.Script(script, keys, append([]string{consumer}, args...)...)
}

// Consumers does the work of stock.Store.Consumers, which describes it.
func (j *Journal) Consumers(ctx context.Context) ([]Consumer, error) {
	set, err := j.finder.Attach(ctx, false)
	if errors.Is(err, shard.ErrNoStore) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	byName := map[string]Consumer{}
	for _, sh := range set.All {
		delivered, state, err := progress(ctx, sh)
		if err != nil {
			return nil, err
		}
		for name, events := range delivered {
			reply, err := sh.Reads.Do(ctx, shard.Plain("ZCARD", sh.Keys.DeadLetters(name)))
			if err != nil {
				return nil, fault.TookNothing(err)
			}
			dead, _ := reply.AsInt64()
			byName[name] = Consumer{name, byName[name].Lag + state.Events - events, byName[name].DeadLetters + dead}
		}
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b Consumer) int { return cmp.Compare(a.Name, b.Name) }), nil
}

// progress returns how many events each consumer has had, and the shard just after.
func progress(ctx context.Context, sh *shard.Shard) (map[string]int64, record.ShardState, error) {
	reply, err := sh.Reads.Do(ctx, shard.Plain("HGETALL", sh.Keys.Consumers))
	if err != nil {
		return nil, record.ShardState{}, fault.TookNothing(err)
	}
	cursors, _ := reply.AsStrMap()
	delivered := map[string]int64{}
	for name, cursor := range cursors {
		f := record.Fields{Rest: cursor}
		f.Int() // the position
		events := f.Int()
		if f.Done() {
			delivered[name] = events
		}
	}
	state, err := sh.State(ctx)
	return delivered, state, err
}

// AwaitDelivery waits until a consumer, or with "" each of at least one, has had
// the events that the shard had journaled in the given state.
func AwaitDelivery(ctx context.Context, sh *shard.Shard, consumer string, upTo record.ShardState) error {
	for {
		delivered, state, err := progress(ctx, sh)
		if err != nil {
			return err
		}
		if state.Epoch != upTo.Epoch || state.Events < upTo.Events {
			return fault.Unavailable(fmt.Errorf("shard %d lost events meanwhile", sh.Index))
		}
		least, known := delivered[consumer]
		if consumer == "" && len(delivered) > 0 {
			least = slices.Min(slices.Collect(maps.Values(delivered)))
		}
		if least >= upTo.Events {
			return nil
		}
		if !service.Sleep(ctx, relayPoll/2) {
			return fault.Unavailable(fmt.Errorf("%s: %w", lagging(consumer, known || len(delivered) > 0 && consumer == ""), fault.WhyEnded(ctx)))
		}
	}
}

func lagging(consumer string, known bool) string {
	who := cmp.Or(consumer, "a consumer")
	if !known {
		return "waiting for " + who + ", whose Relay has never run"
	}
	return "waiting for " + who + " to catch up"
}
