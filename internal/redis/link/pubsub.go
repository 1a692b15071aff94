// Package pubsub keeps a subscription, and knows whether it can be relied on.
//
// A subscription can die without a word: the link goes silent, or a failover
// leaves it on a server that no longer gets the messages. So the subscriber
// keeps publishing to a channel of its own, through every primary, and believes
// in the subscription only while those heartbeats come back.
package link

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/redis/pipeline"
	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/internal/token"
)

const (
	beatEvery = 500 * time.Millisecond
	// beatWithin bounds a round of heartbeats. A live subscription survives one
	// failed round, so silence is noticed within beatEvery + 2*beatWithin.
	beatWithin = time.Second
	retryEvery = 100 * time.Millisecond
)

// State is what the subscriber knows about its messages.
type State int32

const (
	// Starting is the state before the first heartbeat.
	Starting State = iota
	// Live means that every message since the state began is being delivered.
	Live
	// Deaf means that Redis answers, but messages do not arrive.
	Deaf
	// Unreachable means that no primary answers.
	Unreachable
)

// Config describes a Subscriber. Every field is required. The callbacks must
// neither block nor call Redis.
type Config struct {
	Client    rueidis.Client
	Pipeline  *pipeline.Pipeline
	Channel   string
	OnMessage func(message string)
	// OnState is called for each change, and with Live for each new
	// subscription: messages before it may have been missed.
	OnState func(State)
	Logger  *slog.Logger
	Running *service.Group // counts the subscriber's goroutines
}

// Subscriber listens on one channel.
type Subscriber struct {
	cfg     Config
	private string // the channel of the heartbeats
	state   atomic.Int32
	settled chan struct{}
	clock   clock
	beats   uint64
	// reached is a key on a primary that answered lately: the place to subscribe.
	reached string
}

// Start subscribes in the background, until ctx ends.
func Start(ctx context.Context, cfg Config) *Subscriber {
	s := &Subscriber{cfg: cfg, private: cfg.Channel + ":" + token.New(), settled: make(chan struct{})}
	s.clock.start()
	s.reached = s.private // any node, for a start
	cfg.Running.Go(func() {
		for ctx.Err() == nil {
			if wasLive := s.listen(ctx); !wasLive {
				service.Sleep(ctx, s.pause())
			}
		}
	})
	return s
}

// pause is the time between failed subscriptions. Redis may be back at any moment,
// but one that answers and does not deliver, for lack of a permission say, stays so.
func (s *Subscriber) pause() time.Duration {
	if s.State() == Deaf {
		return beatEvery
	}
	return retryEvery
}

// State returns the present state.
func (s *Subscriber) State() State { return State(s.state.Load()) }

// Settled is closed when the state has left Starting.
func (s *Subscriber) Settled() <-chan struct{} { return s.settled }

// RedisTime returns what Redis's clock shows at t, in Unix milliseconds.
func (s *Subscriber) RedisTime(t time.Time) int64 { return s.clock.at(t) }

// listen runs one subscription until it fails, and reports whether it ever worked.
func (s *Subscriber) listen(ctx context.Context) (wasLive bool) {
	sub := s.subscribe(ctx)
	defer sub.cancel()

	for forgiving := false; ; {
		state, err := s.beat(ctx, sub)
		switch {
		case ctx.Err() != nil:
			return wasLive
		case state == Live:
			if !wasLive {
				s.announce(Live, nil)
			}
			wasLive, forgiving = true, true
			if !service.Sleep(sub.ctx, beatEvery) {
				return true // the next subscription takes the place of the two rounds
			}
		case forgiving:
			forgiving = false
		default:
			if state != s.State() {
				s.announce(state, err)
			}
			return wasLive
		}
	}
}

func (s *Subscriber) announce(state State, cause error) {
	s.cfg.OnState(state)
	before := State(s.state.Swap(int32(state)))
	if before == Starting {
		close(s.settled)
	}
	switch {
	case state == Deaf:
		s.cfg.Logger.Warn("Redis answers, but the subscription gets no messages", "error", cause)
	case state == Unreachable:
		s.cfg.Logger.Warn("subscription lost: Redis is unreachable", "error", cause)
	case before != Starting:
		s.cfg.Logger.Info("subscribed again")
	}
}

// subscription is one call of Receive. Its ctx ends with its connection.
type subscription struct {
	ctx       context.Context
	cancel    func()
	confirmed service.Signal
	echoes    chan string
}

func (s *Subscriber) subscribe(ctx context.Context) *subscription {
	ctx, cancel := context.WithCancelCause(ctx)
	sub := &subscription{
		ctx:       ctx,
		cancel:    func() { cancel(nil) },
		confirmed: service.NewSignal(),
		echoes:    make(chan string, 4*len(s.cfg.Pipeline.Primaries())+64),
	}
	ctx = rueidis.WithOnSubscriptionHook(ctx, func(event rueidis.PubSubSubscription) {
		if event.Kind == "subscribe" && event.Channel == s.private {
			sub.confirmed.Raise()
		}
	})
	near := s.reached
	s.cfg.Running.Go(func() {
		// A connection of its own can be dropped the moment it is suspect. On
		// the shared one we would wait until rueidis notices, and under RESP2
		// rueidis does not replace a broken subscription connection at all.
		conn, _ := s.cfg.Client.Dedicate()
		defer conn.Close()
		request := conn.B().Subscribe().Channel(s.cfg.Channel, s.private).Build().SetSlot(near)
		cancel(conn.Receive(ctx, request, func(m rueidis.PubSubMessage) {
			if m.Channel != s.private {
				s.cfg.OnMessage(m.Message)
				return
			}
			select {
			case sub.echoes <- m.Message:
			default:
			}
		}))
	})

	select {
	case <-sub.confirmed:
	case <-ctx.Done():
	case <-time.After(beatWithin):
	}
	return sub
}
