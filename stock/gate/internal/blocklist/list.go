// Package blocklist keeps a list of blocked callers in Redis, and a copy on each instance.
//
// An instance answers from its copy while it has a lease, which it gets by reading the
// list's log to its end. A change is done when every instance with a lease has read it.
// An instance with no lease asks Redis about each caller, and falls back on its copy.
//
// The copies are also what mends a loss. Whenever the server may be another, an instance
// compares the whole list with its copy before it answers the roll, and hands back what is missing.
package blocklist

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/metrics"
	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/link"
	"github.com/shopcache/shopcache/internal/redis/pipeline"
	"github.com/shopcache/shopcache/internal/redis/roll"
	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/internal/token"
)

// rollCallTakes is the longest that a roll call should hold commands back.
const rollCallTakes = 4 * time.Second

//go:embed lua
var sources embed.FS

var (
	setScript     = command.Join(sources, "list", "set")
	readScript    = command.Join(sources, "list", "read")
	restoreScript = command.Join(sources, "list", "restore")
)

// ErrFull refuses a block for which the list has no room.
var ErrFull = errors.New("the blocklist is full")

// Config describes a List. Every field but MinReplicas is required.
type Config struct {
	Client      rueidis.Client
	Prefix      string
	MaxRecords  int
	MinReplicas int
	Timeout     time.Duration // of a change, or of a page of the log
	// Quick carries the questions that a caller waits for. It has a breaker, and watches its pace.
	Quick  *pipeline.Pipeline
	Logger *slog.Logger
}

// List is safe for concurrent use. A caller's name is text with no spaces.
type List struct {
	cfg      Config
	pipe     *pipeline.Pipeline
	keys     []string
	channel  string
	instance string // its field in the list's state
	memory   memory
	reader   reader
	readings readings

	lease    atomic.Pointer[lease]
	informed atomic.Bool  // it has had a lease that counted
	waiting  atomic.Int64 // changes that wait for the other instances
	others   atomic.Int64 // a position that they have all reached
	wake     service.Signal
}

// New returns a list that follows Redis until the owner stops.
func New(owner *service.Service, cfg Config) *List {
	key := cfg.Prefix + "{blocks}:v1:"
	l := &List{
		cfg: cfg, keys: []string{key + "state", key + "records", key + "log", key + "deadlines"},
		channel: cfg.Prefix + "blocks", instance: "r:" + token.New(), wake: service.NewSignal(),
	}
	l.memory.records = map[string]record{}
	l.lease.Store(&lease{})
	l.pipe = pipeline.New(owner, pipeline.Config{
		Client: cfg.Client, Timeout: cfg.Timeout, Prefix: cfg.Prefix, Logger: cfg.Logger, NoBreaker: true,
		MinReplicas: cfg.MinReplicas, Roll: &roll.Config{Mend: l.mend, Vouches: true},
	})
	l.pipe.Link().Subscribe(owner, link.Listener{
		Channel: l.channel, Prefix: cfg.Prefix, Logger: cfg.Logger,
		OnMessage: func(string) { l.wake.Raise() }, OnState: func(link.State) { l.wake.Raise() },
	})
	l.pipe.Link().OnStop(owner, l.leave)
	owner.Go(func() { l.follow(owner.Stopping) })
	l.pipe.Enrol()
	return l
}

func (l *List) call(script *command.Script, args ...string) command.Command {
	return script.Call(l.keys, append([]string{token.New(), l.channel}, args...)...)
}

// Left returns how much longer a caller is blocked, or 0. It reports whether it
// has waited for Redis in vain, so that the same call need not do so again.
func (l *List) Left(ctx context.Context, caller string) (left time.Duration, stalled bool) {
	now := time.Now()
	if !l.leased(now) && !l.cfg.Quick.Slow(l.keys[0]) {
		stalled = errors.Is(l.lookUp(ctx, caller), context.DeadlineExceeded)
		now = time.Now()
	}
	if millis := l.memory.find(caller).ends - l.pipe.Link().RedisTime(now); millis > 0 {
		left = time.Duration(millis) * time.Millisecond
	}
	return left, stalled
}

// lookUp brings one caller's record up to date.
func (l *List) lookUp(ctx context.Context, caller string) error {
	ctx, cancel := service.Sooner(ctx)
	defer cancel()
	trusted := l.pipe.Trusted(l.keys[0])
	if trusted {
		l.wake.Raise()
	}
	if err := l.fetch(ctx, caller); err != nil || trusted || l.informed.Load() {
		return err
	}
	// This instance is new, and Redis may have lost blocks that the others are about to hand back.
	// One that has a copy does not wait, or each failover would hold up every request at the door.
	if l.awaitRoll(ctx) != nil {
		return nil
	}
	return l.fetch(ctx, caller)
}

func (l *List) fetch(ctx context.Context, caller string) error {
	text, err := l.cfg.Quick.Do(ctx, command.Command{Name: "HGET", Keys: l.keys[1:2], Args: []string{caller}}).ToString()
	if rueidis.IsRedisNil(err) {
		return nil
	}
	if err == nil {
		_, _, err = l.memory.merge(text)
	}
	return err
}

func (l *List) awaitRoll(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, rollCallTakes)
	defer cancel()
	return l.pipe.AwaitTrust(ctx, l.keys[0])
}

// Set blocks a caller for d, or lifts its block if d is 0. It returns once that holds on every instance.
func (l *List) Set(ctx context.Context, caller string, d time.Duration) error {
	millis := int64((d + time.Millisecond - 1) / time.Millisecond)
	set := l.call(setScript, caller, strconv.FormatInt(millis, 10), strconv.Itoa(l.cfg.MaxRecords),
		strconv.FormatInt(l.memory.find(caller).kept, 10))
	set.Durable = true
	if err := l.awaitRoll(ctx); err != nil {
		return err
	}
	text, err := l.pipe.Do(ctx, set).ToString()
	if errors.Is(err, roll.ErrForgotten) && l.awaitRoll(ctx) == nil { // this write was the first to find a loss
		if text, err = l.pipe.Do(ctx, set).ToString(); err != nil {
			err = fmt.Errorf("%w, and then: %s", roll.ErrForgotten, err.Error()) // the first may stand
		}
	}
	switch {
	case err != nil || text == "":
		return err
	case text == "full":
		return ErrFull
	}
	_, position, err := l.memory.merge(text)
	if err != nil {
		return err
	}
	return l.awaitOthers(ctx, position)
}

// awaitOthers waits until no instance answers from a copy that lacks a position. That takes one lease
// at most: those from before the change have ended by then, and a later one came with the change.
func (l *List) awaitOthers(ctx context.Context, position int64) error {
	l.waiting.Add(1)
	defer l.waiting.Add(-1)
	began := time.Now()
	for l.others.Load() < position && time.Since(began) < leaseLasts {
		l.wake.Raise()
		if !service.Sleep(ctx, min(100*time.Microsecond+time.Since(began)/4, 50*time.Millisecond)) {
			return fmt.Errorf("the change is made, but not every instance has confirmed it: %w", ctx.Err())
		}
	}
	return nil
}

// Stats is a snapshot of a List.
type Stats struct {
	pipeline.Safety
	Blocked, RedisErrors int64
}

// Stats counts the blocks in the copy.
func (l *List) Stats() Stats {
	return Stats{Safety: l.pipe.Safety(), RedisErrors: l.pipe.Failures(), Blocked: l.memory.blocked(l.pipe.Link().RedisTime(time.Now()))}
}

// Histograms names the durations of its round trips.
func (l *List) Histograms() []metrics.Histogram { return l.pipe.Histograms() }
