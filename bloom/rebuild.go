package bloom

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"time"

	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/lease"
	"github.com/shopcache/shopcache/internal/redis/link"
	"github.com/shopcache/shopcache/internal/service"
)

const (
	// leaseTTL is how long a dead Rebuild keeps the next one waiting.
	leaseTTL  = 3 * time.Second
	leasePoll = 50 * time.Millisecond
)

// Rebuild replaces the filter by one of the given keys, and of all that are added
// once it ranges over them. That is how deleted keys leave it. The iterator must
// start its query when it is ranged over, not before, and see every commit until then.
//
// The old filter stays in use until the new one is whole, and for good if Rebuild
// fails. Rebuilds take turns across instances.
func (f *Filter) Rebuild(ctx context.Context, keys iter.Seq2[string, error]) error {
	_, err := f.rebuildIf(ctx, keys, func(context.Context) (bool, error) { return true, nil })
	return err
}

// rebuildIf waits for its turn, and rebuilds if that is still due.
func (f *Filter) rebuildIf(ctx context.Context, keys iter.Seq2[string, error], due func(context.Context) (bool, error)) (done bool, err error) {
	caller := ctx
	ctx, leave, admitted := f.svc.EnterLong(ctx)
	if !admitted {
		return false, ErrClosed
	}
	defer leave()
	if keys == nil {
		return false, errs.Wrapf(ErrInvalid, "the keys are nil")
	}
	defer func() {
		switch {
		case done:
			f.counters.rebuilds.Add(1)
			f.warnIfFull(ctx)
		case err == nil:
		case f.svc.Closing.Err() != nil:
			err = ErrClosed
		case caller.Err() != nil:
			err = caller.Err()
		case errors.Is(err, lease.ErrLost) && !errors.Is(err, ErrUnavailable):
			err = redisFailed(err)
		}
	}()
	select {
	case f.turn <- struct{}{}:
		defer func() { <-f.turn }()
	case <-ctx.Done():
		return false, ctx.Err()
	}

	if f.redis == nil {
		return f.rebuildLocally(ctx, keys)
	}
	turn, err := f.takeLease(ctx)
	if err != nil {
		return false, err
	}
	defer turn.Release()
	wanted, err := due(turn)
	if !wanted || err != nil {
		return false, redisFailed(err)
	}
	if err := f.rebuildShared(turn, keys); err != nil {
		if errors.Is(err, context.Canceled) && turn.Err() != nil {
			err = context.Cause(turn)
		}
		return false, err
	}
	f.awaitCopy(ctx)
	return true, nil
}

func fill(ctx context.Context, set *bitset, keys iter.Seq2[string, error]) error {
	for key, err := range keys {
		if err != nil {
			return fmt.Errorf("bloom: reading the keys: %w", err)
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		default:
			set.add(hashOf(key))
		}
	}
	// An iterator may end quietly when its ctx does.
	return context.Cause(ctx)
}

func (f *Filter) rebuildLocally(ctx context.Context, keys iter.Seq2[string, error]) (done bool, err error) {
	set := newBitset(f.geometry, uint64(time.Now().UnixMicro()))
	f.memory.build(set, false)
	defer func() { f.memory.build(nil, done) }()
	err = fill(ctx, set, keys)
	return err == nil, err
}

func (f *Filter) takeLease(ctx context.Context) (*lease.Turn, error) {
	key := lease.Key{Name: f.redis.keys.lease(), TTL: leaseTTL, Run: func(ctx context.Context, c command.Command) (int64, error) {
		return f.redis.Do(ctx, c).AsInt64()
	}}
	for {
		turn, err := key.Take(ctx)
		if turn != nil || err != nil {
			return turn, redisFailed(err)
		}
		if !service.Sleep(ctx, leasePoll) {
			return nil, ctx.Err()
		}
	}
}

// rebuildShared builds the next generation.
//
// A row can be committed while the query runs, too late for its result. So the next
// generation is named in the header, and its chunks are created, before the query starts.
// From then on every Add writes to both generations, and the upload merges its bits with
// theirs. A key is thus in the query's result, or its Add finds the new chunks.
//
// A Rebuild can also stall, lose its lease, and wake up after another has begun. Every
// step therefore names the header that this Rebuild wrote, and fails if Redis has another.
func (f *Filter) rebuildShared(turn *lease.Turn, keys iter.Seq2[string, error]) error {
	r := f.redis
	var building header
	err := r.onLatest(func(h header) error {
		id := max(uint64(turn.Began), h.current.id+1, h.next.id+1)
		building = newHeader(h.current, generation{id: id, bank: 1 - h.current.bank, geometry: f.geometry})
		return r.replace(turn, h, building)
	})
	if err != nil {
		return redisFailed(err)
	}
	next, switched := building.next, false
	defer func() {
		if !switched { // if this fails too, the next Rebuild clears up
			_ = r.replace(context.WithoutCancel(turn), building, newHeader(building.current, generation{}))
		}
	}()
	eachChunk := func(verb string, argument func(chunk int) string) error {
		for chunk := range next.chunks() {
			where := []string{r.keys.settings(), r.keys.chunk(next.bank, chunk), r.keys.scratch()}
			if _, err := r.run(turn, uploadScript, building, where, verb, argument(chunk)); err != nil {
				return redisFailed(err)
			}
		}
		return nil
	}

	if err := eachChunk("create", func(chunk int) string { return strconv.Itoa(next.chunkSize(chunk) - 1) }); err != nil {
		return err
	}
	set := newBitset(next.geometry, next.id)
	if err := fill(turn, set, keys); err != nil {
		return err
	}
	if err := eachChunk("merge", func(chunk int) string { return string(set.chunk(chunk)) }); err != nil {
		return err
	}
	err = r.replace(turn, building, newHeader(next, generation{}))
	switched = err == nil
	f.memory.distrust() // even after an error, since the switch may have happened
	return redisFailed(err)
}

// awaitCopy gives this instance time to load the new generation, so that it is
// usually Ready when Rebuild returns.
func (f *Filter) awaitCopy(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, f.cfg.RedisTimeout)
	defer cancel()
	service.Until(ctx, func() bool {
		state := f.redis.subscriber.State()
		canLoad := state == link.Live || state == link.Starting
		return f.Ready() || !canLoad
	})
}
