package bloom

import (
	"context"
	"slices"

	"github.com/shopcache/shopcache/internal/errs"
)

const (
	maxAddKeys = 100_000
	// scriptKeys is how many keys one script adds.
	scriptKeys = 250
	// maxPending is the number of undelivered keys past which the stored filter is given up.
	maxPending = 1_000_000
)

// addition is keys on their way to Redis.
type addition struct{ hashes []uint64 }

// Add enters up to 100,000 keys. Call it after the commit. It holds at once on this
// instance, and within milliseconds on the others.
//
// If Redis does not confirm, or ctx ends first, the error is ErrPending and the
// Filter keeps trying by itself. Past a million pending keys, the filter says "maybe"
// everywhere until a Rebuild. Add works on a full Redis, where Rebuild fails.
func (f *Filter) Add(ctx context.Context, keys ...string) error {
	if !f.svc.Enter() {
		return ErrClosed
	}
	defer f.svc.Leave()
	if len(keys) > maxAddKeys {
		return errs.Wrapf(ErrInvalid, "there are %d keys; the limit is %d", len(keys), maxAddKeys)
	}
	f.counters.added.Add(int64(len(keys)))
	defer f.warnIfFull(ctx)

	var failed error
	for chunk := range slices.Chunk(keys, scriptKeys) {
		a := &addition{hashes: make([]uint64, len(chunk))}
		for i, key := range chunk {
			a.hashes[i] = hashOf(key)
		}
		f.memory.apply(a)
		if f.redis != nil && failed == nil {
			failed = f.send(ctx, a)
		}
		f.memory.settle(a, failed == nil)
	}
	if failed != nil {
		f.retry.Raise()
		if f.svc.Closing.Err() != nil { // the retries end with Close, which reports how they went
			failed = errs.Wrap(ErrClosed, failed)
		}
		return errs.Wrap(ErrPending, failed)
	}
	return nil
}

func (f *Filter) send(ctx context.Context, a *addition) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return f.redis.add(ctx, a.hashes, 1)
}

// apply enters an addition on this instance, before it is sent.
func (m *memory) apply(a *addition) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.unconfirmed[a] = false
	m.copy.add(a.hashes...)
	m.building.add(a.hashes...)
}

// settle notes whether Redis took an addition.
func (m *memory) settle(a *addition, confirmed bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.unconfirmed[a] {
		m.pending -= len(a.hashes)
	}
	delete(m.unconfirmed, a)
	switch {
	case confirmed:
	case m.pending+len(a.hashes) <= maxPending:
		m.unconfirmed[a] = true
		m.pending += len(a.hashes)
	default:
		m.dropped += len(a.hashes)
		m.doubt()
	}
}

// pendingKeys counts the keys whose Add has failed.
func (m *memory) pendingKeys() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.pending + m.dropped
}

// undelivered also counts those whose Add still waits for Redis.
func (m *memory) undelivered() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	keys := m.dropped
	for a := range m.unconfirmed {
		keys += len(a.hashes)
	}
	return keys
}

// failed returns about one script's worth of failed additions, and the keys given up on.
// If there are such keys it returns all failed additions, since one discard makes up for them.
func (m *memory) failed() (some []*addition, dropped int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	keys := 0
	for a, failed := range m.unconfirmed {
		if !failed {
			continue
		}
		some = append(some, a)
		keys += len(a.hashes)
		if keys >= scriptKeys && m.dropped == 0 {
			break
		}
	}
	return some, m.dropped
}

func (m *memory) discarded(keys int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.dropped -= keys
	m.doubt() // a download from before the discard lacks those keys
}

func (m *memory) hasPending() bool { return m.pendingKeys() > 0 }

// deliver sends some of the failed additions again.
func (f *Filter) deliver(ctx context.Context) error {
	some, dropped := f.memory.failed()
	var err error
	if dropped > 0 {
		err = f.giveUp(ctx, dropped)
	} else {
		err = f.sendAgain(ctx, some)
	}
	if err != nil {
		return err
	}
	for _, a := range some {
		f.memory.settle(a, true)
	}
	return nil
}

// giveUp discards the stored filter. The next Rebuild reads the rows that were added until now.
func (f *Filter) giveUp(ctx context.Context, dropped int) error {
	if err := f.redis.discard(ctx); err != nil {
		return err
	}
	f.logger.Warn("the filter may lack keys, so it says maybe until the next Rebuild")
	f.memory.discarded(dropped)
	return nil
}

func (f *Filter) sendAgain(ctx context.Context, additions []*addition) error {
	var hashes []uint64
	for _, a := range additions {
		hashes = append(hashes, a.hashes...)
	}
	return f.redis.add(ctx, hashes, 1)
}
