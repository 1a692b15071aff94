package service

import (
	"context"
	"time"
)

// linger is how long a Pool's goroutine waits for more work.
const linger = 100 * time.Millisecond

// Pool runs short functions on goroutines that it uses again, which saves each
// the cost of growing a stack. It sets no limit on how many run.
type Pool struct {
	ctx     context.Context
	running *Group
	handoff chan func()
}

// NewPool returns a pool whose goroutines count in running, and do not linger once ctx has ended.
func NewPool(ctx context.Context, running *Group) *Pool {
	return &Pool{ctx: ctx, running: running, handoff: make(chan func())}
}

// Go runs fn on another goroutine, at once.
func (p *Pool) Go(fn func()) {
	select {
	case p.handoff <- fn:
	default:
		p.running.Go(func() { p.work(fn) })
	}
}

func (p *Pool) work(fn func()) {
	idle := time.NewTimer(linger)
	defer idle.Stop()
	for {
		fn()
		idle.Reset(linger)
		select {
		case fn = <-p.handoff:
		case <-idle.C:
			return
		case <-p.ctx.Done():
			return
		}
	}
}
