package service

import (
	"context"
	"sync"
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
	g.join()
	go func() {
		defer g.Leave()
		fn()
	}()
}

// join counts one piece of work, also in a shut group.
func (g *Group) join() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.running++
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
