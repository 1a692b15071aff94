package line

import (
	"context"
	"log/slog"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/batch"
	"github.com/shopcache/shopcache/internal/counter"
	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/metrics"
	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/link"
	"github.com/shopcache/shopcache/internal/redis/pipeline"
	"github.com/shopcache/shopcache/internal/service"
)

const (
	// batchSize keeps a step at a few milliseconds.
	batchSize = 256
	// maxBatches bounds the calls that wait in one queue, at about 260,000.
	maxBatches = 1024
)

// Config describes a Line. Every field is required.
type Config struct {
	Name, SKU string
	Timing
	Multiple   float64
	MaxWaiting int64
	Read       func(context.Context) (Supply, error)
	Timeout    time.Duration
	Logger     *slog.Logger
}

// Line is one instance's part in a room. It works until its owner stops.
type Line struct {
	cfg        Config
	svc        *service.Service
	pipe       *pipeline.Pipeline
	subscriber *link.Subscriber
	keys       []string
	channel    string

	stepScript, verifyScript *command.Script
	now                      func() time.Time

	mirror   *mirror
	lastRead atomic.Pointer[reading]
	hurry    service.Signal
	// Arrivals have a queue of their own, so that a flood of them costs nobody a place.
	arrivals, returns *batch.Queue[id, Answer]
	leaves            *batch.Queue[id, struct{}]

	redisTrouble, stockTrouble      service.Trouble
	remembered                      counter.Striped
	steps, redisErrors, stockErrors atomic.Int64
}

// New returns a Line. It does not wait for Redis.
func New(owner *service.Service, client rueidis.Client, cfg Config) *Line {
	l := newIdle(owner, client, cfg)
	owner.Go(l.tick)
	return l
}

// newIdle returns a Line that makes no steps of its own.
func newIdle(owner *service.Service, client rueidis.Client, cfg Config) *Line {
	prefix := "gate:" + cfg.Name + ":r:"
	room := prefix + "{" + cfg.Name + ":" + url.QueryEscape(cfg.SKU) + "}:v1:"
	l := &Line{
		cfg: cfg, svc: owner,
		pipe:         pipeline.New(owner, pipeline.Config{Client: client, Timeout: cfg.Timeout, Prefix: prefix, Logger: cfg.Logger, NoBreaker: true}),
		keys:         []string{room + "state", room + "line", room + "due", room + "called", room + "inside"},
		channel:      room + "news",
		stepScript:   command.NewScript(stepSource),
		verifyScript: command.NewScript(verifySource),
		now:          time.Now,
		mirror:       newMirror(cfg.Timing),
		hurry:        service.NewSignal(),
		redisTrouble: service.Trouble{Logger: cfg.Logger, Begins: "the waiting room cannot reach its line", Ends: "the waiting room works again"},
		stockTrouble: service.Trouble{Logger: cfg.Logger, Begins: "the waiting room cannot read the stock, and admits nobody", Ends: "the waiting room reads the stock again"},
	}
	l.arrivals, l.returns, l.leaves = newQueue(l, l.sendAsks), newQueue(l, l.sendAsks), newQueue(l, l.sendLeaves)
	// The versions in the news show every gap, so the subscription's changes of state need no action.
	l.subscriber = l.pipe.Link().Subscribe(owner, link.Listener{
		Channel: l.channel, Prefix: prefix, OnMessage: l.hear, OnState: func(link.State) {}, Logger: cfg.Logger,
	})
	return l
}

// newQueue sends one batch at a time, which keeps an instance's visitors in their order.
func newQueue[Out any](l *Line, send func(context.Context, []id) ([]Out, error)) *batch.Queue[id, Out] {
	return batch.New(batch.Config[id, Out]{
		Send: send, Timeout: l.cfg.Timeout, MaxWeight: batchSize, Eager: 1, MaxInFlight: 1, MaxWaiting: maxBatches, Senders: l.svc,
	})
}

// hear drops what it cannot read. The next news then shows a gap.
func (l *Line) hear(message string) {
	if n, err := parseNews(message); err == nil {
		l.mirror.apply(n)
	}
}

// Ask gives a visitor a place, or tells of the one that they have.
func (l *Line) Ask(ctx context.Context, visitor string) (Answer, error) {
	v := idOf(visitor)
	if a, known := l.mirror.answer(v, l.now()); known {
		l.remembered.Inc()
		return a, nil
	}
	if l.mirror.knows(v) {
		return await(ctx, l.returns, v)
	}
	return await(ctx, l.arrivals, v)
}

// Leave ends a visitor's place, in line or inside.
func (l *Line) Leave(ctx context.Context, visitor string) error {
	_, err := await(ctx, l.leaves, idOf(visitor))
	return err
}

// await returns an error that matches batch.ErrNotSent if the call never left.
func await[Out any](ctx context.Context, queue *batch.Queue[id, Out], visitor id) (out Out, err error) {
	if ctx.Err() == nil {
		ticket := queue.Add(visitor, 1)
		if ticket.Ready(ctx) || !ticket.Withdraw() {
			return ticket.Wait(ctx)
		}
	}
	return out, errs.Wrap(batch.ErrNotSent, ctx.Err())
}

// Admits asks Redis whether a visitor's stay has begun and not ended.
func (l *Line) Admits(ctx context.Context, visitor string) (bool, error) {
	v := idOf(visitor)
	return l.pipe.Do(ctx, l.verifyScript.Call(l.keys[len(l.keys)-1:], string(v[:]))).AsBool()
}

// Stats is a snapshot. Waiting and Placed are of the whole room, as last heard.
type Stats struct {
	Waiting, Placed                             int64
	Remembered, Steps, RedisErrors, StockErrors int64
}

// Histograms names the durations of its round trips.
func (l *Line) Histograms() []metrics.Histogram { return l.pipe.Histograms() }

// Stats makes no Redis call.
func (l *Line) Stats() Stats {
	room := l.mirror.state()
	return Stats{
		Waiting: room.waiting, Placed: room.placed, Remembered: l.remembered.Load(), Steps: l.steps.Load(),
		RedisErrors: l.redisErrors.Load() + l.pipe.Failures(), StockErrors: l.stockErrors.Load(),
	}
}
