// Package pipeline carries commands to Redis in batches, with a lane for each
// primary. A lane has a timeout and a circuit breaker, so a primary that is
// down or slow costs its callers little and the other primaries nothing.
package pipeline

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/batch"
	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/link"
	"github.com/shopcache/shopcache/internal/redis/topology"
	"github.com/shopcache/shopcache/internal/service"
)

// Config describes a Pipeline.
type Config struct {
	Client  rueidis.Client
	Timeout time.Duration // of each command, its wait in the lane included
	Prefix  string        // of the keys that route a script to a primary; none is ever written
	Logger  *slog.Logger
	// NoBreaker is for owners that have nothing to fall back on, and so must always try.
	NoBreaker bool
	// Replicas makes a command's success count only once so many replicas have it.
	Replicas int
}

// Pipeline routes commands to lanes.
type Pipeline struct {
	cfg      Config
	svc      *service.Service
	link     *link.Link
	routes   atomic.Pointer[routes]
	reroute  sync.Mutex
	failures atomic.Int64
}

// routes has a lane for each primary of one view.
type routes struct {
	view  *link.View
	lanes []*lane
}

// Call is a command on its way. One that was started never equals the zero Call.
type Call struct {
	ticket  batch.Ticket[command.Command, rueidis.RedisResult]
	started bool // the ticket of a command that a full lane refused is zero
}

// New returns a pipeline on the client's link. It works until its owner stops.
func New(owner *service.Service, cfg Config) *Pipeline {
	p := &Pipeline{cfg: cfg, svc: owner, link: link.Open(owner, cfg.Client)}
	p.routes.Store(&routes{})
	return p
}

// Link returns the client's link.
func (p *Pipeline) Link() *link.Link { return p.link }

// Start queues a command, which has at least one key. It does not block.
func (p *Pipeline) Start(c command.Command) Call {
	r := p.current()
	return Call{ticket: r.lanes[r.view.Owner(c.Keys[0])].commands.Add(c, weigh(c)), started: true}
}

// Do sends a command and waits for its result.
func (p *Pipeline) Do(ctx context.Context, c command.Command) rueidis.RedisResult {
	return p.Start(c).Wait(ctx)
}

// Ready waits for the result, or returns false when ctx ends first.
func (c Call) Ready(ctx context.Context) bool { return c.ticket.Ready(ctx) }

// Wait returns the result. If ctx ends first, the command still goes on.
func (c Call) Wait(ctx context.Context) rueidis.RedisResult {
	result, err := c.ticket.Wait(ctx)
	if err != nil {
		return rueidis.NewErrorResult(err)
	}
	return result
}

// Refresh reads the layout from Redis and routes by it.
func (p *Pipeline) Refresh(ctx context.Context) (topology.Layout, error) {
	ctx, cancel := context.WithTimeout(ctx, p.cfg.Timeout)
	defer cancel()
	return p.link.Refresh(ctx)
}

// KeyOn returns a key that routes a script to the primary.
func (p *Pipeline) KeyOn(primary topology.Primary) string {
	return p.cfg.Prefix + "{" + primary.Tag(0) + "}"
}

// current returns the routes for the link's view. A primary that stays keeps its lane.
func (p *Pipeline) current() *routes {
	if r := p.routes.Load(); r.view == p.link.View() {
		return r
	}
	p.reroute.Lock()
	defer p.reroute.Unlock()
	old, next := p.routes.Load(), &routes{view: p.link.View()}
	for _, primary := range next.view.Layout {
		kept := slices.IndexFunc(old.lanes, func(l *lane) bool { return l.addr == primary.Addr })
		if kept >= 0 {
			next.lanes = append(next.lanes, old.lanes[kept])
		} else {
			next.lanes = append(next.lanes, newLane(p, primary.Addr))
		}
	}
	p.routes.Store(next)
	return next
}

// Failures counts the commands that were sent and got an error or no answer.
func (p *Pipeline) Failures() int64 { return p.failures.Load() }

// OpenBreakers counts the primaries that are being skipped.
func (p *Pipeline) OpenBreakers() int {
	open := 0
	for _, l := range p.current().lanes {
		if l.open.Load() {
			open++
		}
	}
	return open
}
