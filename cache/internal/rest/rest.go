// Package rest keeps loads away from a source that keeps failing. It is a circuit
// breaker that tells a bad key from a bad source, since healthy keys are mostly hits,
// and one bad key can therefore make up all of the loads.
//
// A load that fails again and again rests by itself. The whole source rests only when
// many different loads have failed with no success between them, and its owner has found
// that a good key fails too. What rests is still tried now and then, and the first success ends the rest.
package rest

import (
	"context"
	"errors"
	"hash/maphash"
	"slices"
	"sync"
	"time"
)

const (
	// loadFailures is how many times in a row one load fails before it rests.
	loadFailures = 5
	// sourceFailures is how many different loads fail in a row before the source is in doubt.
	sourceFailures = 20
	// blindFailures is how many it takes for a rest when no good key is known.
	blindFailures = 200
	// The pause between two tries doubles from the first of these to the second.
	minPause, maxPause = 50 * time.Millisecond, 500 * time.Millisecond
	// forgetAfter is how long a load's failure is remembered.
	forgetAfter = time.Minute
	// maxRemembered bounds the failed loads that are remembered.
	maxRemembered = 4096
)

// pace spaces out the tries of something that rests.
type pace struct {
	pause time.Duration
	next  time.Time
}

func (p *pace) due(now time.Time) bool { return !now.Before(p.next) }

func (p *pace) try(now time.Time) {
	p.pause = min(max(2*p.pause, minPause), maxPause)
	p.next = now.Add(p.pause)
}

// streak is a run of failures.
type streak struct {
	failures int
	cause    error // of the last
}

type failedLoad struct {
	streak
	pace
	at time.Time
}

// outage is what has failed since the last success.
type outage struct {
	streak
	confirmed bool // the source is to blame
	// common has the ids that were in every one of those loads. If there are any,
	// they may be all that is wrong, and a load without them is let through.
	common []string
	// Loads that have failed before take turns among themselves, so that
	// a crowd of bad keys cannot use up the tries that a healthy one needs.
	known, unknown pace
}

// Breaker watches the loads of one source. A load is named by its ids, in any order.
type Breaker struct {
	now  func() time.Time
	seed maphash.Seed

	mu     sync.Mutex
	failed map[uint64]*failedLoad
	outage outage
}

// New returns a Breaker that lets everything through.
func New(now func() time.Time) *Breaker {
	return &Breaker{now: now, seed: maphash.MakeSeed(), failed: map[uint64]*failedLoad{}}
}

// Admit returns nil if the load may go ahead, or else the failure that it rests from.
func (b *Breaker) Admit(ids []string) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	load := b.find(ids)
	loadRests := load != nil && load.failures >= loadFailures
	sourceRests := b.resting() && containsAll(ids, b.outage.common)
	if !loadRests && !sourceRests {
		return nil
	}

	now := b.now()
	turns, cause := &b.outage.unknown, b.outage.cause
	if load != nil {
		turns, cause = &b.outage.known, load.cause
	}
	if loadRests && !load.due(now) || sourceRests && !turns.due(now) {
		return cause
	}
	if loadRests {
		load.try(now)
	}
	if sourceRests {
		turns.try(now)
	}
	return nil
}

// Succeeded notes a load that gave its rows. If the source was resting, its
// loads failed through no fault of their own, and all are forgiven.
func (b *Breaker) Succeeded(ids []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.resting() {
		clear(b.failed)
	}
	b.outage = outage{}
	b.forgive(ids)
}

// Failed notes a load that gave an error.
func (b *Breaker) Failed(ids []string, cause error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	load := b.find(ids)
	if load == nil {
		if len(b.failed) >= maxRemembered {
			clear(b.failed)
		}
		load = &failedLoad{}
		b.failed[b.name(ids)] = load
		b.outage.add(ids, cause)
	}
	load.failures++
	load.cause = cause
	load.at = b.now()
}

func (o *outage) add(ids []string, cause error) {
	if o.failures == 0 {
		o.common = slices.Clone(ids)
	}
	o.common = slices.DeleteFunc(o.common, func(id string) bool { return !slices.Contains(ids, id) })
	o.failures++
	o.cause = cause
}

// Forgive forgets the failures of one id, whose row has changed.
func (b *Breaker) Forgive(id string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.forgive([]string{id})
}

// Suspects reports whether the load has failed lately, or the source rests.
func (b *Breaker) Suspects(ids []string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.resting() || b.find(ids) != nil
}

// Resting reports whether the whole source rests.
func (b *Breaker) Resting() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.resting() && len(b.outage.common) == 0
}

// Doubts reports whether so many loads have failed that a good key should be tried.
func (b *Breaker) Doubts() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.outage.failures >= sourceFailures
}

// Confirm notes that a good key has failed too. The source rests, unless a load has worked meanwhile.
func (b *Breaker) Confirm() { b.restAfter(sourceFailures) }

// Presume stands in for Confirm when no good key is known, and takes more failures.
func (b *Breaker) Presume() { b.restAfter(blindFailures) }

func (b *Breaker) restAfter(failures int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.outage.failures >= failures {
		b.outage.confirmed = true
	}
}

// Spoiled reports whether the load has timed out or failed twice, while the source is not in doubt.
func (b *Breaker) Spoiled(ids []string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	load := b.find(ids)
	if load == nil || b.outage.failures >= sourceFailures {
		return false
	}
	return load.failures > 1 || errors.Is(load.cause, context.DeadlineExceeded)
}

func (b *Breaker) resting() bool { return b.outage.confirmed }

func (b *Breaker) forgive(ids []string) {
	if len(b.failed) > 0 {
		delete(b.failed, b.name(ids))
	}
}

func (b *Breaker) find(ids []string) *failedLoad {
	if len(b.failed) == 0 {
		return nil
	}
	name := b.name(ids)
	load := b.failed[name]
	if load != nil && b.now().Sub(load.at) > forgetAfter {
		delete(b.failed, name)
		return nil
	}
	return load
}

func (b *Breaker) name(ids []string) (sum uint64) {
	for _, id := range ids {
		sum += maphash.String(b.seed, id)
	}
	return sum
}

func containsAll(ids, wanted []string) bool {
	return !slices.ContainsFunc(wanted, func(id string) bool { return !slices.Contains(ids, id) })
}
