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
	reached string // a hash tag of a primary that answered lately
}

// near returns a key on a primary that is worth connecting to. At first any will do.
func (h *heart) near(anyKey string) string { return cmp.Or(h.reached, anyKey) }

// pulse is one primary's reply to a heartbeat.
type pulse struct {
	tag, text string
	reply     rueidis.RedisResult
	received  time.Time
}

// beat sends a heartbeat through every primary. The session is live if each one
// that Redis took comes back: a primary that we cannot reach says nothing about
// what we hear.
func (h *heart) beat(s *session, a anchor) (State, error) {
	ctx, cancel := context.WithTimeout(h.link.svc.Stopping, beatWithin)
	defer cancel()
	sent := time.Now()
	pulses := h.send(a)

	var failure error
	expected := map[string]bool{}
	for range cap(pulses) {
		p, ok := receive(ctx, pulses)
		if !ok {
			failure = cmp.Or(failure, ctx.Err())
			break
		}
		now, err := p.reply.AsInt64()
		if command.Replied(err) && !command.NotServing(err) {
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
			h.reached = p.tag
		}
	}
	if len(expected) == 0 {
		return Unreachable, failure
	}
	return awaitEchoes(ctx, s, expected)
}

// send runs each heartbeat on a goroutine of its own, since the client can stay in
// a dial past its deadline. Stopping the link does not cancel one: rueidis shares
// a dial among all who need the connection, so that would fail them too.
func (h *heart) send(a anchor) <-chan pulse {
	tags := h.link.View().Tags
	pulses := make(chan pulse, len(tags))
	for _, tag := range tags {
		h.count++
		text := strconv.FormatUint(h.count, 10)
		h.link.svc.Go(func() {
			ctx, cancel := context.WithTimeout(context.Background(), beatWithin)
			defer cancel()
			reply := command.Send(ctx, h.link.client, heartbeatScript.Call([]string{a.prefix + tag}, a.channel, text))[0]
			pulses <- pulse{tag: tag, text: text, reply: reply, received: time.Now()}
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
