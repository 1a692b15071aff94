package pipeline

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"
	"github.com/sony/gobreaker/v2"

	"github.com/shopcache/shopcache/internal/batch"
	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/link"
	"github.com/shopcache/shopcache/internal/redis/roll"
	"github.com/shopcache/shopcache/internal/service"
)

const (
	tripAfter  = 3 // batches in a row with no answer
	openFor    = 500 * time.Millisecond
	probeEvery = 100 * time.Millisecond

	// A batch holds up to 128 small commands, or about a megabyte.
	batchWeight    = 128
	bytesPerWeight = 8 << 10
	eagerBatches   = 2
	// A batch takes one place in the client's ring, which must never fill.
	maxInFlight = 32
	maxWaiting  = 512
)

var errOpen = fmt.Errorf("%w: Redis is not answering (circuit breaker open)", batch.ErrNotSent)

// probeScript needs no right beyond running a script.
var probeScript = command.NewScript("return 1")

// lane is the way to one primary.
type lane struct {
	pipeline *Pipeline
	server   *link.Server
	// queues keeps commands that wait, for replicas or for a roll call, from holding up those that need not.
	queues  [4]*batch.Queue[command.Command, rueidis.RedisResult]
	breaker *gobreaker.TwoStepCircuitBreaker[struct{}]
	open    atomic.Bool // open or half open
	pace    pace
}

func newLane(p *Pipeline, server *link.Server) *lane {
	l := &lane{pipeline: p, server: server}
	l.pace.limit = max(p.cfg.Timeout/slowShare, leastSlow)
	l.breaker = gobreaker.NewTwoStepCircuitBreaker[struct{}](gobreaker.Settings{
		Timeout:     openFor,
		ReadyToTrip: func(c gobreaker.Counts) bool { return c.ConsecutiveFailures >= tripAfter },
		OnStateChange: func(_ string, from, to gobreaker.State) {
			l.open.Store(to != gobreaker.StateClosed)
			logger := l.logger()
			if from == gobreaker.StateClosed {
				logger.Warn("Redis is not answering; circuit breaker opened")
				p.svc.Go(l.probe)
			} else if to == gobreaker.StateClosed {
				logger.Info("Redis answers again; circuit breaker closed")
			}
		},
	})
	for i := range l.queues {
		l.queues[i] = l.newQueue(l.sendUnlessOpen)
	}
	return l
}

func (l *lane) logger() *slog.Logger {
	if l.server == nil || l.server.Addr() == "" {
		return l.pipeline.cfg.Logger
	}
	return l.pipeline.cfg.Logger.With("primary", l.server.Addr())
}

func (l *lane) queueFor(c *command.Command) *batch.Queue[command.Command, rueidis.RedisResult] {
	i := 0
	if c.Durable {
		i++
	}
	if c.Urgent {
		i += 2
	}
	return l.queues[i]
}

func (l *lane) sendUnlessOpen(ctx context.Context, commands []command.Command) ([]rueidis.RedisResult, error) {
	defer l.timed(time.Now())
	switch {
	case commands[0].Urgent || l.pipeline.cfg.NoBreaker:
		results := l.pipeline.Send(ctx, commands...)
		_ = l.count(results)
		return results, nil
	case l.open.Load():
		return nil, errOpen
	}
	return l.send(ctx, commands)
}

func (l *lane) newQueue(send func(context.Context, []command.Command) ([]rueidis.RedisResult, error)) *batch.Queue[command.Command, rueidis.RedisResult] {
	return batch.New(batch.Config[command.Command, rueidis.RedisResult]{
		Send:        send,
		Timeout:     l.pipeline.cfg.Timeout,
		MaxWeight:   batchWeight,
		Eager:       eagerBatches,
		MaxInFlight: maxInFlight,
		MaxWaiting:  maxWaiting,
		OnExpired:   func(commands int) { l.pipeline.failures.Add(int64(commands)) },
		Senders:     l.pipeline.svc,
	})
}

// probe tries the primary until the breaker has closed, so that no user's call
// pays for finding out. It gives up on a server that is a primary no longer.
func (l *lane) probe() {
	p, probes := l.pipeline, l.newQueue(l.send)
	for service.Sleep(p.svc.Stopping, probeEvery) && l.open.Load() {
		if !slices.Contains(p.current().lanes, l) {
			return
		}
		if l.server == nil {
			continue // the link is trying to read the layout
		}
		l.clearWay()
		probe := probeScript.Call([]string{p.cfg.Prefix + l.server.Tag})
		probe.Urgent, probe.WithSource = true, true
		probes.Add(probe, 1).Ready(p.svc.Stopping)
	}
}

func weigh(c command.Command) int {
	size := 0
	for _, arg := range c.Args {
		size += len(arg)
	}
	return 1 + size/bytesPerWeight
}

// send passes a batch through the breaker. An error reply is an answer, and
// counts in the server's favour.
func (l *lane) send(ctx context.Context, commands []command.Command) ([]rueidis.RedisResult, error) {
	report, err := l.breaker.Allow()
	if err != nil {
		return nil, errOpen
	}
	// The client can stay in a dial long after ctx ended; the breaker must not wait for it.
	inTime := context.AfterFunc(ctx, func() { report(ctx.Err()) })
	results := l.pipeline.Send(ctx, commands...)
	unanswered := l.count(results)
	if inTime() {
		report(unanswered)
	}
	return results, nil
}

// count adds up the failures, and returns one that shows Redis not to answer.
func (l *lane) count(results []rueidis.RedisResult) (unanswered error) {
	for i := range results {
		if err := command.Failed(&results[i]); err != nil {
			l.pipeline.failures.Add(1)
			if !answered(err) {
				unanswered = err
			}
		}
	}
	return unanswered
}

func answered(err error) bool {
	_, short := errors.AsType[*command.ShortOfReplicas](err)
	waiting := errors.Is(err, link.ErrAllWaiting) || errors.Is(err, roll.ErrCalling)
	return short || waiting || command.Replied(err) || errors.Is(err, ErrEvicting)
}
