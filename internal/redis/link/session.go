package link

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/token"
)

var errUnconfirmed = errors.New("SUBSCRIBE was not confirmed")

// session is one subscription connection. Its ctx ends with the connection.
//
// A connection of its own can be dropped the moment that it is suspect. On the
// client's shared one we would wait until rueidis notices, and under RESP2 rueidis
// does not replace a broken subscription connection at all.
type session struct {
	hub    *hub
	ctx    context.Context
	end    context.CancelCauseFunc
	near   *Server // the primary to connect to; nil for any
	token  string  // ends the name of the heartbeat's channel
	echoes chan string
	ready  chan anchor

	confirmed map[string]bool // channels; guarded by the hub's mutex
}

// anchor is the names that the heartbeat borrows from one subscriber.
type anchor struct{ channel, prefix string }

// connect starts a session in the background.
func (h *hub) connect() *session {
	s := &session{
		hub: h, token: ":" + token.New(), ready: make(chan anchor, 1), confirmed: map[string]bool{},
		echoes: make(chan string, 4*len(h.link.View().Servers)+64),
	}
	s.near = h.heart.reached
	s.ctx, s.end = context.WithCancelCause(h.link.svc.Stopping)
	h.link.svc.Go(func() { s.end(s.run()) })
	return s
}

// awaitAnchor waits until the session has subscribed, has failed, or has had its
// time. Even without a subscription the heartbeat must go out, since it tells an
// unreachable Redis from a deaf connection. It reports false if nobody listens,
// or if all that the session subscribed for have left, which says nothing to those who came since.
func (s *session) awaitAnchor() (anchor, bool) {
	select {
	case a := <-s.ready:
		return a, true
	case <-s.ctx.Done():
		if errors.Is(context.Cause(s.ctx), errUnconfirmed) {
			return anchor{}, false
		}
	case <-time.After(beatWithin):
	}
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	for _, subscribers := range s.hub.byChannel {
		return s.anchorOn(subscribers[0]), true
	}
	return anchor{}, false
}

func (s *session) anchorOn(subscriber *Subscriber) anchor {
	return anchor{channel: subscriber.Channel + s.token, prefix: subscriber.Prefix}
}

// run keeps the connection's channels equal to the subscribers', until the session ends.
func (s *session) run() error {
	view, err := s.hub.link.Known(s.ctx)
	if err != nil {
		return err
	}
	if !slices.Contains(view.Servers, s.near) {
		s.near = view.Servers[rand.IntN(len(view.Servers))]
	}
	conn := s.near.dedicate()
	defer conn.Close()
	broken := conn.SetPubSubHooks(rueidis.PubSubHooks{OnMessage: s.receive})
	if err := s.update(conn); err != nil {
		return err
	}
	if err := s.subscribeHeartbeat(conn); err != nil {
		return err
	}

	retry := time.NewTicker(beatEvery) // for refused channels, since an ACL can change
	defer retry.Stop()
	for {
		select {
		case err := <-broken:
			// This connection is always being read, so it is the first to notice a dead server.
			for _, server := range s.hub.link.View().Servers {
				server.doubted.Store(true)
			}
			return errors.Join(errors.New("the connection was closed"), err)
		case <-s.ctx.Done():
			return nil
		case <-s.hub.changed:
		case <-retry.C:
		}
		if err := s.update(conn); err != nil {
			return err
		}
	}
}

func (s *session) receive(m rueidis.PubSubMessage) {
	if !strings.HasSuffix(m.Channel, s.token) {
		s.hub.post(m.Channel, m.Message)
		return
	}
	select {
	case s.echoes <- m.Message:
	default:
	}
}

// subscribeHeartbeat borrows the names of a subscriber that Redis has let in. The
// choice is random, so if Redis refuses the heartbeat, a later session tries another's.
func (s *session) subscribeHeartbeat(conn rueidis.DedicatedClient) error {
	var candidates []anchor
	err := errUnconfirmed
	s.hub.mu.Lock()
	for channel, subscribers := range s.hub.byChannel {
		if s.confirmed[channel] {
			candidates = append(candidates, s.anchorOn(subscribers[0]))
		} else if subscribers[0].refusal != nil {
			err = subscribers[0].refusal
		}
	}
	s.hub.mu.Unlock()

	for _, a := range candidates {
		if err = s.send(conn, conn.B().Subscribe().Channel(a.channel).Build()); err == nil {
			s.ready <- a
		}
		if !command.Replied(err) {
			break
		}
	}
	return err
}

// update subscribes to the channels that are new, and leaves those that are of no more use.
func (s *session) update(conn rueidis.DedicatedClient) error {
	wanted, unwanted := s.difference()
	if len(unwanted) > 0 {
		// An ACL may refuse this. The channels' messages are then thrown away as they come.
		err := s.send(conn, conn.B().Unsubscribe().Channel(unwanted...).Build())
		if err != nil && !command.Replied(err) {
			return err
		}
	}
	// Each channel has a command of its own, so that an ACL refuses only that one.
	const perTrip = 256
	for channels := range slices.Chunk(wanted, perTrip) {
		commands := make([]rueidis.Completed, len(channels))
		for i, channel := range channels {
			commands[i] = conn.B().Subscribe().Channel(channel).Build()
		}
		ctx, cancel := context.WithTimeout(s.ctx, beatWithin)
		results := conn.DoMulti(ctx, commands...)
		cancel()
		if err := s.confirm(channels, results); err != nil {
			return err
		}
	}
	return nil
}

// difference compares the subscribers' channels with the connection's, and forgets the unwanted ones.
func (s *session) difference() (wanted, unwanted []string) {
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	for channel := range s.hub.byChannel {
		if !s.confirmed[channel] {
			wanted = append(wanted, channel)
		}
	}
	for channel := range s.confirmed {
		if s.hub.byChannel[channel] == nil {
			unwanted = append(unwanted, channel)
			delete(s.confirmed, channel)
		}
	}
	return wanted, unwanted
}

// confirm takes the replies to SUBSCRIBE. It returns an error if the connection has failed.
func (s *session) confirm(channels []string, results []rueidis.RedisResult) error {
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	for i, channel := range channels {
		err := results[i].Error()
		if err != nil && !command.Replied(err) {
			return err
		}
		if err == nil {
			s.confirmed[channel] = true
		}
		for _, subscriber := range s.hub.byChannel[channel] {
			subscriber.refusal = err
			if s.hub.session == s {
				s.hub.inform(subscriber)
			}
		}
	}
	return nil
}

func (s *session) send(conn rueidis.DedicatedClient, c rueidis.Completed) error {
	ctx, cancel := context.WithTimeout(s.ctx, beatWithin)
	defer cancel()
	return conn.Do(ctx, c).Error()
}
