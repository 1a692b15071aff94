// Package pipeline carries commands to Redis in batches, with a lane for each
// primary. A lane has a timeout and a circuit breaker, so a primary that is
// down or slow costs its callers little and the other primaries nothing.
package pipeline

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/batch"
	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/topology"
	"github.com/shopcache/shopcache/internal/service"
)

const (
	refreshEvery = 5 * time.Second
	refreshRetry = 250 * time.Millisecond
)

// Config describes a Pipeline.
type Config struct {
	Client  rueidis.Client
	Timeout time.Duration // of each command, its wait in the lane included
	Prefix  string        // of the keys that route a script to a primary; none is ever written
	Logger  *slog.Logger
	Running *service.Group // counts the pipeline's goroutines
	// NoBreaker is for owners that have nothing to fall back on, and so must always try.
	NoBreaker bool
	// Replicas makes a command's success count only once so many replicas have it.
	Replicas int
}

// Pipeline routes commands to lanes. An open breaker closes only through
// Probe, so that no user's call pays for finding out.
type Pipeline struct {
	cfg      Config
	routes   atomic.Pointer[routes]
	senders  *service.Pool
	reroute  sync.Mutex
	failures atomic.Int64
}

type routes struct {
	layout    topology.Layout
	primaries []Primary
	owners    []uint16 // nil with one primary
}

// Primary is a server that a script can be aimed at by declaring Key.
type Primary struct {
	Addr string
	Key  string
	lane *lane
}

// Call is a command on its way. One that was started never equals the zero Call.
type Call struct {
	ticket  batch.Ticket[command.Command, rueidis.RedisResult]
	started bool // the ticket of a command that a full lane refused is zero
}

// New returns a pipeline that follows the cluster's layout until ctx ends.
func New(ctx context.Context, cfg Config) *Pipeline {
	p := &Pipeline{cfg: cfg, senders: service.NewPool(ctx, cfg.Running)}
	p.routes.Store(&routes{})
	p.adopt(topology.Whole())
	if cfg.Client.Mode() == rueidis.ClientModeCluster {
		cfg.Running.Go(func() {
			for pause := time.Duration(0); service.Sleep(ctx, pause); {
				pause = refreshEvery
				if _, err := p.Refresh(ctx); err != nil {
					pause = refreshRetry
				}
			}
		})
	}
	return p
}

// Start queues a command, which has at least one key. It does not block.
func (p *Pipeline) Start(c command.Command) Call {
	r := p.routes.Load()
	primary := &r.primaries[0]
	if r.owners != nil {
		primary = &r.primaries[r.owners[topology.Slot(c.Keys[0])]]
	}
	return Call{ticket: primary.lane.commands.Add(c, weigh(c)), started: true}
}

// Do sends a command and waits for its result.
func (p *Pipeline) Do(ctx context.Context, c command.Command) rueidis.RedisResult {
	return p.Start(c).Wait(ctx)
}

// Probe sends a command past the primary's queue, and past its breaker when
// that is ready for a trial.
func (p Primary) Probe(c command.Command) Call {
	return Call{ticket: p.lane.probes.Add(c, 1), started: true}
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

// Primaries returns the primaries as last seen.
func (p *Pipeline) Primaries() []Primary { return p.routes.Load().primaries }

// Refresh reads the layout from Redis and routes by it.
func (p *Pipeline) Refresh(ctx context.Context) (topology.Layout, error) {
	ctx, cancel := context.WithTimeout(ctx, p.cfg.Timeout)
	defer cancel()
	layout, err := topology.Read(ctx, p.cfg.Client, p.cfg.Running)
	if err == nil {
		p.adopt(layout)
	}
	return layout, err
}

// KeyOn returns a key that routes a script to the primary.
func (p *Pipeline) KeyOn(primary topology.Primary) string {
	return p.cfg.Prefix + "{" + primary.Tag(0) + "}"
}

func (p *Pipeline) adopt(layout topology.Layout) {
	p.reroute.Lock()
	defer p.reroute.Unlock()
	old := p.routes.Load()
	if layout.Equal(old.layout) {
		return
	}
	lanes := map[string]*lane{}
	for _, primary := range old.primaries {
		lanes[primary.Addr] = primary.lane
	}
	next := &routes{layout: layout}
	for _, primary := range layout {
		l := lanes[primary.Addr]
		if l == nil {
			l = newLane(p, primary.Addr)
		}
		next.primaries = append(next.primaries, Primary{Addr: primary.Addr, Key: p.KeyOn(primary), lane: l})
	}
	if len(layout) > 1 {
		next.owners = layout.Owners()
	}
	p.routes.Store(next)
}

// Failures counts the commands that were sent and got an error or no answer.
func (p *Pipeline) Failures() int64 { return p.failures.Load() }

// OpenBreakers counts the primaries that are being skipped.
func (p *Pipeline) OpenBreakers() int {
	open := 0
	for _, primary := range p.Primaries() {
		if primary.lane.open.Load() {
			open++
		}
	}
	return open
}
