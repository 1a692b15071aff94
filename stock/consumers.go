package stock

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
)

const (
	maxConsumers  = 100
	cursorRemoved = "removed"
)

// Consumer is a reader of the journal.
type Consumer struct {
	Name        string
	Lag         int64 // events that it has yet to get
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
		return invalid("there are %d consumers already, which is the limit", maxConsumers)
	default:
		k.names[name] = true
	}
	return nil
}

// AddConsumer makes the journal keep events for a consumer from now on. Relay
// does that too, but one consumer may trim events before another has started:
// with several, add them all before the first Relay. A name holds letters,
// digits, '_', '.' and '-'.
func (s *Store) AddConsumer(ctx context.Context, consumer string) error {
	if !s.svc.Enter() {
		return ErrClosed
	}
	defer s.svc.Leave()
	return s.setConsumer(ctx, consumer, true)
}

// RemoveConsumer drops a consumer with its dead letters, and stops keeping events
// for it. Its running Relays return ErrUnknownConsumer.
func (s *Store) RemoveConsumer(ctx context.Context, consumer string) error {
	if !s.svc.Enter() {
		return ErrClosed
	}
	defer s.svc.Leave()
	if err := s.setConsumer(ctx, consumer, false); !errors.Is(err, errNoStore) {
		return err
	}
	return nil
}

func (s *Store) setConsumer(ctx context.Context, consumer string, add bool) error {
	consumer = strings.Clone(consumer)
	at, err := s.attachJournal(ctx, consumer, add)
	if err != nil {
		return err
	}
	wasKnown := s.consumers.has(consumer)
	if err := s.consumers.set(consumer, add); err != nil {
		return err
	}
	err = changeAll(at.all, func(sh *shard) (bool, error) {
		err := sh.setConsumer(ctx, consumer, add)
		return err == nil, err
	})
	if err != nil && !errors.Is(err, ErrOutcomeUnknown) {
		// Nothing has changed in Redis, and this Store's relays must not make the change later.
		return errors.Join(err, s.consumers.set(consumer, wasKnown))
	}
	return err
}

// setConsumer adds or removes a consumer on one shard.
func (sh *shard) setConsumer(ctx context.Context, consumer string, add bool) error {
	verb := "remove"
	if add {
		verb = "add"
	}
	reply, err := sh.reads.do(ctx, sh.consumerCall(consumerSetScript, consumer, verb))
	if missed, _ := reply.AsInt64(); missed > 0 {
		sh.store.logger.WarnContext(ctx, "a new consumer will not get the events that the others have had already",
			"consumer", consumer, "shard", sh.index, "events", missed)
	}
	return err
}

// attachJournal is attach for a call about a consumer.
func (s *Store) attachJournal(ctx context.Context, consumer string, create bool) (*site, error) {
	if err := settings.Name("the consumer's name", consumer); err != nil {
		return nil, invalid("%w", err)
	}
	at, err := s.attach(ctx, create)
	if err == nil && !at.journal {
		err = errNoJournal
	}
	return at, err
}

var errNoJournal = invalid("the store has no journal; set Config.Journal before its first use")

func unknownConsumer(name string) error { return fmt.Errorf("%w: %s", ErrUnknownConsumer, name) }

// consumerCall prepares a script that starts with lua/consumers.lua.
func (sh *shard) consumerCall(script *command.Script, consumer string, args ...string) command.Command {
	k := &sh.keys
	keys := []string{k.state, k.journal, k.consumers, k.lease(consumer), k.deadLetters(consumer)}
	return sh.call(script, keys, append([]string{consumer}, args...)...)
}

// Consumers lists the journal's consumers by name.
func (s *Store) Consumers(ctx context.Context) ([]Consumer, error) {
	if !s.svc.Enter() {
		return nil, ErrClosed
	}
	defer s.svc.Leave()
	at, err := s.attach(ctx, false)
	if errors.Is(err, errNoStore) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	byName := map[string]Consumer{}
	for _, sh := range at.all {
		delivered, state, err := sh.progress(ctx)
		if err != nil {
			return nil, err
		}
		for name, events := range delivered {
			reply, err := sh.reads.do(ctx, plain("ZCARD", sh.keys.deadLetters(name)))
			if err != nil {
				return nil, tookNothing(err)
			}
			dead, _ := reply.AsInt64()
			byName[name] = Consumer{name, byName[name].Lag + state.events - events, byName[name].DeadLetters + dead}
		}
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b Consumer) int { return cmp.Compare(a.Name, b.Name) }), nil
}

// progress returns how many events each consumer has had, and the shard just after.
func (sh *shard) progress(ctx context.Context) (map[string]int64, shardState, error) {
	reply, err := sh.reads.do(ctx, plain("HGETALL", sh.keys.consumers))
	if err != nil {
		return nil, shardState{}, tookNothing(err)
	}
	cursors, _ := reply.AsStrMap()
	delivered := map[string]int64{}
	for name, cursor := range cursors {
		f := fields{rest: cursor}
		if _, events := f.int(), f.int(); f.done() {
			delivered[name] = events
		}
	}
	snap, err := sh.awaitSnapshot(ctx, sh.startSnapshot(nil))
	return delivered, snap.shard, err
}

// awaitDelivery waits until a consumer, or with "" each of at least one, has had
// the events that the shard had journaled in the given state.
func (sh *shard) awaitDelivery(ctx context.Context, consumer string, upTo shardState) error {
	for {
		delivered, state, err := sh.progress(ctx)
		if err != nil {
			return err
		}
		if state.incarnation != upTo.incarnation || state.events < upTo.events {
			return unavailable(fmt.Errorf("shard %d lost events meanwhile", sh.index))
		}
		least, known := delivered[consumer]
		if consumer == "" && len(delivered) > 0 {
			least = slices.Min(slices.Collect(maps.Values(delivered)))
		}
		if least >= upTo.events {
			return nil
		}
		if !service.Sleep(ctx, relayPoll/2) {
			return unavailable(fmt.Errorf("%s: %w", lagging(consumer, known || len(delivered) > 0 && consumer == ""), whyEnded(ctx)))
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
