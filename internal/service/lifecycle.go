// Package lifecycle counts running work, so that Close can wait for it with a deadline.
package service

import (
	"context"
	"sync"
	"time"
)

// Close has five seconds in all: it finishes pending work during the first
// span, and waits for cancelled work to stop during the second.
const (
	FinishWithin = 4 * time.Second
	StopWithin   = 800 * time.Millisecond
)

// Group is a wait group that can refuse newcomers and be waited on with a
// context. The zero value is open and empty.
type Group struct {
	mu      sync.Mutex
	running int
	shut    bool
	idle    chan struct{}
}

// Enter counts one piece of work, unless the group is shut.
func (g *Group) Enter() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.shut {
		g.running++
	}
	return !g.shut
}

// Leave ends the work that Enter admitted.
func (g *Group) Leave() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.running--
	if g.running == 0 && g.idle != nil {
		close(g.idle)
		g.idle = nil
	}
}

// Go runs fn on a counted goroutine, also in a shut group: work that was
// admitted may need to start more.
func (g *Group) Go(fn func()) {
	g.mu.Lock()
	g.running++
	g.mu.Unlock()
	go func() {
		defer g.Leave()
		fn()
	}()
}

// Shut makes Enter refuse from now on.
func (g *Group) Shut() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.shut = true
}

// Wait waits until nothing runs or ctx ends, and returns how much still runs.
func (g *Group) Wait(ctx context.Context) int {
	g.mu.Lock()
	defer g.mu.Unlock()
	for g.running > 0 && ctx.Err() == nil {
		if g.idle == nil {
			g.idle = make(chan struct{})
		}
		idle := g.idle
		g.mu.Unlock()
		select {
		case <-idle:
		case <-ctx.Done():
		}
		g.mu.Lock()
	}
	return g.running
}

// Sleep waits for d, and returns false if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

// Signal wakes one waiter without ever blocking the sender. Signals that
// nobody has taken yet count as one.
type Signal chan struct{}

// NewSignal returns a Signal that has not been raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise wakes the waiter, now or when it next looks. A nil Signal ignores it.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
