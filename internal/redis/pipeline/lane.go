package pipeline

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"
	"github.com/sony/gobreaker/v2"

	"github.com/shopcache/shopcache/internal/batch"
	"github.com/shopcache/shopcache/internal/redis/command"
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
	addr     string
	commands *batch.Queue[command.Command, rueidis.RedisResult]
	breaker  *gobreaker.TwoStepCircuitBreaker[struct{}]
	open     atomic.Bool // open or half open
}

func newLane(p *Pipeline, addr string) *lane {
	l, logger := &lane{pipeline: p, addr: addr}, p.cfg.Logger
	if addr != "" {
		logger = logger.With("primary", addr)
	}
	l.breaker = gobreaker.NewTwoStepCircuitBreaker[struct{}](gobreaker.Settings{
		Timeout:     openFor,
		ReadyToTrip: func(c gobreaker.Counts) bool { return !p.cfg.NoBreaker && c.ConsecutiveFailures >= tripAfter },
		OnStateChange: func(_ string, from, to gobreaker.State) {
			l.open.Store(to != gobreaker.StateClosed)
			if from == gobreaker.StateClosed {
				logger.Warn("Redis is not answering; circuit breaker opened")
				p.svc.Go(l.probe)
			} else if to == gobreaker.StateClosed {
				logger.Info("Redis answers again; circuit breaker closed")
			}
		},
	})
	l.commands = l.newQueue(func(ctx context.Context, commands []command.Command) ([]rueidis.RedisResult, error) {
		if l.open.Load() {
			return nil, errOpen
		}
		return l.send(ctx, commands)
	})
	return l
}

func (l *lane) newQueue(send func(context.Context, []command.Command) ([]rueidis.RedisResult, error)) *batch.Queue[command.Command, rueidis.RedisResult] {
	return batch.New(batch.Config[command.Command, rueidis.RedisResult]{
		Send:        send,
		Timeout:     l.pipeline.cfg.Timeout,
		MaxWeight:   batchWeight,
		Eager:       eagerBatches,
		MaxInFlight: maxInFlight,
		MaxWaiting:  maxWaiting,
		Senders:     l.pipeline.svc,
	})
}

// probe tries the primary until the breaker has closed, so that no user's call
// pays for finding out. It gives up on a server that is a primary no longer.
func (l *lane) probe() {
	p, probes := l.pipeline, l.newQueue(l.send)
	for service.Sleep(p.svc.Stopping, probeEvery) && l.open.Load() {
		r := p.current()
		i := slices.Index(r.lanes, l)
		if i < 0 {
			return
		}
		probes.Add(probeScript.Call([]string{p.cfg.Prefix + r.view.Tags[i]}), 1).Ready(p.svc.Stopping)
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
	results := l.pipeline.send(ctx, commands)

	var unanswered error
	for i := range results {
		if err := results[i].Error(); err != nil && !rueidis.IsRedisNil(err) {
			l.pipeline.failures.Add(1)
			if !command.Replied(err) {
				unanswered = err
			}
		}
	}
	if inTime() {
		report(unanswered)
	}
	return results, nil
}
