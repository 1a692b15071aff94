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
	"github.com/shopcache/shopcache/internal/metrics"
	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/link"
	"github.com/shopcache/shopcache/internal/redis/roll"
	"github.com/shopcache/shopcache/internal/redis/topology"
	"github.com/shopcache/shopcache/internal/service"
)

// Config describes a Pipeline.
type Config struct {
	Client  rueidis.Client
	Timeout time.Duration // of each command, its wait in the lane included
	Prefix  string        // of the owner's keys and channels
	Logger  *slog.Logger
	// NoBreaker is for owners that have nothing to fall back on, and so must always try.
	NoBreaker bool
	// WatchesPace is for owners that ask Slow.
	WatchesPace bool
	// MinReplicas is how many replicas a Durable command must reach to succeed. Zero
	// stands for all that are attached, and a negative number for none.
	MinReplicas int
	// Roll, if set, puts the owner on the roll of each primary. It must then call Enrol.
	Roll *roll.Config
	// ReadsReplicas is for a client that leads to replicas. Its commands go through the
	// client's own connections, with no checks.
	ReadsReplicas bool
}

// Pipeline routes commands to lanes.
type Pipeline struct {
	cfg     Config
	svc     *service.Service
	link    *link.Link
	routes  atomic.Pointer[routes]
	reroute sync.Mutex
	member  *roll.Member // nil without Config.Roll

	failures, shortfalls atomic.Int64
	waitRefused          atomic.Bool

	plainTrips, waitingTrips metrics.Latency // the second end with WAIT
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
	if cfg.Roll != nil {
		p.member = roll.Join(owner, p.link, cfg.Prefix, cfg.Timeout, cfg.Logger, *cfg.Roll)
	}
	return p
}

// Histograms names the durations of the round trips, for the owner's metrics.
func (p *Pipeline) Histograms() []metrics.Histogram {
	const name, help = "redis_duration", "Round trips to Redis, by whether they waited for its replicas."
	return []metrics.Histogram{p.plainTrips.As(name, help).By("replicas", "none"), p.waitingTrips.As(name, help).By("replicas", "awaited")}
}

// Enrol begins to check in. It is the last step of the owner's constructor, since Mend can be called from then on.
func (p *Pipeline) Enrol() { p.member.Start() }

// Trusted reports whether commands for a key would go out now. It does not block.
func (p *Pipeline) Trusted(key string) bool {
	view := p.link.View()
	if len(view.Servers) == 0 {
		return false
	}
	server := view.Servers[view.Owner(key)]
	return p.member.Seat(server).Open(server.Facts().Epoch)
}

// Calling reports whether the key's primary answers, and a roll call holds its commands back.
func (p *Pipeline) Calling(key string) bool {
	view := p.link.View()
	return len(view.Servers) > 0 && p.member.Seat(view.Servers[view.Owner(key)]).Calling()
}

// Openings rises whenever commands pass again after a primary may have been replaced.
// While it stands still, what one command did is there for the next.
func (p *Pipeline) Openings() uint64 { return p.member.Openings() }

// OpeningOn is Openings for the key's primary alone.
func (p *Pipeline) OpeningOn(key string) uint64 {
	view := p.link.View()
	if len(view.Servers) == 0 {
		return 0
	}
	return p.member.Seat(view.Servers[view.Owner(key)]).Opening()
}

// Listening is closed once the owner has subscribed to its roll calls, or has found that it cannot.
func (p *Pipeline) Listening() <-chan struct{} { return p.member.Listening() }

// AwaitTrust waits for a roll call on the key's primary to end. It is for an owner that
// would rather wait than have its commands time out. It fails at once if Redis does.
func (p *Pipeline) AwaitTrust(ctx context.Context, key string) error {
	view, err := p.link.Known(ctx)
	if err != nil {
		return err
	}
	return p.member.Seat(view.Servers[view.Owner(key)]).Await(ctx)
}

// Verify is AwaitTrust after a check of the roll that began after the call. An owner
// that finds data missing calls it, and reads again, before it believes that.
func (p *Pipeline) Verify(ctx context.Context, key string) error {
	view, err := p.link.Known(ctx)
	if err != nil {
		return err
	}
	return p.member.Seat(view.Servers[view.Owner(key)]).Verify(ctx)
}

// Link returns the client's link.
func (p *Pipeline) Link() *link.Link { return p.link }

// Start queues a command, which has at least one key. It does not block.
func (p *Pipeline) Start(c command.Command) Call {
	r := p.current()
	return Call{ticket: r.lanes[r.view.Owner(c.Keys[0])].queueFor(&c).Add(c, weigh(c)), started: true}
}

// Do sends a command and waits for its result.
func (p *Pipeline) Do(ctx context.Context, c command.Command) rueidis.RedisResult {
	return p.Start(c).Wait(ctx)
}

// Ready waits for the result, or returns false when ctx ends first.
func (c Call) Ready(ctx context.Context) bool { return c.ticket.Ready(ctx) }

// Waiting reports whether the command has yet to leave.
func (c Call) Waiting() bool { return c.ticket.Waiting() }

// Withdraw takes the command back if it has not left yet, and reports whether it did so.
func (c Call) Withdraw() bool { return c.ticket.Withdraw() }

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
	servers := next.view.Servers
	if len(servers) == 0 {
		servers = []*link.Server{nil} // one lane serves until the layout is known
	}
	for _, server := range servers {
		kept := slices.IndexFunc(old.lanes, func(l *lane) bool { return l.server == server })
		if kept >= 0 {
			next.lanes = append(next.lanes, old.lanes[kept])
		} else {
			next.lanes = append(next.lanes, newLane(p, server))
		}
	}
	p.routes.Store(next)
	return next
}

// Failures counts the commands that got an error or timed out. Those that a breaker or a full lane refused are left out.
func (p *Pipeline) Failures() int64 { return p.failures.Load() }

// OpenBreakers counts the primaries that are being skipped.
func (p *Pipeline) OpenBreakers() int {
	open := 0
	for _, l := range p.current().lanes {
		if l.open.Load() || l.isSlow() {
			open++
		}
	}
	return open
}

// Safety counts what the defences against lost writes have met.
type Safety struct {
	roll.Stats
	Shortfalls int64 // batches that did not reach the replicas in time
}

// Safety returns the counts since New.
func (p *Pipeline) Safety() Safety {
	counts := Safety{Shortfalls: p.shortfalls.Load()}
	if p.member != nil {
		counts.Stats = p.member.Stats()
	}
	return counts
}
