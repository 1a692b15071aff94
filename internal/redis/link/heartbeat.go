package link

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/redis/command"
)

//go:embed heartbeat.lua
var heartbeatSource string

var (
	heartbeatScript = command.NewScript(heartbeatSource)
	errNoEcho       = errors.New("a heartbeat did not come back")
)

// heart sends the heartbeats. Only the hub's goroutine uses it.
type heart struct {
	link    *Link
	count   uint64
	reached *Server // a primary that answered lately: the place to subscribe
}

// pulse is one primary's reply to a heartbeat.
type pulse struct {
	server   *Server
	text     string
	reply    rueidis.RedisResult
	received time.Time
}

// beat sends a heartbeat through every primary. The session is live if each one
// that Redis took comes back: a primary that we cannot reach says nothing about
// what we hear.
func (h *heart) beat(s *session, a anchor) (State, error) {
	ctx, cancel := context.WithTimeout(h.link.svc.Stopping, beatWithin)
	defer cancel()
	view, err := h.link.Known(ctx)
	if err != nil {
		return Unreachable, err
	}
	sent := time.Now()
	pulses := h.send(ctx, view, a)

	var failure error
	expected := map[string]bool{}
	for range cap(pulses) {
		p, ok := receive(ctx, pulses)
		if !ok {
			failure = cmp.Or(failure, ctx.Err())
			break
		}
		now, err := p.reply.AsInt64()
		if command.Replied(err) && !command.NotServing(err) && !command.Replied(err, "MOVED", "ASK") {
			return Deaf, err
		}
		if err != nil {
			failure = err
			continue
		}
		if len(expected) == 0 {
			h.link.clock.learn(now, sent, p.received)
		}
		expected[p.text] = true
		if rand.IntN(len(expected)) == 0 {
			h.reached = p.server
		}
	}
	if len(expected) == 0 {
		return Unreachable, failure
	}
	return awaitEchoes(ctx, s, expected)
}

// send runs each heartbeat on a goroutine of its own, so that a silent primary holds up no other.
func (h *heart) send(ctx context.Context, view *View, a anchor) <-chan pulse {
	deadline, _ := ctx.Deadline()
	pulses := make(chan pulse, len(view.Servers))
	for _, server := range view.Servers {
		h.count++
		text := strconv.FormatUint(h.count, 10)
		h.link.svc.Go(func() {
			// A round that ends early must not cancel this, or the connection would be dropped.
			ctx, cancel := context.WithDeadline(h.link.svc.Stopping, deadline)
			defer cancel()
			reply := server.Do(ctx, heartbeatScript.Call([]string{a.prefix + server.Tag}, a.channel, text))
			pulses <- pulse{server: server, text: text, reply: reply, received: time.Now()}
		})
	}
	return pulses
}

func awaitEchoes(ctx context.Context, s *session, expected map[string]bool) (State, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.ctx, cancel)()
	for len(expected) > 0 {
		text, ok := receive(ctx, s.echoes)
		if !ok {
			return Deaf, cmp.Or(context.Cause(s.ctx), errNoEcho)
		}
		delete(expected, text)
	}
	return Live, nil
}

// receive takes what is in the buffer even after ctx has ended, since one silent
// primary may have used up the round's time.
func receive[T any](ctx context.Context, from <-chan T) (value T, ok bool) {
	if len(from) > 0 {
		return <-from, true
	}
	select {
	case value = <-from:
		return value, true
	case <-ctx.Done():
		return value, false
	}
}
